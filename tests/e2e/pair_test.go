package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/tests/internal/rig"
)

// With a backlog over many tables, a log on PostgreSQL commits two batches at a time.
func TestBatchesAreStoredInPairsAndAFailureLeavesNoEarlierOneOut(t *testing.T) {
	t.Parallel()
	const tables = 200
	cluster := rig.NewPostgres(t, "fsync=off", "max_locks_per_transaction=256")
	src, dst := cluster.DB("src"), cluster.DB("dst")
	src.Run(t, fmt.Sprintf("SELECT format('CREATE TABLE t%%s (id int)', g) FROM generate_series(1, %d) g \\gexec", tables))
	pipeline := rig.FromPostgres(t, src, cfg{"changelog_sql": cfg{"dsn": dst.DSN(), "views": false}})
	pipeline.Input["batch"] = cfg{"changes": 2 * tables}
	pipeline.Input["snapshot"] = false
	pipeline.Run(t)
	var logs []string
	for table := 1; table <= tables; table++ {
		logs = append(logs, fmt.Sprint("SELECT id, sequence, xmin FROM history.t", table))
	}
	allLogs := " FROM (" + strings.Join(logs, " UNION ALL ") + ") logs"
	// Each id goes into every table twice, and so fills one batch. One transaction has them all, so that no batch is cut early.
	write := func(first, last int) {
		src.Run(t, fmt.Sprintf(`DO $$ BEGIN FOR id IN %d..%d LOOP FOR t IN 1..%d LOOP
			EXECUTE format('INSERT INTO t%%s VALUES (%%s), (%%s)', t, id, id); END LOOP; END LOOP; END $$`, first, last, tables))
	}
	requireLogged := func(last int) {
		require.Equal(t, []string{fmt.Sprint(2*last*tables, "|t")}, dst.Rows(t, "SELECT count(*), bool_and(id = (sequence + 1) / 2)"+allLogs))
	}

	write(1, 12)
	pipeline.Run(t)
	requireLogged(12)
	require.Less(t, dst.Int(t, "SELECT count(DISTINCT xmin::text)"+allLogs), 12, "commits")

	// Unless a slow machine shifts the pairs, the batch at fault is the first of one in one turn, and the second in the other.
	for _, refused := range []int{17, 26} {
		dst.Run(t, fmt.Sprintf("ALTER TABLE history.t7 ADD CONSTRAINT theirs CHECK (id <> %d)", refused))
		stored := dst.Int(t, "SELECT max(id) FROM history.t7")
		write(stored+1, stored+8)
		pipeline.Refused(t, "theirs")
		requireLogged(refused - 1)
		dst.Run(t, "ALTER TABLE history.t7 DROP CONSTRAINT theirs")
		pipeline.Run(t)
		requireLogged(stored + 8)
	}

	// A batch does not wait for a next one that is stuck in the pipeline.
	for _, stuck := range []int{33, 42} {
		pipeline.Processors = hangAt(stuck)
		stored := dst.Int(t, "SELECT max(id) FROM history.t7")
		write(stored+1, stored+8)
		metrics := pipeline.ServeMetrics(t)
		process := pipeline.Follow(t)
		awaitRows(t, process, dst, "t7", 2*(stuck-1))
		awaitCounted(t, process, metrics, "t7", 2*(stuck-1-stored))
		process.Kill()
		pipeline.Processors = nil
		pipeline.Run(t)
		requireLogged(stored + 8)
	}
}

func TestASnapshotWhoseCommitsOverlapIsCountedOnce(t *testing.T) {
	t.Parallel()
	cluster := rig.SharedPostgres(t)
	src, dst := cluster.DB("src"), cluster.DB("dst")
	src.Run(t, "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 5000)")
	pipeline := rig.FromPostgres(t, src, rig.LogTo(dst))
	pipeline.Input["batch"] = cfg{"changes": 500}
	metrics := pipeline.ServeMetrics(t)
	process := pipeline.Follow(t)
	awaitRows(t, process, dst, "t", 5000)
	awaitCounted(t, process, metrics, "t", 5000)
	process.Stop(t)
}

// hangAt is processors that never let the row with that id through.
func hangAt(id int) []cfg {
	hangs := cfg{"check": fmt.Sprint("this.after.id == ", id), "processors": []cfg{{"sleep": cfg{"duration": "1h"}}}}
	return []cfg{{"switch": []cfg{hangs}}}
}

func awaitCounted(t *testing.T, process *rig.Process, metrics func() string, table string, inserts int) {
	line := regexp.MustCompile(fmt.Sprintf(`(?m)^varve_changes_total\{.*op="insert".*table="public.%s"\} %d$`, table, inserts))
	process.Until(t, "the metrics count what is stored", func() bool { return line.MatchString(metrics()) })
	time.Sleep(300 * time.Millisecond)
	require.Regexp(t, line, metrics(), "more were counted")
}
