package e2e

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/tests/internal/rig"
)

// A snapshot's next part is written to a log on PostgreSQL while the last one commits.

// slowSnapshot is a pipeline that would take a minute for its table.
type slowSnapshot struct {
	*testing.T
	src, dst rig.PostgresDB
	pipeline *rig.Pipeline
	process  *rig.Process
}

const slowRows = 30000

func newSlowSnapshot(t *testing.T) *slowSnapshot {
	cluster := rig.SharedPostgres(t)
	s := &slowSnapshot{T: t, src: cluster.DB("src"), dst: cluster.DB("dst")}
	s.src.Run(t, fmt.Sprintf("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, %d)", slowRows))
	s.pipeline = rig.FromPostgres(t, s.src, rig.LogTo(s.dst))
	s.pipeline.Input["snapshot_rate"] = slowRows / 60
	return s
}

// startSlowSnapshot returns once some parts are stored.
func startSlowSnapshot(t *testing.T) *slowSnapshot {
	s := newSlowSnapshot(t)
	s.process = s.pipeline.Follow(t)
	s.awaitMore()
	return s
}

func (s *slowSnapshot) logged() int { return rig.Count(s.dst, "SELECT count(*) FROM history.t") }

func (s *slowSnapshot) awaitMore() {
	before := max(0, s.logged())
	s.process.Until(s, "more parts are stored", func() bool { return s.logged() > before+slowRows/100 })
}

const (
	ofTheTarget     = " FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'varve' AND "
	heldCommit      = ofTheTarget + "wait_event_type = 'Lock'"
	waitingPart     = ofTheTarget + "state = 'idle in transaction' AND state_change < now() - interval '200 ms'"
	writersOfTheLog = "SELECT count(*) FROM pg_locks WHERE relation = 'history.t'::regclass AND mode = 'RowExclusiveLock' " +
		"AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
)

// holdACommit returns while a part waits for the position's row, and the next part for that one. So many of the two have written rows.
func (s *slowSnapshot) holdACommit(writers int) (release func()) {
	holder := rig.Connect(s, s.dst)
	release = func() { holder.Run(s, "ROLLBACK") }
	isHeld := fmt.Sprintf("SELECT (SELECT count(*) %s) = 1 AND (SELECT count(*) %s) = 1 AND (%s) >= %d", heldCommit, waitingPart, writersOfTheLog, writers)
	// Now and then varve waits for a commit before it goes on, and then this takes another try.
	s.process.Until(s, "two parts are on their way", func() bool {
		holder.Run(s, "BEGIN; SELECT FROM history.change_log_position FOR UPDATE")
		for start := time.Now(); time.Since(start) < 3*time.Second; time.Sleep(100 * time.Millisecond) {
			if s.dst.Rows(s, isHeld)[0] == "t" {
				return true
			}
		}
		release()
		return false
	})
	return release
}

// breakConnection ends the one connection of varve's that a condition picks.
func (s *slowSnapshot) breakConnection(which string) {
	require.Equal(s, []string{"t"}, s.dst.Rows(s, "SELECT pg_terminate_backend(pid, 30000)"+which))
}

// finish reads the rest at full speed, and checks that each row is there once, in its place.
func (s *slowSnapshot) finish() {
	delete(s.pipeline.Input, "snapshot_rate")
	s.pipeline.Run(s.T)
	require.Equal(s, slowRows, s.logged())
	require.Equal(s, slowRows, s.dst.Int(s, "SELECT count(*) FROM history.t WHERE id = sequence"))
	s.pipeline.Command(s, "verify").Succeeds(s)
}

func TestAPartWhoseCommitFailsIsStoredBeforeTheNext(t *testing.T) {
	t.Parallel()
	for name, victim := range map[string]string{"its own connection breaks": heldCommit, "the next part's does": waitingPart} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startSlowSnapshot(t)
			release := s.holdACommit(2)
			s.breakConnection(victim)
			release()
			s.process.Says(t, "one batch at a time")
			s.awaitMore()
			require.NotContains(t, s.process.Stop(t), "has lost batches")
			s.finish()
		})
	}
}

func TestAKillBetweenTwoOpenPartsLeavesNoGap(t *testing.T) {
	t.Parallel()
	s := startSlowSnapshot(t)
	release := s.holdACommit(2)
	// The slot moves at most ten times a second. If it passed what is stored, the next start would find a gap.
	time.Sleep(500 * time.Millisecond)
	s.process.Kill()
	s.breakConnection(heldCommit)
	release()
	s.finish()
}

func TestASnapshotStopsIfAnotherProcessTakesItsPosition(t *testing.T) {
	t.Parallel()
	s := startSlowSnapshot(t)
	// As `varve remove` does, this gives the last batch another token.
	s.dst.Run(t, "UPDATE history.change_log_position SET token = 'theirs', checkpoint = replace(checkpoint, token, 'theirs')")
	require.NotContains(t, s.process.Fails(t, "another process is writing"), "has lost batches")
}

func TestAStopAmidAHeldCommitLosesNothing(t *testing.T) {
	t.Parallel()
	s := startSlowSnapshot(t)
	release := s.holdACommit(2)
	s.process.Signal(syscall.SIGTERM)
	release()
	require.NotContains(t, s.process.Succeeds(t), "read again")
	s.finish()
}

func TestATriggerOnALogSeesAllEarlierPartsOfASnapshot(t *testing.T) {
	t.Parallel()
	s := startSlowSnapshot(t)
	s.dst.Run(t, `CREATE TABLE public.seen (sequence bigint, follows bool);
		CREATE FUNCTION public.look() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			INSERT INTO public.seen VALUES (NEW.sequence, EXISTS (SELECT FROM history.t WHERE sequence = NEW.sequence - 1)); RETURN NULL;
		END $$;
		CREATE TRIGGER look AFTER INSERT ON history.t FOR EACH ROW EXECUTE FUNCTION public.look();`)
	release := s.holdACommit(1)
	release()
	s.awaitMore()
	s.process.Stop(t)
	s.finish()
	require.Equal(t, []string{"t"}, s.dst.Rows(t, "SELECT bool_and(follows) FROM seen"))
}

func TestASnapshotGoesOnWithOneConnectionToItsLog(t *testing.T) {
	t.Parallel()
	s := newSlowSnapshot(t)
	alone := s.dst
	alone.User = "alone_" + alone.Name
	s.dst.Run(t, fmt.Sprintf("CREATE ROLE %s LOGIN CONNECTION LIMIT 1; GRANT CREATE ON DATABASE %s TO %[1]s", alone.User, alone.Name))
	limited := rig.FromPostgres(t, s.src, rig.LogTo(alone))
	limited.Input["batch"] = cfg{"changes": 1000}
	require.Contains(t, limited.Run(t), "one batch at a time")
	require.Equal(t, slowRows, s.logged())
	s.finish()
}
