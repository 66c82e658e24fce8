package delivery

import (
	"context"
	"fmt"
	"time"
)

// A snapshot goes at its target's pace, and a target stands still while a commit becomes durable. So the next
// window's rows may be written meanwhile. The commits keep their order, the source hears of a
// window only once its commit has succeeded, and one that fails is made again in the usual way.

// Outcome waits for a commit, which goes on if ctx ends first. It may be called again.
type Outcome func(ctx context.Context) error

// Overlapper is a Store that can write a window while the one before it commits.
type Overlapper interface {
	// CanOverlap reports whether Overlap suits the window.
	CanOverlap(w *Window) bool
	// Overlap is Commit, but does not wait for its end. It fails unless earlier, which may be nil, succeeds.
	// Until the Outcome is known, the store gets only these two calls, or Close, which gives the commit up.
	// After a failure of either it gets a Load.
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
// Streamed changes are left out: their pace is the source's, and over many tables a second connection slows them.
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
		k.pauseOverlaps(ctx, err)
		return false
	}
	k.pending = &pendingCommit{window: w, outcome: outcome, before: k.held.Checkpoint}
	k.held.Checkpoint = w.End
	k.session.noteAnswer(k.place)
	return true
}

// pauseOverlaps takes no other step for the failure. If its cause lasts, the usual commit meets it again and knows what to do.
func (k *keeper) pauseOverlaps(ctx context.Context, cause error) {
	if ctx.Err() == nil && time.Since(k.overlapFailed) > overlapPause {
		k.session.Log.Info(fmt.Sprintf("Writing one batch at a time for the next minute, after this failure: %v", cause))
	}
	k.overlapFailed = time.Now()
	k.needsLoad = true
}

// finishPending returns once no commit is on its way, and all that the keeper holds is stored.
func (k *keeper) finishPending(ctx context.Context) error {
	if k.pending == nil {
		return nil
	}
	if failure := k.pending.outcome(ctx); failure != nil {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		k.pauseOverlaps(ctx, failure)
		if err := k.write(ctx, &k.pending.window); err != nil {
			return err
		}
	}
	k.pending = nil
	return nil
}

// leavePending gives a commit time to end before the store is closed.
func (k *keeper) leavePending(ctx context.Context) {
	if k.pending == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTime)
	defer cancel()
	if err := k.pending.outcome(ctx); err != nil {
		k.session.Log.Warn(fmt.Sprintf("The snapshot's last rows may not be in %s yet, and will then be read again: %v", k.place, err))
	}
}

// surelyHeld is the last checkpoint whose commit has succeeded.
func (k *keeper) surelyHeld() Checkpoint {
	if k.pending != nil {
		return k.pending.before
	}
	return k.held.Checkpoint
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
