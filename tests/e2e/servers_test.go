package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/tests/internal/rig"
)

func TestATargetBehindPgBouncerGetsExactValuesAndKeepsItsSettings(t *testing.T) {
	t.Parallel()
	cluster := rig.SharedPostgres(t)
	src, dst := cluster.DB("src"), cluster.DB("dst")
	dst.Run(t, `ALTER DATABASE dst SET datestyle = 'SQL, DMY'; ALTER DATABASE dst SET intervalstyle = sql_standard;
		ALTER DATABASE dst SET bytea_output = escape; ALTER DATABASE dst SET extra_float_digits = -3; ALTER DATABASE dst SET array_nulls = off;`)
	const insert = `INSERT INTO t VALUES (DEFAULT, '2026-02-03', '-1 mon +2 days', '\x00ff', 0.1::float8 + 0.2::float8, '{NULL}');`
	src.Run(t, "CREATE TABLE t (id serial PRIMARY KEY, d date, i interval, b bytea, f float8, a text[]);"+insert)
	pooled := rig.Pooled(t, dst)
	pipeline := rig.FromPostgres(t, src, rig.Broker(rig.LogTo(pooled), rig.CopyTo(pooled)))
	pipeline.Run(t)
	src.Run(t, insert+"UPDATE t SET id = id + 10; ALTER TABLE t ADD e date DEFAULT '2026-04-05';")
	pipeline.Run(t)
	for range 2 {
		src.Run(t, insert) // A batch of rows alone is hurried.
		pipeline.Run(t)
	}
	rig.CheckCopy(t, src, "t", dst, "t")
	pipeline.Command(t, "verify").Succeeds(t)
	const leftBehind = "SELECT coalesce(string_agg(name, ' '), '') FROM pg_settings WHERE source = 'session' AND name NOT IN ('application_name', 'client_encoding')"
	require.Empty(t, rig.Connect(t, pooled).Run(t, leftBehind), "the pool's next client gets varve's settings")
	require.Empty(t, rig.Connect(t, pooled).Run(t, "SELECT coalesce(string_agg(name, ' '), '') FROM pg_prepared_statements"))
}

func startInJapan(t *testing.T) *rig.Postgres {
	locales := rig.Tool(t, "VARVE_LOCALES")
	cluster := rig.NewPostgres(t, "fsync=off")
	cluster.Stop(t, "fast")
	cluster.Env = []string{"LOCPATH=" + locales}
	cluster.Start(t)
	cluster.DB("src").Run(t, "ALTER DATABASE src SET lc_monetary = 'ja_JP.UTF-8'")
	return cluster
}

func TestMoneyKeepsItsAmountInAnyCurrency(t *testing.T) {
	t.Parallel()
	cluster := startInJapan(t)
	src, dst := cluster.DB("src"), cluster.DB("dst")
	src.Run(t, "CREATE TABLE t (id int PRIMARY KEY, price money, prices money[]); INSERT INTO t VALUES (1, '1500', '{-7,1234567}');")
	pipeline := rig.FromPostgres(t, src, rig.Broker(rig.LogTo(dst), rig.CopyTo(dst)))
	pipeline.Run(t)
	src.Run(t, "INSERT INTO t VALUES (2, '0', NULL); ALTER TABLE t ADD fee money DEFAULT '30';")
	pipeline.Run(t)
	const amounts = "SELECT id, price::numeric, prices::numeric[], fee::numeric FROM "
	require.Equal(t, []string{"1|1500|{-7,1234567}|30", "2|0|NULL|30"}, src.Rows(t, amounts+"t ORDER BY id"))
	require.Equal(t, src.Rows(t, amounts+"t ORDER BY id"), dst.Rows(t, amounts+"replica.t ORDER BY id"))
	pipeline.Command(t, "verify").Succeeds(t)
}

func TestMoneyThatFormat1MisreadIsADivergence(t *testing.T) {
	t.Parallel()
	released := rig.Tool(t, "VARVE_FORMAT_1_BIN")
	cluster := startInJapan(t)
	src, dst := cluster.DB("src"), cluster.DB("dst")
	src.Run(t, "CREATE TABLE t (id int PRIMARY KEY, price money); INSERT INTO t VALUES (1, '1500');")
	pipeline := rig.FromPostgres(t, src, rig.Broker(rig.LogTo(dst), rig.CopyTo(dst)))
	pipeline.Program = released
	pipeline.Run(t)
	require.Equal(t, []string{"15.00"}, dst.Rows(t, "SELECT price::numeric FROM replica.t"))
	pipeline.Program = ""
	require.Contains(t, pipeline.Run(t), "lc_monetary")
	require.Equal(t, []string{"1500"}, dst.Rows(t, "SELECT price FROM replica.t"))
}

func TestAnOldMinorReleaseStreamsATableThatIsPublishedBesideAWriter(t *testing.T) {
	t.Parallel()
	src, log := rig.NewPostgresOf(t, rig.Tool(t, "PG_FAULTY_BIN"), "fsync=off").DB("src"), rig.NewSQLite(t)
	src.Run(t, oneTable+"CREATE TABLE u (id int PRIMARY KEY); ALTER TABLE u REPLICA IDENTITY FULL;")
	pipeline := rig.FromPostgres(t, src, rig.LogTo(log))
	pipeline.Input["tables"] = []string{"public.t"}
	pipeline.Run(t)
	require.Contains(t, pipeline.Command(t, "check").Succeeds(t), "latest minor release")

	writer := rig.Connect(t, src)
	writer.Run(t, "BEGIN; INSERT INTO u VALUES (1)")
	pipeline.Input["tables"] = []string{"public.t", "public.u"}
	process := pipeline.Follow(t)
	process.Says(t, "Waiting ")
	writer.Run(t, "COMMIT")
	awaitRows(t, process, log, "u", 1)
	src.Run(t, "INSERT INTO u VALUES (2); INSERT INTO t VALUES (2);")
	awaitRows(t, process, log, "t", 2)
	rig.CheckReplay(t, src, "u", log, "u")
}

func TestAnOldMinorReleaseNeverPassesADefaultOffAsNull(t *testing.T) {
	t.Parallel()
	src, log := rig.NewPostgresOf(t, rig.Tool(t, "PG_FAULTY_BIN"), "fsync=off").DB("src"), rig.NewSQLite(t)
	src.Run(t, oneTable+"ALTER TABLE t ADD sure int NOT NULL DEFAULT 7, ADD plain int;")
	pipeline := rig.FromPostgres(t, src, rig.LogTo(log))
	pipeline.Run(t)
	src.Run(t, "ALTER TABLE t ADD unsure int DEFAULT 8; DELETE FROM t;")
	pipeline.Run(t)
	require.Equal(t, []string{"7|NULL|NULL|unsure"}, rig.Rows(t, log, "SELECT sure, plain, unsure, unavailable_columns FROM t WHERE optype = 'DELETE'"))
}

func TestADumpThatIsRestoredInto18TakesWritesAfterSetUp(t *testing.T) {
	t.Parallel()
	bins := strings.Fields(rig.Tool(t, "PG_OTHER_BINS"))
	old, log := rig.NewPostgresOf(t, bins[0], "fsync=off"), rig.NewSQLite(t)
	old.DB("src").Run(t, "CREATE TABLE t (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED); INSERT INTO t VALUES (1);")
	rig.FromPostgres(t, old.DB("src"), rig.LogTo(log)).Run(t)

	upgraded := rig.NewPostgresOf(t, bins[len(bins)-1], "fsync=off")
	dump := upgraded.Tool(t, "pg_dump", old.DB("src").DSN())
	for name, command := range map[string]string{"src": "run", "dst": "setup"} {
		src := upgraded.DB(name)
		src.Run(t, dump)
		_, err := src.Try("UPDATE t SET id = 2")
		require.ErrorContains(t, err, "generated columns")
		rig.FromPostgres(t, src, rig.LogTo(log)).Command(t, command).Wait(t)
		src.Run(t, "UPDATE t SET id = 2")
	}
	pipeline := rig.FromPostgres(t, upgraded.DB("src"), rig.LogTo(log))
	pipeline.Refused(t, "gap", "varve resync")
	pipeline.Command(t, "resync").Succeeds(t)
	upgraded.DB("src").Run(t, "CREATE TABLE u (id int); INSERT INTO u VALUES (1); UPDATE t SET id = 3;")
	pipeline.Run(t)
	pipeline.Command(t, "verify").Succeeds(t)
}
