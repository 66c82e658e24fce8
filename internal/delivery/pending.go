package delivery

import (
	"context"
	"fmt"
	"time"
)

// pendingWindow is one that the keeper counts as held, though it may not be stored yet. The source does not hear of it.
type pendingWindow struct {
	window Window
	// parcels are what it was made of, for the metrics once it is stored.
	parcels []Parcel
	// outcome is that of an overlapped commit. It is nil if the window is held back for a pair.
	outcome Outcome
	// before is the checkpoint that is known to be stored.
	before Checkpoint
	// isGivenUp means that the session is ending, and is not to try it again.
	isGivenUp bool
}

// mayLeavePending is false beside other targets, which commit in a fixed order and differ by one window at most.
func (s *session) mayLeavePending() bool { return len(s.keepers) == 1 && s.mayGiveHeadStart() }

func (k *keeper) setPending(w Window, parcels []Parcel, outcome Outcome) {
	k.pending = &pendingWindow{window: w, parcels: parcels, outcome: outcome, before: k.held.Checkpoint}
	k.held.Checkpoint = w.End
}

// notePendingStored follows the commit of the pending window, if there was one.
func (k *keeper) notePendingStored() {
	if k.pending != nil {
		k.session.countLater(k.pending.parcels)
		k.pending = nil
	}
}

// surelyHeld is the last checkpoint whose commit has succeeded.
func (k *keeper) surelyHeld() Checkpoint {
	if k.pending != nil {
		return k.pending.before
	}
	return k.held.Checkpoint
}

// oneByOneTime follows a failed overlap or pair, whose cause may last: a limit on connections or locks, for instance.
const oneByOneTime = time.Minute

func (k *keeper) goesOneByOne() bool { return time.Since(k.oneByOneSince) < oneByOneTime }

// goOneByOne takes no other step for the failure. If its cause lasts, the usual commit meets it again and knows what to do.
func (k *keeper) goOneByOne(ctx context.Context, cause error) {
	if ctx.Err() == nil && !k.goesOneByOne() {
		k.session.Log.Info(fmt.Sprintf("Writing one batch at a time for the next minute, after this failure: %v", cause))
	}
	k.oneByOneSince = time.Now()
	k.needsLoad = true
}

// finishPending returns once all that the keeper holds is stored.
func (k *keeper) finishPending(ctx context.Context) error {
	if k.pending == nil {
		return nil
	}
	if outcome := k.pending.outcome; outcome != nil {
		failure := outcome(ctx)
		if failure == nil {
			k.notePendingStored()
			return nil
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		k.goOneByOne(ctx, failure)
	}
	err := k.write(ctx, &k.pending.window)
	if err == nil {
		k.notePendingStored()
		return nil
	}
	k.needsLoad = true
	k.pending.isGivenUp = ctx.Err() == nil
	return err
}

// leavePending gives a pending window a little time before the store is closed, however the session has ended.
func (k *keeper) leavePending(ctx context.Context) {
	if k.pending == nil || k.pending.isGivenUp {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTime)
	defer cancel()
	if err := k.finishPending(ctx); err != nil {
		k.session.Log.Warn(fmt.Sprintf("The last batch may not be in %s, and will then be read again: %v", k.place, err))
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
	return s.confirm(ctx)
}

// finishPendingWhileIdle is for when no other window is on its way.
func (s *session) finishPendingWhileIdle(ctx context.Context) error {
	if !s.hasPending() {
		return nil
	}
	if err := s.finishPending(ctx); err != nil {
		return err
	}
	s.pulse.carry(time.Time{})
	return nil
}

// finishPendingIfSlow keeps a window from waiting for a next one that is stuck in the pipeline.
func (s *session) finishPendingIfSlow(ctx context.Context, next *Passage) error {
	if !s.hasPending() {
		return nil
	}
	select {
	case <-next.answered:
	case <-ctx.Done():
	case <-time.After(requestInterval):
		return s.finishPending(ctx)
	}
	return nil
}

// pendingSince is the commit time of a pending window's first change, or zero.
func (s *session) pendingSince() time.Time {
	if !s.hasPending() || !s.keepers[0].holdsBack() {
		return time.Time{} // An overlapped window is a snapshot's, which has no changes that wait.
	}
	return firstCommitTime(s.keepers[0].pending.parcels)
}
