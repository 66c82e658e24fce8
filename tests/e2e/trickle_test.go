package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/tests/internal/rig"
)

// A batch of a few rows takes another way into PostgreSQL than a larger one: prepared INSERTs.

// trickle is a running pipeline into a log, to which each script comes as a batch of its own.
type trickle struct {
	*testing.T
	src, dst rig.PostgresDB
	process  *rig.Process
}

func newTrickle(t *testing.T, tables string) trickle {
	cluster := rig.SharedPostgres(t)
	w := trickle{T: t, src: cluster.DB("src"), dst: cluster.DB("dst")}
	w.src.Run(t, tables)
	pipeline := rig.FromPostgres(t, w.src, cfg{"changelog_sql": cfg{"dsn": w.dst.DSN(), "views": false}})
	pipeline.Run(t)
	w.process = pipeline.Follow(t)
	return w
}

// log runs a script, and waits until the log of t has so many rows.
func (w trickle) log(script string, rows int) {
	w.src.Run(w, script)
	awaitRows(w.T, w.process, w.dst, "t", rows)
}

func TestSmallBatchesKeepEveryValue(t *testing.T) {
	t.Parallel()
	w := newTrickle(t, "CREATE TABLE t "+commonTypes+"; ALTER TABLE t ADD list text[], ADD during interval; INSERT INTO t VALUES (-1)")
	w.log("INSERT INTO t VALUES (-2)", 2)
	w.dst.Run(t, `CREATE TABLE public.statements (sql text);
		CREATE FUNCTION public.note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO public.statements VALUES (current_query()); RETURN NULL; END $$;
		CREATE TRIGGER note AFTER INSERT ON history.t EXECUTE FUNCTION public.note();`)
	for i := range 4 {
		w.log(fmt.Sprintf("SELECT setseed(0.%d); INSERT INTO t %s WHERE g %% 600 = %[1]d + 1", i, randomRows), 7+5*i)
	}
	w.log(`INSERT INTO t (id, f4, f8, n, t, raw, d, ts, tz, list, during) VALUES
		(-3, '-0', 'NaN', 'NaN', '', '', 'infinity', '0044-03-15 BC', '12000-01-01Z', '{"a,b",NULL,""}', '1 year -2 days')`, 23)
	w.process.Stop(t)
	rig.CheckReplay(t, w.src, "t", w.dst, "t")
	// No row's value is part of a statement's text, which the server shows to others.
	require.Equal(t, []string{"t|f"}, w.dst.Rows(t, "SELECT bool_or(sql ~ 'INSERT'), bool_or(sql ~ 'é') FROM statements"))
}

func TestSmallBatchesFollowAColumnThatIsRetyped(t *testing.T) {
	t.Parallel()
	w := newTrickle(t, "CREATE TABLE t (id int PRIMARY KEY, theirs real, ours int)")
	w.log("INSERT INTO t VALUES (1, 1, 1)", 1)
	w.log("INSERT INTO t VALUES (2, 2, 2)", 2)
	w.log("ALTER TABLE t ALTER ours TYPE bigint; INSERT INTO t VALUES (3, 3, 3)", 3)
	w.log("INSERT INTO t VALUES (4, 4, 123456789012)", 4)
	w.log("INSERT INTO t VALUES (5, 5, 5)", 5)
	w.dst.Run(t, "ALTER TABLE history.t ALTER theirs TYPE float8")
	w.log("INSERT INTO t VALUES (6, 0.1, 6)", 6)
	require.Equal(t, []string{"4|123456789012", "0.1|6"}, w.dst.Rows(t, "SELECT theirs, ours FROM history.t WHERE id IN (4, 6) ORDER BY id"))
	require.NotContains(t, w.process.Output(), "level=warn")
}

func TestASmallBatchObeysNoRuleOnItsLog(t *testing.T) {
	t.Parallel()
	for _, action := range []string{"INSTEAD NOTHING", "INSTEAD INSERT INTO other SELECT NEW.* RETURNING other.*", "ALSO INSERT INTO other SELECT NEW.*"} {
		t.Run(action, func(t *testing.T) {
			t.Parallel()
			w := newTrickle(t, "CREATE TABLE t (id int PRIMARY KEY)")
			w.log("INSERT INTO t VALUES (1)", 1)
			w.log("INSERT INTO t VALUES (2)", 2)
			w.dst.Run(t, "CREATE TABLE other (LIKE history.t); CREATE RULE theirs AS ON INSERT TO history.t DO "+action)
			w.log("INSERT INTO t VALUES (3)", 3)
			failures := strings.Count(w.dst.Cluster.Log(t), "ERROR:")
			w.log("INSERT INTO t VALUES (4)", 4)
			require.Equal(t, failures, strings.Count(w.dst.Cluster.Log(t), "ERROR:"), "the next batch failed in the same way")
			rig.CheckReplay(t, w.src, "t", w.dst, "t")
			require.Empty(t, w.dst.Rows(t, "TABLE other"))
		})
	}
}

func TestASmallBatchThatFailsAtItsCommitIsNotTakenAsStored(t *testing.T) {
	t.Parallel()
	w := newTrickle(t, "CREATE TABLE t (id int PRIMARY KEY, n int)")
	w.log("INSERT INTO t VALUES (1, 1)", 1)
	w.dst.Run(t, "ALTER TABLE history.t ADD CONSTRAINT theirs UNIQUE (n) DEFERRABLE INITIALLY DEFERRED")
	w.log("INSERT INTO t VALUES (2, 2)", 2)
	const position = "SELECT complete_through FROM history.change_log_position"
	before := w.dst.Rows(t, position)
	w.src.Run(t, "INSERT INTO t VALUES (3, 2)")
	w.process.Fails(t, "theirs")
	require.Equal(t, before, w.dst.Rows(t, position))
}

func TestSmallBatchesOfMoreShapesThanArePrepared(t *testing.T) {
	t.Parallel()
	const tables, mostRows = 6, 40
	w := newTrickle(t, "CREATE TABLE t (id int); SELECT format('CREATE TABLE u%s (id int)', g) FROM generate_series(1, 6) g \\gexec")
	source, target := rig.Connect(t, w.src), rig.Connect(t, w.dst)
	for table := 1; table <= tables; table++ {
		for rows := 1; rows <= mostRows; rows++ {
			source.Run(t, fmt.Sprintf("INSERT INTO u%d SELECT generate_series(1, %d)", table, rows))
			target.Run(t, fmt.Sprintf("DO $$ BEGIN FOR i IN 1..30000 LOOP EXIT WHEN (SELECT count(*) FROM history.u%d) = %d; PERFORM pg_sleep(0.001); END LOOP; END $$",
				table, rows*(rows+1)/2))
		}
		name := fmt.Sprint("u", table)
		rig.CheckReplay(t, w.src, name, w.dst, name)
	}
}
