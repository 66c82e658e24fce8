package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/tests/internal/rig"
)

// A large batch is written in binary also where each of its tables has few rows.

const smallTables = 20

// fillSmallTables is one transaction, with 150 rows for each table.
func fillSmallTables(firstID int) string {
	script := "BEGIN;"
	for i := range smallTables {
		script += fmt.Sprintf("INSERT INTO t%d SELECT g, g * %[1]d, g / 8.0, date '2026-01-01' + g FROM generate_series(%d, %[2]d + 149) g;", i, firstID)
	}
	return script + "COMMIT;"
}

func logSmallTables(t *testing.T) (src, dst rig.PostgresDB, pipeline *rig.Pipeline) {
	cluster := rig.SharedPostgres(t)
	src, dst = cluster.DB("src"), cluster.DB("dst")
	for i := range smallTables {
		src.Run(t, fmt.Sprintf(`CREATE TABLE t%d (id int PRIMARY KEY, n bigint, f float8, "it's ""é\" date)`, i))
	}
	src.Run(t, `CREATE TABLE "it's, ""{é}\" (id int PRIMARY KEY)`)
	pipeline = rig.FromPostgres(t, src, rig.LogTo(dst))
	pipeline.Run(t)
	return src, dst, pipeline
}

func TestEachSmallTableOfALargeBatchGoesByItsOwnColumns(t *testing.T) {
	t.Parallel()
	src, dst, pipeline := logSmallTables(t)
	dst.Run(t, noteFunction+`
		SELECT format('CREATE TRIGGER note AFTER INSERT ON history.%I EXECUTE FUNCTION public.note()', tablename)
			FROM pg_tables WHERE schemaname = 'history' AND tablename !~ '^change_log' \gexec
		ALTER TABLE history.t3 ALTER n TYPE float8;
		ALTER TABLE history.t4 DROP n, ADD n bigint;
		CREATE DOMAIN public.whole AS bigint;
		ALTER TABLE history.t5 ALTER n TYPE public.whole;`)

	src.Run(t, `BEGIN; INSERT INTO "it's, ""{é}\" SELECT generate_series(1, 50);
		INSERT INTO t7 VALUES (-1, 0, 0, '2026-01-01'), (-2, 0, 'NaN', 'infinity');`+fillSmallTables(1))
	pipeline.Run(t)

	for i := range smallTables {
		const rows = `SELECT id, n::bigint, f, "it's ""é\" FROM %s.t%d ORDER BY id`
		require.Equal(t, src.Rows(t, fmt.Sprintf(rows, "public", i)), dst.Rows(t, fmt.Sprintf(rows, "history", i)))
	}
	require.Equal(t, 1275, dst.Int(t, `SELECT sum(id) FROM history."it's, ""{é}\"`))
	require.Equal(t, []string{"t5", "t7"}, dst.Rows(t, "SELECT name FROM statements WHERE sql !~ (name || '\" \\([^;]*FORMAT binary') AND name ~ '^t' ORDER BY 1"))
}

func TestTheLogThatALargeBatchCannotLockIsNamed(t *testing.T) {
	t.Parallel()
	src, dst, pipeline := logSmallTables(t)
	process := pipeline.Follow(t)
	src.Run(t, fillSmallTables(1))
	process.Until(t, "the first rows are stored", func() bool { return dst.Int(t, "SELECT count(*) FROM history.t11") == 150 })

	dst.Run(t, "ALTER TABLE history.t11 RENAME TO away")
	src.Run(t, fillSmallTables(1001))
	require.NotRegexp(t, `cannot write \S*t0\b`, process.Fails(t, "t11"))

	dst.Run(t, "ALTER TABLE history.away RENAME TO t11")
	pipeline.Run(t)
	for i := range smallTables {
		require.Equal(t, 300, dst.Int(t, fmt.Sprint("SELECT count(*) FROM history.t", i)))
	}
}

// The rows after an unusual value take a second statement.
func TestATriggerOnTheCommitTimesFindsAllRowsOfALargeBatch(t *testing.T) {
	t.Parallel()
	src, dst, pipeline := logSmallTables(t)
	dst.Run(t, `CREATE TABLE public.seen (count bigint);
		CREATE FUNCTION public.look() RETURNS trigger LANGUAGE plpgsql AS $$
			BEGIN INSERT INTO public.seen SELECT count(*) FROM history.t7; RETURN NULL; END $$;
		CREATE TRIGGER look AFTER INSERT ON history.change_log_txid_to_commit_timestamp FOR EACH ROW EXECUTE FUNCTION public.look();`)
	src.Run(t, `BEGIN; INSERT INTO t7 VALUES (-1, 0, 'NaN', 'infinity');`+fillSmallTables(1))
	pipeline.Run(t)
	require.Equal(t, []string{"151"}, dst.Rows(t, "SELECT count FROM seen"))
}

func TestALargeBatchDoesNotWaitForAnArchiveBelowALog(t *testing.T) {
	t.Parallel()
	src, dst, pipeline := logSmallTables(t)
	dst.Run(t, "CREATE TABLE public.archive () INHERITS (history.t7)")
	upkeep := rig.Connect(t, dst)
	upkeep.Run(t, "BEGIN; CREATE INDEX ON public.archive (id)")
	src.Run(t, fillSmallTables(1))
	pipeline.Run(t)
	require.Equal(t, 150, dst.Int(t, "SELECT count(*) FROM ONLY history.t7"))
}

func TestACancelledWaitForOneLogIsNotBlamedOnAnother(t *testing.T) {
	t.Parallel()
	src, dst, pipeline := logSmallTables(t)
	migration := rig.Connect(t, dst)
	migration.Run(t, "BEGIN; LOCK history.t11 IN SHARE MODE")
	src.Run(t, fillSmallTables(1))
	process := pipeline.Command(t, "run")
	process.Until(t, "it waits", oneWaitsFor(dst, "history.t11"))
	dst.Run(t, "SELECT pg_cancel_backend(pid) FROM pg_locks WHERE relation = 'history.t11'::regclass AND NOT granted")
	process.Says(t, "canceling statement")
	migration.Run(t, "COMMIT")
	require.NotRegexp(t, `cannot write \S*t0\b`, process.Succeeds(t))
	require.Equal(t, 150, dst.Int(t, "SELECT count(*) FROM history.t11"))
}
