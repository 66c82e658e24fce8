package delivery

import (
	"context"
	"maps"
	"slices"

	"github.com/varve-cdc/varve/internal/event"
)

// A target pays for each table in a window, however few rows that gets. So with a backlog over many tables, a full
// window is held back and stored with the next, in one commit. Each has gone through the pipeline by itself.

// Pairer is a Store that some windows cost much less in pairs.
type Pairer interface {
	// WouldPair reports whether the window is such a one.
	WouldPair(w *Window) bool
}

// isStreamed holds for a window that the source can give again, and that no store has to take back.
func isStreamed(end Checkpoint) bool { return !end.Interlude && end.Snapshot == nil }

func (s *session) mayHoldBack(d *draft, end Checkpoint) bool {
	return d.isFull && isStreamed(end) && s.mayLeavePending()
}

func (k *keeper) holdsBack() bool { return k.pending != nil && k.pending.outcome == nil }

// hasRowsAlone is false for a schema change, which takes locks, and may wait for a reader for long.
func hasRowsAlone(w Window) bool {
	return !slices.ContainsFunc(w.Events, func(e *event.Event) bool { return !e.Op.IsRow() })
}

// holdBack reports whether the window now waits for the next.
func (k *keeper) holdBack(w Window, parcels []Parcel) bool {
	pairer, pairs := k.store.(Pairer)
	isFree := k.pending == nil && !k.goesOneByOne() && isStreamed(k.held.Checkpoint)
	if !pairs || !isFree || !pairer.WouldPair(&w) || !hasRowsAlone(w) {
		return false
	}
	k.setPending(k.next(w, k.held.Aside), parcels, nil)
	return true
}

// writePair reports whether it has stored the window with one that was held back. If the two fail together, they are
// to be written one by one: that stores all that can be, and gives the error of the window that is at fault.
func (k *keeper) writePair(ctx context.Context, second Window) (isStored bool, err error) {
	if !k.holdsBack() || !isStreamed(second.End) || !hasRowsAlone(second) {
		return false, nil
	}
	first := k.pending.window
	both := Window{Events: slices.Concat(first.Events, second.Events), Notes: Notes{}, Follows: first.Follows, End: second.End}
	maps.Copy(both.Notes, first.Notes)
	maps.Copy(both.Notes, second.Notes)
	if failure := k.write(ctx, &both); failure != nil {
		k.goOneByOne(ctx, failure)
		// An attempt whose answer was lost may have stored them. The first alone would then look overtaken.
		found, err := k.load(ctx)
		if err != nil {
			k.pending.isGivenUp = true
			return false, err
		}
		k.needsLoad = false
		if found.Token != both.End.Token {
			return false, nil
		}
	}
	k.notePendingStored()
	return true, nil
}
