package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/tests/internal/rig"
)

// A partition's size is read after a snapshot's starting point, and may by then be zero.

const twoPartitions = `CREATE TABLE p (id int NOT NULL, n int DEFAULT 0) PARTITION BY RANGE (id);
	CREATE TABLE p0 PARTITION OF p FOR VALUES FROM (0) TO (100);
	CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (100) TO (200);
	INSERT INTO p VALUES (1), (100), (101), (102);`

var waysToEmptyAPartition = map[string]string{
	"dropped":               "DROP TABLE p1",
	"truncated":             "TRUNCATE p1",
	"detached and dropped":  "ALTER TABLE p DETACH PARTITION p1; DROP TABLE p1",
	"deleted from, dropped": "DELETE FROM p WHERE id = 101; DROP TABLE p1",
	"deleted from wholly":   "DELETE FROM p1; VACUUM p1",
}

// runAround runs the pipeline, and the script just after a snapshot has got its starting point.
func runAround(t *testing.T, pipeline *rig.Pipeline, src rig.PostgresDB, script string) {
	proxy := rig.NewProxy(t, src)
	pipeline.Input["dsn"], pipeline.Input["on_divergence"] = proxy.DSN(), "resync"
	atThePoint := proxy.HoldAt(t, "SAVEPOINT unlocked")
	process := pipeline.Command(t, "run")
	process.Until(t, "it has its starting point", atThePoint.IsReached)
	src.Run(t, script)
	atThePoint.Release()
	process.Succeeds(t)
	// The first run may end where the source was at its start.
	pipeline.Run(t)
}

func TestAPartitionThatIsEmptiedAsASnapshotBeginsLeavesNoRowBehind(t *testing.T) {
	t.Parallel()
	for name, emptying := range waysToEmptyAPartition {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := rig.SharedPostgres(t)
			src, dst := cluster.DB("src"), cluster.DB("dst")
			src.Run(t, twoPartitions+"ALTER TABLE p ADD PRIMARY KEY (id)")
			pipeline := rig.FromPostgres(t, src, rig.LogTo(dst))
			// With a rate, even a small table is read in parts.
			pipeline.Input["snapshot_rate"] = 10_000
			runAround(t, pipeline, src, "UPDATE p SET n = 1 WHERE id = 100;"+emptying)
			rig.CheckReplay(t, src, "p", dst, "p")
		})
	}
}

func TestAPartitionThatIsEmptiedAsAnOutputJoinsLeavesNoRowInTheOthers(t *testing.T) {
	t.Parallel()
	for name, emptying := range waysToEmptyAPartition {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := rig.SharedPostgres(t)
			src, dst, added := cluster.DB("src"), cluster.DB("dst"), rig.NewSQLite(t)
			// Without a key, the table is read at one point.
			src.Run(t, twoPartitions)
			pipeline := rig.FromPostgres(t, src, rig.LogTo(dst))
			pipeline.Run(t)
			pipeline.Output = rig.Broker(rig.LogTo(dst), rig.LogTo(added))
			runAround(t, pipeline, src, emptying)
			rig.CheckReplay(t, src, "p", dst, "p")
			require.Equal(t, []string{"1"}, rig.Rows(t, added, "SELECT id FROM p WHERE id < 100"))
			pipeline.Command(t, "verify").Succeeds(t)
		})
	}
}

// While a concurrent detach is pending, the table no longer shows the rows of what is still its partition.
func TestAnAddedOutputsEmptySnapshotHidesNoDetachFromTheOthers(t *testing.T) {
	t.Parallel()
	for name, key := range map[string]string{"at one point": "", "in parts": "ALTER TABLE p ADD PRIMARY KEY (id)"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := rig.SharedPostgres(t)
			src, dst := cluster.DB("src"), cluster.DB("dst")
			src.Run(t, twoPartitions+"DELETE FROM p0;"+key)
			pipeline := rig.FromPostgres(t, src, rig.LogTo(dst))
			pipeline.Run(t)

			report := rig.Connect(t, src)
			report.Run(t, "BEGIN; SELECT FROM p")
			_, err := src.Try("SET lock_timeout = '200ms'; ALTER TABLE p DETACH PARTITION p1 CONCURRENTLY")
			require.ErrorContains(t, err, "lock timeout")
			report.Run(t, "COMMIT")
			pipeline.Output = rig.Broker(rig.LogTo(dst), rig.LogTo(rig.NewSQLite(t)))
			pipeline.Run(t)

			src.Run(t, "ALTER TABLE p DETACH PARTITION p1 FINALIZE")
			require.Contains(t, pipeline.Run(t), "public.p has diverged")
		})
	}
}
