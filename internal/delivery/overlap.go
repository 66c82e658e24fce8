package delivery

import (
	"context"
	"time"
)

// A snapshot goes at its target's pace, and that waits for each commit to become durable. So the next
// window's rows may be written meanwhile. The commits keep their order, the source hears of a
// window only once its commit has succeeded, and one that fails is made again in the usual way.

// Outcome waits for a commit, and gives it up if ctx ends first. It may be called again.
type Outcome func(ctx context.Context) error

// Overlapper is a Store that can write a window while the one before it commits.
type Overlapper interface {
	// CanOverlap reports whether Overlap suits the window.
	CanOverlap(w *Window) bool
	// Overlap is Commit, but does not wait for its end. It fails unless earlier, which may be nil, succeeds.
	// Until the Outcome is known, the store gets no other call. After a failure of either it gets a Load.
	Overlap(ctx context.Context, w *Window, earlier Outcome) (Outcome, error)
}

// overlapPause follows a failure, whose cause may last: a limit on connections, for instance.
const overlapPause = time.Minute

// pendingCommit is a window that the keeper counts as held, though its commit is still on the way.
type pendingCommit struct {
	window  Window
	outcome Outcome
	// before is the checkpoint that is known to be stored.
	before Checkpoint
}

// mayOverlap is false beside other targets, which commit in a fixed order and differ by one window at most.
// Streamed changes gain nothing by it where they are for one table, and lose where they are for many.
func (s *session) mayOverlap(d *draft, end Checkpoint) bool {
	isOfSnapshot := d.isFull && (d.partOf != "" || end.Snapshot != nil)
	return isOfSnapshot && len(s.keepers) == 1 && s.mayGiveHeadStart()
}

// overlap reports whether the window's commit is on its way. If not, it is yet to be made.
func (k *keeper) overlap(ctx context.Context, w Window) bool {
	w = k.next(w, k.held.Aside)
	overlapper, canOverlap := k.store.(Overlapper)
	if !canOverlap || k.needsLoad || time.Since(k.overlapFailed) < overlapPause || !overlapper.CanOverlap(&w) {
		return false
	}
	var earlier, outcome Outcome
	if k.pending != nil {
		earlier = k.pending.outcome
	}
	err := k.ask(func() (err error) {
		outcome, err = overlapper.Overlap(ctx, &w, earlier)
		return err
	})
	if err != nil {
		k.noteOverlapFailure()
		return false
	}
	k.pending = &pendingCommit{window: w, outcome: outcome, before: k.held.Checkpoint}
	k.held.Checkpoint = w.End
	k.session.noteAnswer(k.place)
	return true
}

// noteOverlapFailure drops the error. If its cause lasts, the usual commit meets it again and knows what to do.
func (k *keeper) noteOverlapFailure() {
	k.overlapFailed = time.Now()
	k.needsLoad = true
}

// finishPending returns once no commit is on its way, and all that the keeper holds is stored.
func (k *keeper) finishPending(ctx context.Context) error {
	if k.pending == nil {
		return nil
	}
	if k.pending.outcome(ctx) != nil {
		k.noteOverlapFailure()
		if err := k.write(ctx, &k.pending.window); err != nil {
			return err
		}
	}
	k.pending = nil
	return nil
}

// leavePending lets a commit end before the store is closed. If it fails, the next session reads its window again.
func (k *keeper) leavePending(ctx context.Context) {
	if k.pending != nil {
		_ = k.pending.outcome(ctx)
	}
}

func (s *session) hasPending() bool { return len(s.keepers) == 1 && s.keepers[0].pending != nil }

// finishPending is for when no further window may come soon.
func (s *session) finishPending(ctx context.Context) error {
	if !s.hasPending() {
		return nil
	}
	if err := s.keepers[0].finishPending(ctx); err != nil {
		return err
	}
	s.pulse.carry(time.Time{})
	return s.confirm(ctx)
}
