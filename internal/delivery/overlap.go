package delivery

import "context"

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

// mayOverlap leaves streamed changes out: their pace is the source's, and over many tables a second connection slows them.
func (s *session) mayOverlap(d *draft, end Checkpoint) bool {
	isOfSnapshot := d.isFull && (d.partOf != "" || end.Snapshot != nil)
	return isOfSnapshot && s.mayLeavePending()
}

// overlap reports whether the window's commit is on its way. If not, it is yet to be made.
func (k *keeper) overlap(ctx context.Context, w Window, parcels []Parcel) bool {
	w = k.next(w, k.held.Aside)
	overlapper, canOverlap := k.store.(Overlapper)
	if !canOverlap || k.needsLoad || k.holdsBack() || k.goesOneByOne() || !overlapper.CanOverlap(&w) {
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
		k.goOneByOne(ctx, err)
		return false
	}
	k.notePendingStored() // Overlap has waited for it.
	k.setPending(w, parcels, outcome)
	k.session.noteAnswer(k.place)
	return true
}
