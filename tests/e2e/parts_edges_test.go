package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/tests/internal/rig"
)

func TestPartsReadEachRowAboutOnceInFewQueries(t *testing.T) {
	t.Parallel()
	const rows = 40_000
	cluster := rig.SharedPostgres(t)
	src := cluster.DB("src")
	indexes := map[string]string{"patterns": "k text_pattern_ops, l", "falling": "k, l DESC", "mixed": "k, l", "large": "l"}
	script := "CREATE EXTENSION citext;"
	for table, index := range indexes {
		kind := "text"
		if table == "mixed" {
			kind = "citext"
		}
		script += fmt.Sprintf(`CREATE TABLE %s (k %s NOT NULL, l int NOT NULL, v text);
			INSERT INTO %[1]s SELECT 'k', g, repeat('x', 300) FROM generate_series(1, %[3]d) g; CREATE UNIQUE INDEX ON %[1]s (%[4]s);`, table, kind, rows, index)
	}
	src.Run(t, script+fmt.Sprintf("UPDATE large SET v = repeat('x', 13e6::int) WHERE l IN (100, %d); ANALYZE", rows))
	const counts = "FROM pg_stat_user_tables WHERE relname = "
	rig.Await(t, "the statistics are in", func() bool { return rig.Count(src, "SELECT n_tup_upd "+counts+"'large'") == 2 })
	src.Run(t, "SELECT pg_stat_reset()")
	rig.FromPostgres(t, src, cfg{"drop": cfg{}}).Run(t)
	for table := range indexes {
		read := "SELECT seq_tup_read + idx_tup_fetch " + counts + "'" + table + "'"
		rig.Await(t, "the statistics are in", func() bool { return rig.Count(src, read) >= rows })
		most := rows * 3 / 2
		if table == "large" {
			most = rows * 3 // The parts around a large row are read again.
		}
		require.Less(t, src.Int(t, read), most, table)
		require.Less(t, src.Int(t, "SELECT seq_scan + idx_scan "+counts+"'"+table+"'"), 100, table)
	}
}

func TestASnapshotEndsForTheTablesThatAMappingSendsItsRowsTo(t *testing.T) {
	t.Parallel()
	cluster := rig.SharedPostgres(t)
	src, dst := cluster.DB("src"), cluster.DB("dst")
	src.Run(t, strings.ReplaceAll(hundredRows, " t ", " big ")+"CREATE TABLE bag AS TABLE big")
	pipeline := rig.FromPostgres(t, src, rig.Broker(rig.LogTo(dst), rig.CopyTo(dst)))
	pipeline.Processors = []cfg{{"mapping": `root = match {
		this.op == "table" && this.table != "bag" => deleted(),
		this.op == "ddl" && this.ddl.type == "RENAME_TABLE" => deleted(),
		this.table != "bag" => this.assign({"table": "t"}),
		this.op == "insert" => {"op": this.op, "schema": this.schema, "table": this.table, "after": this.after},
		_ => this,
	}`}}
	halfRead(t, pipeline, dst, "run")
	pipeline.Command(t, "asof", "t", "--at", "last").Fails(t, "only some rows")
	src.Run(t, "ALTER TABLE big RENAME TO huge")
	pipeline.Run(t)
	require.Len(t, asOfIDs(t, pipeline, "last"), 100)

	dst.Run(t, "INSERT INTO replica.t VALUES (0, 'stray'); INSERT INTO replica.bag VALUES (0, 'stray')")
	pipeline.Command(t, "resync").Succeeds(t)
	require.Len(t, asOfIDs(t, pipeline, "last"), 100)
	rig.CheckCopy(t, src, "huge", dst, "t")
	rig.CheckCopy(t, src, "bag", dst, "bag")
}

func TestWithoutEventTriggersAKeyThatIsDroppedStartsTheSnapshotAgain(t *testing.T) {
	t.Parallel()
	cluster := rig.SharedPostgres(t)
	src, dst := cluster.DB("src"), cluster.DB("dst")
	src.Run(t, hundredRows+"CREATE ROLE plain LOGIN REPLICATION; GRANT CREATE ON DATABASE src TO plain; ALTER TABLE t OWNER TO plain")
	plain := src
	plain.User = "plain"
	pipeline := rig.FromPostgres(t, plain, rig.LogTo(dst))
	pipeline.Input["snapshot_rate"] = 50
	process := pipeline.Follow(t)
	process.Until(t, "some parts are stored", func() bool { return rig.Count(dst, "SELECT count(*) FROM history.t") > 4 })
	src.Run(t, "ALTER TABLE t DROP CONSTRAINT t_pkey; INSERT INTO t VALUES (99, 'twin')")
	process.Says(t, "Snapshot of public.t read")
	process.Stop(t)
	pipeline.Run(t)
	pipeline.Command(t, "verify").Succeeds(t)
}

// Such parts have no events, and the slow target has each arrive while the one before it commits.
func TestASnapshotPassesPartsWhoseRowsHaveAllBeenChanged(t *testing.T) {
	t.Parallel()
	cluster := rig.SharedPostgres(t)
	src, dst := cluster.DB("src"), cluster.DB("dst")
	src.Run(t, "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t SELECT generate_series(1, 3000), 0")
	pipeline := rig.FromPostgres(t, src, cfg{"changelog_sql": cfg{"dsn": rig.NewSlowProxy(t, dst, 2*time.Millisecond).DSN(), "views": false}})
	pipeline.Input["snapshot_rate"] = 100
	process := pipeline.Follow(t)
	process.Until(t, "the first part", func() bool { return rig.Count(dst, "SELECT count(*) FROM history.t") > 0 })
	process.Stop(t)
	src.Run(t, "UPDATE t SET n = 1")
	delete(pipeline.Input, "snapshot_rate")
	pipeline.Run(t)
	rig.CheckReplay(t, src, "t", dst, "t")
}

// Renaming a schema waits for no lock on its tables.
func TestASnapshotNeverReadsTheTableThatHasTakenItsName(t *testing.T) {
	t.Parallel()
	for name, rate := range map[string]int{"at one point": 0, "in parts": 10_000} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := rig.SharedPostgres(t)
			src, dst := cluster.DB("src"), cluster.DB("dst")
			// This role gets no event triggers, which would tell of the swap before a part is sent.
			src.Run(t, `CREATE ROLE plain LOGIN REPLICATION; GRANT CREATE ON DATABASE src TO plain; SET ROLE plain;
				CREATE SCHEMA live; CREATE TABLE live.t (id int PRIMARY KEY); INSERT INTO live.t VALUES (1);
				CREATE SCHEMA next; CREATE TABLE next.t (id int PRIMARY KEY); INSERT INTO next.t VALUES (2);`)
			plain := src
			plain.User = "plain"
			proxy := rig.NewProxy(t, plain)
			pipeline := rig.FromPostgres(t, plain, rig.LogTo(dst))
			pipeline.Input["dsn"] = proxy.DSN()
			pipeline.Input["tables"], pipeline.Input["snapshot_rate"] = []string{"live.*"}, rate
			beforeTheRows := proxy.HoldAt(t, "pg_stat_get_live_tuples")
			process := pipeline.Command(t, "run")
			process.Until(t, "it has locked the table", beforeTheRows.IsReached)
			src.Run(t, "ALTER SCHEMA live RENAME TO old; ALTER SCHEMA next RENAME TO live;")
			beforeTheRows.Release()
			process.Succeeds(t)

			pipeline.Run(t)
			pipeline.Command(t, "verify").Succeeds(t)
		})
	}
}
