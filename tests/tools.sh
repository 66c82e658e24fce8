#!/usr/bin/env bash
# Finds or installs what the tests need, as root or not, and prints the
# variables that say where it is. Usage: tools.sh lint|postgres|versions|pooler|locale|released|kafka|sink|mysql|lake|odbc|tsql|browser...
set -euo pipefail

# Not under $HOME: when root runs the tests, the servers run as another user.
tools=${VARVE_TOOLS:-/var/tmp/varve-tools-$(id -u)}
lint_version=v2.15.0
sqlfluff_version=4.5.0
seaweedfs_version=4.18
pyiceberg_version=0.12.0
chdb_version=4.5.1
mkdir -p "$tools"
chmod a+rx "$tools"

has() { command -v "$1" >/dev/null; }

first_of() {
  local path
  for path; do [ -e "$path" ] && echo "$path" && return; done
  return 1
}

apt_install() {
  has apt-get || return 1
  local as_root=()
  if [ "$(id -u)" != 0 ]; then
    sudo -n true 2>/dev/null || return 1
    as_root=(sudo)
  fi
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$@"
} >&2

conda_install() { # folder, packages
  local folder=$1 conda
  shift
  for conda in micromamba mamba conda; do
    if has $conda; then
      $conda create -q -y -p "$folder" -c conda-forge --override-channels "$@" && chmod -R a+rX "$folder"
      return
    fi
  done
  return 1
} >&2

# Unpacks Debian's packages without root, with those that they need and the system lacks.
deb_unpack() {
  has apt-get || return 1
  local options=(-o "Dir::State::Lists=$tools/apt/lists" -o "Dir::Cache=$tools/apt/cache" -o Debug::NoLocking=1)
  mkdir -p "$tools/apt/lists/partial" "$tools/apt/cache/archives/partial" "$tools/apt/debs"
  apt-get "${options[@]}" update -qq || true
  (
    cd "$tools/apt/debs"
    apt-get "${options[@]}" install -s --no-install-recommends "$@" | awk '$1 == "Inst" { print $2 }' | xargs apt-get "${options[@]}" download -qq
    for deb in *.deb; do dpkg-deb -x "$deb" "$tools/debian"; done
  )
} >&2

find_postgres() {
  local bin
  for bin in "${PG_BIN:-}" $(ls -d /usr/lib/postgresql/*/bin /usr/pgsql-*/bin /opt/homebrew/opt/postgresql@*/bin /usr/local/opt/postgresql@*/bin 2>/dev/null | sort -rV) \
    "$(pg_config --bindir 2>/dev/null)" "$tools/postgres/bin" "$tools"/debian/usr/lib/postgresql/*/bin; do
    if [ -x "$bin/initdb" ] && [ -x "$bin/psql" ] && [ "$("$bin/initdb" -V | grep -oE '[0-9]+' | head -1)" -ge 14 ]; then
      echo "$bin"
      return
    fi
  done
  return 1
}

tool_postgres() {
  local libraries="$tools/debian/usr/lib/$(uname -m)-linux-gnu"
  export LD_LIBRARY_PATH=$libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
  find_postgres >/dev/null || apt_install postgresql || conda_install "$tools/postgres" postgresql ||
    { has brew && brew install postgresql@17 >&2; } || deb_unpack postgresql || true
  local bin
  bin=$(find_postgres) || { echo "Install PostgreSQL 14 or later, or set PG_BIN to its bin folder." >&2; exit 1; }
  echo "export PG_BIN='$bin'"
  case $bin in "$tools"/debian/*) echo "export LD_LIBRARY_PATH='$LD_LIBRARY_PATH'" ;; esac
}

# Fails in CI. Elsewhere it says what is left out, and the tests that need it skip.
go_without() { # what, the way to get it
  if [ -n "${CI:-}" ]; then
    echo "Cannot install $1: $2." >&2
    exit 1
  fi
  echo "$1 is not tested here: $2." >&2
}

has_postgres_version() {
  [ -x "$tools/postgres-$1/bin/initdb" ] || conda_install "$tools/postgres-$1" "postgresql=$1" || { go_without "PostgreSQL $1" "install micromamba"; return 1; }
}

# The oldest and the newest PostgreSQL that varve supports, and a minor release
# with the faults that it works around. They come from conda-forge.
tool_versions() {
  local version bins=
  for version in 14 18; do
    if has_postgres_version $version; then bins="$bins $tools/postgres-$version/bin"; fi
  done
  echo "export PG_OTHER_BINS='$bins'"
  if has_postgres_version 16.1; then echo "export PG_FAULTY_BIN='$tools/postgres-16.1/bin'"; fi
}

tool_pooler() {
  local pooler
  find_pooler() { command -v pgbouncer || first_of /usr/sbin/pgbouncer; }
  find_pooler >/dev/null || apt_install pgbouncer || { has brew && brew install pgbouncer >&2; } || true
  if pooler=$(find_pooler); then echo "export PGBOUNCER='$pooler'"; else go_without PgBouncer "install it"; fi
}

# A locale whose money has no decimal places.
tool_locale() {
  local folder=$tools/locales
  make_locale() { mkdir -p "$folder" && localedef -i ja_JP -f UTF-8 "$folder/ja_JP.UTF-8" 2>/dev/null && chmod -R a+rX "$folder"; }
  if [ -e "$folder/ja_JP.UTF-8/LC_MONETARY" ] || make_locale || { apt_install locales && make_locale; }; then
    echo "export VARVE_LOCALES='$folder'"
  else
    go_without "The locale ja_JP" "install glibc's locale sources"
  fi
}

# The last release that stored format 1, built from this repository's history.
tool_released() {
  local commit=611b692 folder=$tools/varve-format-1
  build_release() {
    mkdir -p "$folder/source" && git -C "$(dirname "$0")/.." archive $commit | tar -x -C "$folder/source" &&
      CGO_ENABLED=0 go build -C "$folder/source" -trimpath -o "$folder/varve" . && rm -r "$folder/source"
  } >&2
  if [ -x "$folder/varve" ] || build_release; then
    echo "export VARVE_FORMAT_1_BIN='$folder/varve'"
  else
    go_without "The upgrade from format 1" "use a clone that has the commit $commit"
  fi
}

# Apache Kafka, Kafka Connect with Debezium, Apache Avro, Derby and H2, from Maven Central.
tool_kafka() {
  { has java && has mvn; } || apt_install default-jre-headless maven || conda_install "$tools/java" openjdk maven ||
    { has brew && brew install maven >&2; } || { echo "Install Java 17 or later, and Maven." >&2; exit 1; }
  [ -d "$tools/java/bin" ] && export PATH=$tools/java/bin:$PATH && echo "export PATH='$PATH'"
  jars kafka debezium engines
  echo "export VARVE_JARS='$tools'"
}

jars() {
  local pom part
  for part; do
    pom=$(dirname "$0")/peers/$part.xml
    if ! cmp -s "$pom" "$tools/$part/pom.xml"; then
      rm -rf "${tools:?}/$part"
      mvn -q -B -f "$pom" dependency:copy-dependencies -DincludeScope=runtime -DoutputDirectory="$tools/$part" >&2
      cp "$pom" "$tools/$part/pom.xml"
    fi
  done
}

# Debezium's JDBC sink, for the benchmarks. It follows kafka.
tool_sink() { jars sink; }

# MySQL, for Debezium's connector. Debian has only MariaDB, so it comes from conda-forge.
tool_mysql() {
  if [ -x "$tools/mysql/bin/mysqld" ] || conda_install "$tools/mysql" "mysql-server=8.4" "mysql-client=8.4"; then
    echo "export MYSQL_BIN='$tools/mysql/bin'"
  elif has mysqld; then
    echo "export MYSQL_BIN='$(dirname "$(command -v mysqld)")'"
  else
    go_without "Debezium's MySQL connector" "install MySQL 8 or later, or micromamba"
  fi
}

# A C compiler, unixODBC and PostgreSQL's ODBC driver, for the build that reaches Db2.
tool_odbc() {
  local driver root=$tools/debian/usr libraries
  libraries=$root/lib/$(uname -m)-linux-gnu
  find_driver() { first_of {/usr/lib/*/odbc,/usr/lib64,/opt/homebrew/lib,"$libraries/odbc"}/psqlodbcw.so; }
  { has cc && find_driver >/dev/null && first_of {/usr,/opt/homebrew,"$root"}/include/sql.h >/dev/null; } ||
    apt_install gcc libc6-dev unixodbc-dev odbc-postgresql || { has brew && brew install psqlodbc >&2; } || deb_unpack unixodbc-dev odbc-postgresql || true
  driver=$(find_driver) || { echo "Install a C compiler, unixODBC with its headers, and psqlODBC." >&2; exit 1; }
  echo "export VARVE_ODBC_DRIVER='$driver'"
  case $driver in "$tools"/debian/*)
    echo "export CGO_CFLAGS='-I$root/include -I$root/include/$(uname -m)-linux-gnu' CGO_LDFLAGS='-L$libraries -Wl,-rpath-link,$libraries' LD_LIBRARY_PATH='$libraries'" ;;
  esac
}

pip_install() { # folder, packages
  local venv=$1
  shift
  python3 -m venv "$venv" || { apt_install python3-venv && python3 -m venv "$venv"; } || conda_install "$venv" python pip ||
    { echo "Install Python 3 with venv."; exit 1; }
  "$venv/bin/pip" install -q --disable-pip-version-check "$@"
} >&2

# sqlfluff, which parses the T-SQL that varve sends.
tool_tsql() {
  local venv=$tools/sqlfluff-$sqlfluff_version
  [ -x "$venv/bin/sqlfluff" ] || pip_install "$venv" "sqlfluff==$sqlfluff_version"
  echo "export SQLFLUFF='$venv/bin/sqlfluff'"
}

# SeaweedFS, an S3 server with a REST catalog, from conda-forge. pyiceberg and ClickHouse (chdb) read what varve writes.
tool_lake() {
  local server=$tools/seaweedfs-$seaweedfs_version venv=$tools/lake-readers-$pyiceberg_version-$chdb_version
  [ -x "$venv/bin/pyiceberg" ] || pip_install "$venv" "pyiceberg[pyarrow,sql-sqlite,pyiceberg-core]==$pyiceberg_version" "chdb==$chdb_version"
  echo "export VARVE_LAKE_PYTHON='$venv/bin/python'"
  if [ -x "$server/bin/weed" ] || conda_install "$server" "seaweedfs=$seaweedfs_version"; then
    echo "export WEED='$server/bin/weed'"
  else
    go_without "Iceberg's REST catalog" "install micromamba"
  fi
}

tool_browser() {
  local browser
  has chromium || has chromium-browser || has google-chrome || apt_install chromium || deb_unpack chromium || true
  for browser in "${CHROMIUM:-}" chromium chromium-browser google-chrome "$tools/debian/usr/lib/chromium/chromium" "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"; do
    if has "$browser"; then
      echo "export CHROMIUM='$browser'"
      case $browser in "$tools"/debian/*) echo "export LD_LIBRARY_PATH='$tools/debian/usr/lib/$(uname -m)-linux-gnu:$tools/debian/usr/lib/$(uname -m)-linux-gnu/pulseaudio'" ;; esac
      return
    fi
  done
  echo "Install Chromium, or set CHROMIUM to its path." >&2
  exit 1
}

tool_lint() {
  local bin=$tools/lint-$lint_version
  [ -x "$bin/golangci-lint" ] || GOBIN=$bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$lint_version" >&2
  echo "export LINT='$bin/golangci-lint'"
}

for tool; do "tool_$tool"; done
