// Package release tests what leaves the checkout: the packages, the plugins in
// someone else's binary, and what earlier releases have stored.
package release

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/tests/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

type cfg = rig.Map

// shell runs a script that may build, with the arguments as $1 and on.
func shell(t *testing.T, dir, script string, args ...string) string {
	t.Helper()
	// These settings let it reuse what `make build` has compiled.
	process := rig.In(t, dir, []string{"CGO_ENABLED=0", "GOFLAGS=-trimpath", "MAKEFLAGS="}, append([]string{"sh", "-ec", script, "sh"}, args...)...)
	process.Patience = 5
	return process.Succeeds(t)
}

// runsTheMainJob returns the pipeline and the source that it ran.
func runsTheMainJob(t *testing.T, program string, processors ...cfg) (*rig.Pipeline, rig.PostgresDB) {
	cluster := rig.SharedPostgres(t)
	src, dst := cluster.DB("src"), cluster.DB("dst")
	pipeline := rig.FromPostgres(t, src, rig.LogTo(dst))
	pipeline.Program, pipeline.Processors = program, processors
	for _, sql := range []string{"CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1);", "ALTER TABLE t ADD n int; INSERT INTO t VALUES (2, 2)"} {
		src.Run(t, sql)
		rig.In(t, t.TempDir(), nil, program, "run", pipeline.Config(t)).Succeeds(t)
	}
	rig.CheckReplay(t, src, "t", dst, "t")
	return pipeline, src
}

func TestTheArchivesBinaryRunsTheMainJob(t *testing.T) {
	t.Parallel()
	dir, platform := t.TempDir(), runtime.GOOS+"/"+runtime.GOARCH
	shell(t, rig.Root(), `make -s dist DIST="$1" PLATFORMS="$2" VERSION=v9.9.9`, dir, platform)
	shell(t, dir, "sha256sum -c SHA256SUMS || shasum -a 256 -c SHA256SUMS; tar xzf *.tar.gz")
	program := filepath.Join(dir, "varve-v9.9.9-"+strings.Replace(platform, "/", "-", 1), "varve")
	require.Contains(t, shell(t, dir, `"$1" --version`, program), "v9.9.9")
	require.Contains(t, shell(t, dir, `go version -m "$1"`, program), "CGO_ENABLED=0")
	require.Contains(t, shell(t, dir, `"$1" list`, program), "- changelog_iceberg\n")
	runsTheMainJob(t, program)
}

func TestGoInstallInACloneRunsTheMainJob(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	shell(t, dir, `git init -q --bare origin.git
		git --git-dir=origin.git --work-tree="$1" add -A
		git --git-dir=origin.git --work-tree="$1" -c user.name=test -c user.email=test@example.com commit -qm release
		git --git-dir=origin.git tag v0.9.9
		git clone -q "file://$PWD/origin.git" clone
		cd clone && GOBIN="$2" go install . && cd .. && rm -rf clone`, rig.Root(), dir)
	require.Contains(t, shell(t, dir, "./varve --version"), "v0.9.9")
	runsTheMainJob(t, filepath.Join(dir, "varve"))
}

func TestAnotherModuleGetsEveryPluginFromOneImport(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/own")))
	shell(t, dir, `go mod init example.com/own && go work init . "$1" && go build -o own .`, rig.Root())
	program := filepath.Join(dir, "own")
	listed := shell(t, dir, "./own list")
	for _, name := range strings.Fields("postgres_changes sqlserver_changes db2_changes kafka_changes file_changes cdc_net_changes cdc_evolve cdc_expand changelog_sql copy_sql changelog_kafka") {
		require.Contains(t, listed, "- "+name+"\n")
	}
	require.NotRegexp(t, "apache/|aws/", shell(t, dir, "go version -m own"), "it links Iceberg's libraries")
	pipeline, src := runsTheMainJob(t, program, cfg{"stamp": cfg{}}, cfg{"cdc_evolve": cfg{}})
	require.Equal(t, []string{"ours", "ours"}, src.Cluster.DB("dst").Rows(t, "SELECT stamp FROM history.t"))
	src.Run(t, "SELECT pg_drop_replication_slot('varve_shop')")
	pipeline.Refused(t, "gap", "varve_shop")

	pipeline.Kind, pipeline.Input = "db2_changes", cfg{"dsn": "db2://app:s3cret@127.0.0.1/SHOP", "driver": "own", "tables": []string{"S.*"}}
	require.NotContains(t, pipeline.Refused(t, "own driver was given db2://app:***@127.0.0.1/SHOP"), "s3cret")
}
