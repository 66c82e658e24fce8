#!/usr/bin/env bash
# Packs a static binary for each platform, with checksums. `make dist` calls it.
# Usage: dist.sh FOLDER VERSION OS/ARCH...
set -euo pipefail
mkdir -p "$1"
dist=$(cd "$1" && pwd) version=$2
shift 2
archives=()
for platform; do
  os=${platform%/*} name=varve-$version-${platform/\//-}
  mkdir -p "$dist/$name"
  GOOS=$os GOARCH=${platform#*/} make -s build TAGS=iceberg VERSION="$version" OUT="$dist/$name/varve$(GOOS=$os go env GOEXE)"
  cp -R LICENSE README.md config docs resources "$dist/$name"
  [ "$os" != linux ] || cp packaging/varve.service "$dist/$name"
  # Windows has had tar since version 10.
  tar -C "$dist" -czf "$dist/$name.tar.gz" "$name"
  rm -r "${dist:?}/$name"
  archives+=("$name.tar.gz")
done
cd "$dist"
if command -v sha256sum >/dev/null; then sha256sum "${archives[@]}"; else shasum -a 256 "${archives[@]}"; fi >SHA256SUMS
