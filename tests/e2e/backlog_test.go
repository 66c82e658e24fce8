package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/tests/internal/rig"
)

// Large batches take other ways than small ones: they are written in binary, and overlap.

const commonTypes = `(id int PRIMARY KEY, b bool, i2 smallint, i8 bigint, f4 real, f8 float8, n numeric, fixed numeric(12,3), t text, v varchar(40), c char(5),
	j json, jb jsonb, raw bytea, u uuid, d date, ts timestamp, tz timestamptz, tz3 timestamptz(3))`

const randomRows = `SELECT g, random() < 0.5, (random() * 65534 - 32767)::smallint, ((random() - 0.5) * 1.8e19)::bigint,
	(random() - 0.5) * 10 ^ (g % 70 - 35), (random() - 0.5) * 10 ^ (g % 600 - 300),
	round((random() - 0.5)::numeric * 10::numeric ^ (g % 41 - 15), g % 23), random() * 1e6 - 5e5, E'é\t\\N\n' || g, nullif(md5(g::text), md5('7')), 'a',
	('{"a":  ' || g || '}')::json, jsonb_build_array(g, 'é'), substr(sha256(g::text::bytea), 1, g % 33), md5(g::text)::uuid,
	date '0001-01-01' + (random() * 3652000)::int, timestamp '0001-01-01' + random() * interval '3652000 days',
	timestamptz '1900-01-01Z' + random() * interval '73000 days', timestamptz '1999-12-31Z' + random() * interval '2 days' FROM generate_series(1, 3000) g`

// noteFunction makes a trigger function that records the statements which a table gets.
const noteFunction = `CREATE TABLE public.statements (name text, sql text);
	CREATE FUNCTION public.note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO public.statements VALUES (TG_TABLE_NAME, current_query()); RETURN NULL; END $$;`

func TestLargeBatchesKeepEveryValue(t *testing.T) {
	t.Parallel()
	cluster := rig.SharedPostgres(t)
	src, dst := cluster.DB("src"), cluster.DB("dst")
	src.Run(t, "CREATE TABLE usual "+commonTypes+"; CREATE TABLE unusual "+commonTypes)
	pipeline := rig.FromPostgres(t, src, rig.Broker(rig.LogTo(dst), rig.CopyTo(dst)))
	pipeline.Run(t)
	dst.Run(t, noteFunction+`
		CREATE TRIGGER note AFTER INSERT ON history.usual EXECUTE FUNCTION public.note();
		CREATE TRIGGER note AFTER INSERT ON history.unusual EXECUTE FUNCTION public.note();`)

	src.Run(t, `BEGIN; SELECT setseed(0.25); INSERT INTO usual `+randomRows+`;
		INSERT INTO usual (id, i2, i8, f4, f8, n, t, raw, d, ts, tz) VALUES
			(-1, -32768, -9223372036854775808, '-0', '-0', 0, '', '', '0001-01-01', '0001-01-01', '0001-01-01Z'),
			(-2, 32767, 9223372036854775807, 1e-45, 5e-324, -0.000, '\N', '\x00', '9999-12-31', '9999-12-31 23:59:59.999999', '1969-12-31 23:59:59.999999Z'),
			(-3, 0, 0, 3.4028235e38, 1.7976931348623157e308, 100000000.00000001, NULL, NULL, '1999-12-31', NULL, '2000-01-01Z');
		INSERT INTO unusual SELECT * FROM usual WHERE id < 1500;
		INSERT INTO unusual (id, f8, n, d, ts, tz) VALUES (-4, 'NaN', 'NaN', 'infinity', '0044-03-15 BC', '12000-01-01Z');
		INSERT INTO unusual SELECT * FROM usual WHERE id >= 1500; COMMIT;`)
	pipeline.Run(t)
	for _, table := range []string{"usual", "unusual"} {
		rig.CheckReplay(t, src, table, dst, table)
		rig.CheckCopy(t, src, table, dst, table)
	}
	require.Equal(t, []string{"unusual|f", "unusual|t", "usual|t"}, dst.Rows(t, "SELECT name, sql ~ 'FORMAT binary' FROM statements ORDER BY 1, 2"))
}

// Updates and deletes find and set their rows by arrays, which are binary too.
func TestUpdatesAndDeletesKeepEveryValue(t *testing.T) {
	t.Parallel()
	const values = "b, i2, i8, f4, f8, n, fixed, t, v, c, j, jb, raw, u, d, ts, tz, tz3"
	const oddRow = "(id, f4, f8, n, d, ts, tz) VALUES (-4, 'Infinity', 'NaN', 'NaN', 'infinity', '0044-03-15 BC', '12000-01-01Z');"
	for name, odd := range map[string]string{"usual": "", "unusual": "INSERT INTO fresh " + oddRow} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := rig.SharedPostgres(t)
			src, dst := cluster.DB("src"), cluster.DB("dst")
			src.Run(t, `CREATE SCHEMA spare; SET search_path = spare; CREATE TABLE fresh `+commonTypes+`;
				SELECT setseed(0.25); INSERT INTO fresh `+randomRows+`; `+odd+`
				INSERT INTO fresh (id) VALUES (-1); INSERT INTO fresh (id, t, raw, v) VALUES (-2, '', '', 'NULL');
				CREATE TABLE public.keyed `+commonTypes+`; INSERT INTO public.keyed (id, t) SELECT id, 'old' FROM fresh;
				CREATE TABLE public.widely_keyed AS SELECT * FROM fresh WHERE n IS NOT NULL;
				ALTER TABLE public.widely_keyed ADD PRIMARY KEY (f4, f8, n, d, ts, tz);
				CREATE TABLE public.keyless AS TABLE fresh;`)
			pipeline := rig.FromPostgres(t, src, rig.CopyTo(dst))
			pipeline.Run(t)
			dst.Run(t, noteFunction+"CREATE TRIGGER note AFTER UPDATE ON replica.keyed EXECUTE FUNCTION public.note();")

			src.Run(t, `BEGIN; UPDATE keyed SET (`+values+`) = (SELECT `+values+` FROM spare.fresh WHERE id = keyed.id);
				DELETE FROM widely_keyed WHERE id % 2 = 0; DELETE FROM keyless WHERE id % 2 = 0; COMMIT;`)
			require.NotContains(t, pipeline.Run(t), "level=warn")
			for _, table := range []string{"keyed", "widely_keyed", "keyless"} {
				rig.CheckCopy(t, src, table, dst, table)
			}
			// Only the columns with an unusual value go as text.
			wanted := map[string]string{"usual": "t|t", "unusual": "t|f"}[name]
			require.Equal(t, []string{wanted}, dst.Rows(t, "SELECT sql LIKE '%::uuid[]%', sql LIKE '%::date[]%' FROM statements"))
		})
	}
}

func TestALargeBatchFitsAColumnThatItsOwnerHasRetyped(t *testing.T) {
	t.Parallel()
	cluster := rig.SharedPostgres(t)
	src, dst := cluster.DB("src"), cluster.DB("dst")
	src.Run(t, "CREATE TABLE t (id int PRIMARY KEY, n bigint, m int)")
	pipeline := rig.FromPostgres(t, src, rig.CopyTo(dst))
	pipeline.Run(t)
	dst.Run(t, "ALTER TABLE replica.t ALTER n TYPE float8, ALTER m TYPE bigint")
	src.Run(t, "INSERT INTO t SELECT g, g, g FROM generate_series(1, 3000) g")
	pipeline.Run(t)
	rig.CheckCopy(t, src, "t", dst, "t")
}

func TestAnInsertReplacesARowThatTheCopyShouldNotHaveHad(t *testing.T) {
	t.Parallel()
	const inserts = "INSERT INTO t SELECT g, 'new' FROM generate_series(1, 1500) g;"
	const dropKey = `SELECT format('ALTER TABLE replica.t DROP CONSTRAINT %I', conname) FROM pg_constraint WHERE conrelid = 'replica.t'::regclass AND contype = 'p' \gexec
	`
	for name, c := range map[string]struct{ atTarget, changes string }{
		"with its key":        {"", inserts},
		"and is then deleted": {"", inserts + "DELETE FROM t WHERE id = 1;"},
		"without its key":     {dropKey, inserts},
		"with a wider key":    {dropKey + "ALTER TABLE replica.t ADD PRIMARY KEY (id, v);", inserts},
		"with a partial key":  {dropKey + "CREATE UNIQUE INDEX ON replica.t (id) WHERE v = 'new';", inserts},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := rig.SharedPostgres(t)
			src, dst := cluster.DB("src"), cluster.DB("dst")
			src.Run(t, "CREATE TABLE t (id int PRIMARY KEY, v text)")
			pipeline := rig.FromPostgres(t, src, rig.CopyTo(dst))
			pipeline.Run(t)
			dst.Run(t, c.atTarget+"INSERT INTO replica.t VALUES (1, 'stray')")
			src.Run(t, "BEGIN;"+c.changes+"COMMIT")
			require.NotContains(t, pipeline.Run(t), "level=warn")
			require.Equal(t, src.Rows(t, "TABLE t ORDER BY id"), dst.Rows(t, "SELECT id, v FROM replica.t ORDER BY id"))
			if c.atTarget == "" {
				rig.CheckCopy(t, src, "t", dst, "t")
			}
		})
	}
}

func TestALargeBatchWithAnUnusualValueMeetsAForeignKeyWhole(t *testing.T) {
	t.Parallel()
	cluster := rig.SharedPostgres(t)
	src, dst := cluster.DB("src"), cluster.DB("dst")
	src.Run(t, "CREATE TABLE t (id int PRIMARY KEY, parent int REFERENCES t, until timestamptz)")
	pipeline := rig.FromPostgres(t, src, rig.CopyTo(dst))
	pipeline.Run(t)
	dst.Run(t, "ALTER TABLE replica.t ADD FOREIGN KEY (parent) REFERENCES replica.t")
	src.Run(t, "INSERT INTO t SELECT g, 2500, CASE g WHEN 100 THEN 'infinity' ELSE now() END FROM generate_series(1, 2500) g")
	pipeline.Run(t)
	require.Equal(t, src.Rows(t, "TABLE t ORDER BY id"), dst.Rows(t, "TABLE replica.t ORDER BY id"))
}

func TestALargeBatchWaitsForAMigrationAndHoldsNoLockOnItsTable(t *testing.T) {
	t.Parallel()
	cluster := rig.SharedPostgres(t)
	src, dst := cluster.DB("src"), cluster.DB("dst")
	src.Run(t, "CREATE TABLE t (id int PRIMARY KEY)")
	pipeline := rig.FromPostgres(t, src, rig.LogTo(dst))
	pipeline.Run(t)
	migration := rig.Connect(t, dst)
	migration.Run(t, "BEGIN; CREATE INDEX ON history.t (id)")
	src.Run(t, "INSERT INTO t SELECT generate_series(1, 2500)")
	process := pipeline.Command(t, "run")
	process.Until(t, "it waits", oneWaitsFor(dst, "history.t"))
	dst.Run(t, "SELECT pg_cancel_backend(pid) FROM pg_locks WHERE relation = 'history.t'::regclass AND NOT granted")
	process.Says(t, "canceling statement")
	process.Until(t, "it waits again", oneWaitsFor(dst, "history.t"))
	migration.Run(t, "ALTER TABLE history.t ALTER id SET DEFAULT 0, ALTER id DROP DEFAULT; COMMIT")
	process.Succeeds(t)
	rig.CheckReplay(t, src, "t", dst, "t")
}

func TestOneBatchPassesThePipelineWhileAnotherCommits(t *testing.T) {
	t.Parallel()
	cluster := rig.SharedPostgres(t)
	src, dst := cluster.DB("src"), cluster.DB("dst")
	src.Run(t, "CREATE TABLE t (id int PRIMARY KEY)")
	file := filepath.Join(t.TempDir(), "events")
	passed := func() int {
		events, _ := os.ReadFile(file) // It is not there at first.
		return strings.Count(string(events), `"op":"insert"`)
	}
	pipeline := rig.FromPostgres(t, src, rig.Broker(rig.LogTo(dst), cfg{"file": cfg{"path": file}}))
	pipeline.Input["batch"] = cfg{"changes": 10}
	pipeline.Run(t)
	process := pipeline.Follow(t)
	src.Run(t, "INSERT INTO t VALUES (0)")
	process.Until(t, "the first row", func() bool { return rig.Count(dst, "SELECT count(*) FROM history.t") == 1 })

	reader := rig.Connect(t, dst)
	reader.Run(t, "BEGIN; LOCK history.t")
	src.Run(t, "INSERT INTO t SELECT generate_series(1, 100)")
	process.Until(t, "two batches", func() bool { return passed() >= 21 })
	process.Signal(syscall.SIGTERM)
	process.Says(t, "Received SIGTERM")
	require.Equal(t, 21, passed())
	reader.Run(t, "COMMIT")
	process.Succeeds(t)
	// The stop has waited for what other outputs had got, so they do not get it again.
	require.Equal(t, passed(), dst.Int(t, "SELECT count(*) FROM history.t"))

	pipeline.Run(t)
	require.Equal(t, 101, passed())
	rig.CheckReplay(t, src, "t", dst, "t")
}
