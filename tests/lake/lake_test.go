// Package lake tests changelog_iceberg, on a SQLite catalog with a folder and on SeaweedFS.
// The oracle is the SQL log of the same history, and the lake is read by pyiceberg and ClickHouse.
package lake

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/tests/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

type cfg = rig.Map

var catalogs = map[string]func(testing.TB) *rig.Lake{"folder": rig.NewFolderLake, "seaweedfs": rig.NewServerLake}

func onEachCatalog(t *testing.T, test func(t *testing.T, lake *rig.Lake)) {
	t.Parallel()
	for name, newLake := range catalogs {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newLake(t))
		})
	}
}

// twins is a source, with one pipeline into a lake and another into a SQL log.
type twins struct {
	*testing.T
	lake     *rig.Lake
	src, dst rig.PostgresDB
	toLake   *rig.Pipeline
	toSQL    *rig.Pipeline
}

func newTwins(t *testing.T, lake *rig.Lake, processors ...cfg) twins {
	cluster := rig.SharedPostgres(t)
	w := twins{T: t, lake: lake, src: cluster.DB("src"), dst: cluster.DB("dst")}
	w.toLake = lake.From(t, w.src)
	w.toSQL = rig.FromPostgres(t, w.src, cfg{"changelog_sql": cfg{"dsn": w.dst.DSN(), "run_id": "shop", "views": false}})
	w.toSQL.Input["name"] = "calm"
	w.toLake.Processors, w.toSQL.Processors = processors, processors
	return w
}

// play runs each script, and both pipelines after it. It returns what the lake's printed.
func (w twins) play(scripts ...string) (printed string) {
	for _, script := range scripts {
		w.src.Run(w, script)
		w.toSQL.Run(w)
		printed += w.toLake.Run(w)
	}
	return printed
}

// agree requires that the engines find the SQL log in the lake. Snapshots and their times are each pipeline's own.
func (w twins) agree(engines ...string) {
	for _, engine := range engines {
		w.lake.CheckAgainst(w, engine, w.dst)
	}
}

// answerAlike requires that a command prints the same for both.
func (w twins) answerAlike(command string) string {
	args := append(strings.Fields(command), "--format", "json")
	want, got := w.toSQL.Command(w, args[0], args[1:]...), w.toLake.Command(w, args[0], args[1:]...)
	want.Succeeds(w)
	got.Succeeds(w)
	require.Equal(w, want.Stdout(), got.Stdout(), command)
	return got.Stdout()
}

// fromFile is a pipeline from these events.
func fromFile(t *testing.T, lake *rig.Lake, events ...string) *rig.Pipeline {
	path := rig.Write(t, filepath.Join(t.TempDir(), "changes.jsonl"), strings.Join(events, "\n")+"\n")
	return lake.Fill(t, rig.NewPipeline(t, "file_changes", cfg{"path": path}, nil))
}

func insert(table string, id int) string {
	return fmt.Sprintf(`{"op":"insert","table":%q,"key":["id"],"commit_time":"2026-01-05T09:00:00Z","after":{"id":%d}}`, table, id)
}

// lastRows is the table as the log leaves it, in CSV.
func lastRows(t *testing.T, pipeline *rig.Pipeline, table string) string {
	asOf := pipeline.Command(t, "asof", table, "--at", "last", "--format", "csv")
	asOf.Succeeds(t)
	return asOf.Stdout()
}
