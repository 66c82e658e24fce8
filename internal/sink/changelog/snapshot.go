package changelog

import (
	"context"
	"maps"
	"slices"

	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/logformat"
	"github.com/varve-cdc/varve/internal/sink/target"
)

// notePhase records that the log has only some of a table's rows from here on, or all again.
func (w *Writer) notePhase(h *history, e *event.Event) {
	begins := e.IsPartial() && !h.Partial
	ends := e.Phase == event.Ends && h.Partial && len(h.Awaits) == 0
	if h.Live() != nil && (begins || ends) {
		h.Partial = begins
		w.addVersion(h, e, false)
	}
}

func (w *Writer) noteAwaited(e *event.Event) {
	if h := w.byName[e.NameAfter()]; h != nil && h.Awaits.Note(e) {
		w.changed[h.ID] = h
		w.notePhase(h, e)
	}
}

// followAwaited ends the snapshot of each table that a mapping has sent the rows of the event's table to.
func (w *Writer) followAwaited(e *event.Event) {
	if !logformat.ConcernsAwaited(e) {
		return
	}
	for _, h := range w.all {
		if h.Awaits.Follow(e) {
			w.changed[h.ID] = h
			w.notePhase(h, e)
		}
	}
}

// noteSnapshotRow marks the history's last row as a snapshot's.
func (w *Writer) noteSnapshotRow(h *history) {
	if !slices.Contains(w.marked, h) {
		w.marked = append(w.marked, h)
		// Only an unbroken run goes on in its record, so that no large one is written twice.
		if len(h.runs) != 1 || h.runs[0][1] != h.last-1 {
			h.runs = nil
		}
	}
	h.runs = h.runs.With(h.last)
}

func (w *Writer) storeRuns(ctx context.Context) error {
	records := map[string]string{}
	for _, h := range w.marked {
		records[h.runs.RecordName(h.History)] = event.Marshal(h.runs)
	}
	return w.session.Put(ctx, target.KindRuns, records)
}

// unmarkAfter forgets the snapshot rows after a SEQUENCE.
func (w *Writer) unmarkAfter(ctx context.Context, h *history, last int64) error {
	h.runs = nil
	stored, err := w.session.Runs(ctx, h.History)
	if err != nil {
		return err
	}
	records := map[string]string{}
	for _, runs := range stored {
		switch kept := runs.Through(last); {
		case kept == nil:
			records[runs.RecordName(h.History)] = ""
		case !slices.Equal(kept, *runs):
			records[runs.RecordName(h.History)] = event.Marshal(kept)
		}
	}
	return w.session.Put(ctx, target.KindRuns, records)
}

// prepareToAbandon keeps the counters from before the rows that may be taken back.
func (w *Writer) prepareToAbandon(end delivery.Checkpoint) {
	c := &w.counters
	if end.Snapshot == nil || c.IsPart {
		c.Unfinished = nil
	}
	c.IsPart = end.Revocable != ""
	if c.Unfinished == nil && (end.Snapshot != nil || c.IsPart) {
		c.Unfinished = &logformat.Counters{Sequences: map[int]int64{}, Mapped: c.Mapped}
	}
}

// abandon deletes the rows of an unfinished snapshot, and gives their numbers back.
func (w *Writer) abandon(ctx context.Context) error {
	before := w.counters.Unfinished
	conn := w.session.Conn
	if before == nil {
		return nil
	}
	for _, id := range slices.Sorted(maps.Keys(before.Sequences)) {
		h, last := w.all[id], before.Sequences[id]
		if log := h.Live(); log != nil && !w.missing[log] {
			if err := conn.DeleteAbove(ctx, log.Name, log.Role(logformat.Sequence).Name, last); err != nil {
				return err
			}
		}
		if err := w.unmarkAfter(ctx, h, last); err != nil {
			return err
		}
		if err := w.unhashAfter(ctx, h, last); err != nil {
			return err
		}
		h.last = last
		w.counters.Sequences[id] = last
	}
	w.counters.Unfinished = nil
	if w.counters.Mapped == before.Mapped {
		return nil
	}
	w.counters.Mapped = before.Mapped
	return w.unmapAfter(ctx, before.Mapped)
}
