package lake

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/tests/internal/rig"
)

// One commit has all kinds of step. Each process is killed as soon as the catalog has taken one change from it.
func TestAKillAfterAnyChangeToTheCatalogStoresNothingTwice(t *testing.T) {
	t.Parallel()
	w := newTwins(t, rig.NewServerLake(t), cfg{"cdc_evolve": cfg{"policy": "log_and_apply_ddl"}})
	w.lake.Fields["commit_interval"] = "1h"
	w.play(migrations[:2]...)
	before := w.answerAlike("history u")
	w.src.Run(t, strings.Join(migrations[2:], "\n"))
	w.toSQL.Run(t)
	after := w.toSQL.Command(t, "history", "u", "--format", "json")
	after.Succeeds(t)

	kills := 0
	for isDone := false; !isDone; kills++ {
		require.Less(t, kills, 30, "it makes no progress")
		started := make(chan *rig.Process, 1)
		kill := sync.OnceFunc(func() { (<-started).Kill() })
		var isAnnounced atomic.Bool
		w.lake.Gate.After.Store(new(func(r *http.Request) {
			if strings.HasSuffix(r.URL.Path, "change_log_position") {
				isAnnounced.Store(true)
			}
			kill()
		}))
		process := w.toLake.Command(t, "run")
		started <- process
		require.Negative(t, process.Wait(t), process.Output())
		reader := w.toLake.Command(t, "history", "u", "--format", "json")
		reader.Succeeds(t)
		require.Contains(t, []string{before, after.Stdout()}, reader.Stdout(), "after kill %d", kills)
		// The position ends a commit. One that has only the first changes is not the last.
		isDone = isAnnounced.Load() && reader.Stdout() == after.Stdout()
	}
	require.Greater(t, kills, 8)
	w.lake.Gate.After.Store(nil)
	w.toLake.Run(t)
	w.agree("pyiceberg")
}

func TestNoCommitGetsAReply(t *testing.T) {
	t.Parallel()
	w := newTwins(t, rig.NewServerLake(t))
	w.lake.Gate.LoseReplies.Store(1000)
	require.Contains(t, w.play(migrations[0], "INSERT INTO t VALUES (1, 'one'); TRUNCATE t; INSERT INTO t VALUES (2, 'two')"), "Will try again")
	w.agree("pyiceberg")
}

// A file has no lock, so only the catalog stands between two writers. The first is held up at one of its commits.
func TestAStaleWriterStoresNothingTwice(t *testing.T) {
	t.Parallel()
	for _, heldAt := range []string{"change_log_state_shop", "tables/a", "change_log_position"} {
		t.Run(heldAt, func(t *testing.T) {
			t.Parallel()
			lake := rig.NewServerLake(t)
			lake.Fields["commit_interval"] = "1h"
			events := []string{insert("a", 1), insert("b", 1), insert("a", 2)}
			stale, fresh := fromFile(t, lake, events[:2]...), fromFile(t, lake, events...)
			var isHeld atomic.Bool
			release := make(chan struct{})
			lake.Gate.Before.Store(new(func(r *http.Request) {
				if strings.HasSuffix(r.URL.Path, heldAt) && isHeld.CompareAndSwap(false, true) {
					<-release
				}
			}))
			process := stale.Command(t, "run")
			process.Until(t, "it is held", isHeld.Load)
			fresh.Run(t)
			close(release)
			if heldAt == "change_log_state_shop" {
				process.Fails(t, "another process")
			}
			process.Wait(t)
			mirror := lake.Mirror(t, "pyiceberg", rig.SharedPostgres(t))
			require.Equal(t, []string{"a|1|1", "a|2|2", "b|1|1"}, mirror.Rows(t, "SELECT 'a', sequence, id FROM history.a UNION ALL SELECT 'b', sequence, id FROM history.b ORDER BY 1, 2"))
			require.Equal(t, []string{"3"}, mirror.Rows(t, "SELECT complete_through FROM history.change_log_position"))
		})
	}
}

func TestALakeHoldsUpNoOtherOutputAndTheSourceKeepsWhatItLacks(t *testing.T) {
	t.Parallel()
	w := newTwins(t, rig.NewServerLake(t))
	w.toLake.Output = rig.Broker(w.lake.Output(), rig.LogTo(w.dst))
	w.src.Run(t, "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE idle (id int); INSERT INTO t VALUES (0); INSERT INTO idle VALUES (0)")
	w.toLake.Run(t)
	idle := w.lake.Version("idle")
	process := w.toLake.Follow(t)
	write := func(id int) {
		w.src.Run(t, fmt.Sprintf("INSERT INTO t VALUES (%d)", id))
		process.Until(t, "the SQL log has the row", func() bool { return rig.Count(w.dst, "SELECT count(*) FROM history.t") == id+1 })
	}
	write(1)

	up := w.lake.Gate.Down()
	lacked := w.src.Rows(t, "SELECT pg_current_wal_lsn()")[0]
	for id := 2; id < 10; id++ {
		write(id)
	}
	w.src.Run(t, "CREATE TABLE made_meanwhile (id int)")
	write(10)
	process.Says(t, "Will try again")
	time.Sleep(time.Second) // A confirmation would be on its way.
	require.Equal(t, []string{"t"}, w.src.Rows(t, "SELECT confirmed_flush_lsn <= '"+lacked+"' FROM pg_replication_slots WHERE slot_name = 'varve_shop'"))
	process.Kill()
	up()

	w.toLake.Input["batch"] = cfg{"changes": 3}
	require.Contains(t, w.toLake.Run(t), "Reading the changes after")
	w.agree("pyiceberg")
	require.Equal(t, idle, w.lake.Version("idle"), "an idle table got a commit")
}

// A table without a key is read at one point, and starts again after a kill.
func TestAnUnfinishedSnapshotIsTakenBack(t *testing.T) {
	onEachCatalog(t, func(t *testing.T, lake *rig.Lake) {
		src := rig.SharedPostgres(t).DB("src")
		src.Run(t, "CREATE TABLE t AS SELECT g AS n FROM generate_series(1, 3000) g")
		pipeline := lake.From(t, src)
		pipeline.Input["snapshot_rate"], pipeline.Input["batch"] = 100, cfg{"changes": 20}
		process := pipeline.Follow(t)
		process.Until(t, "rows are committed", func() bool { return lake.Version("t") != "" && lake.Describe(t, "t").Rows > 0 })
		process.Kill()
		delete(pipeline.Input, "snapshot_rate")
		require.Contains(t, pipeline.Run(t), "Discarding the unfinished snapshot")
		counts := lake.Mirror(t, "pyiceberg", src.Cluster).Rows(t, "SELECT count(*), count(DISTINCT n), count(DISTINCT sequence), max(sequence) FROM history.t")
		require.Equal(t, []string{"3000|3000|3000|3000"}, counts)
	})
}

func TestAResyncReachesARunningPipelineAndRemoveEndsIt(t *testing.T) {
	t.Parallel()
	lake, src := rig.NewFolderLake(t), rig.SharedPostgres(t).DB("src")
	src.Run(t, "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
	pipeline := lake.From(t, src)
	pipeline.Command(t, "check").Succeeds(t)
	pipeline.Run(t)
	process := pipeline.Follow(t)
	process.Says(t, "Input type postgres_changes is now active")
	pipeline.Command(t, "resync", "t").Succeeds(t)
	process.Says(t, "Snapshot of public.t read")
	process.Stop(t)
	require.NotContains(t, pipeline.Run(t), "Snapshot of")
	pipeline.Command(t, "verify").Succeeds(t)
	pipeline.Command(t, "status").Succeeds(t)
	pipeline.Command(t, "remove", "--yes").Succeeds(t)
	require.Equal(t, 2, strings.Count(pipeline.Command(t, "history", "t").Succeeds(t), "INSERT"))
}

// The proxy fails between a commit's decision and its steps, when a 404 must not pass for a dropped table.
func TestAProxysErrorPagesAreWaitedOut(t *testing.T) {
	t.Parallel()
	for _, status := range []int32{http.StatusNotFound, http.StatusTooManyRequests, http.StatusBadGateway} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			t.Parallel()
			lake := rig.NewServerLake(t)
			lake.Fields["commit_interval"] = "1h"
			fail := sync.OnceFunc(func() { lake.Gate.Status.Store(status) })
			lake.Gate.After.Store(new(func(r *http.Request) {
				if strings.HasSuffix(r.URL.Path, "change_log_state_shop_eu") {
					fail()
				}
			}))
			pipeline := fromFile(t, lake, insert("t", 1))
			pipeline.Input["name"] = "shop-eu"
			process := pipeline.Command(t, "run")
			process.Says(t, fmt.Sprint("answers ", status))
			lake.Gate.Status.Store(0)
			process.Succeeds(t)
			require.Equal(t, "id\n1\n", lastRows(t, pipeline, "t"))
			pipeline.Input["name"] = "shop_eu"
			pipeline.Refused(t, "shop-eu", "V106")
		})
	}
}

func TestAKillSoonAfterTheFirstSnapshotLosesNoChange(t *testing.T) {
	t.Parallel()
	lake, src := rig.NewFolderLake(t), rig.SharedPostgres(t).DB("src")
	lake.Fields["commit_interval"] = "1h"
	src.Run(t, "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
	pipeline := lake.From(t, src)
	process := pipeline.Follow(t)
	process.Says(t, "Snapshot of public.t read")
	src.Run(t, "INSERT INTO t VALUES (2); DELETE FROM t WHERE id = 2")
	process.Until(t, "it commits", func() bool { return lake.Version("change_log_position") != "" })
	require.Contains(t, pipeline.Command(t, "status").Succeeds(t), "Running. Its outputs store no report")
	process.Kill()
	pipeline.Run(t)
	require.Contains(t, pipeline.Command(t, "history", "t").Succeeds(t), "DELETE")
}

func TestAReplicationThatStartsAgainSetsItsPositionBack(t *testing.T) {
	t.Parallel()
	lake := rig.NewFolderLake(t)
	fromFile(t, lake, insert("t", 1)).Run(t)
	fromFile(t, lake, insert("t", 1), insert("t", 2)).Run(t)
	rig.Rows(t, rig.SQLite{Path: lake.Fields["warehouse"].(string) + "/catalog.db"}, "DELETE FROM iceberg_tables WHERE table_name <> 'change_log_position'")
	fromFile(t, lake, insert("t", 1)).Run(t)
	require.Equal(t, 1, lake.Mirror(t, "pyiceberg", rig.SharedPostgres(t)).Int(t, "SELECT complete_through FROM history.change_log_position"))
}
