package changelog

import (
	"context"
	"errors"
	"fmt"

	"github.com/varve-cdc/varve/internal/fault"

	"github.com/varve-cdc/varve/internal/db/sqldb"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/event/evolve"
	"github.com/varve-cdc/varve/internal/logformat"
	"github.com/varve-cdc/varve/internal/sink/target"
)

type pending struct {
	logformat.Entry
	places []int
}

func (w *Writer) historyForRow(ctx context.Context, e *event.Event) (*history, error) {
	h := w.byName[e.TableName]
	if h == nil || h.Live() == nil {
		h = w.start(e, e.Definition)
		if err := w.createLog(ctx, h, e); err != nil {
			return nil, err
		}
		w.addVersion(h, e, e.Snapshot)
	}
	log := h.Live()
	if w.missing[log] {
		return nil, w.session.Missing(log.Name, h.TableName)
	}
	w.notePhase(h, e)
	if h.last == 0 && h.HasSnapshot != e.Snapshot {
		h.HasSnapshot, w.changed[h.ID] = e.Snapshot, h
	}
	if w.crowded[log.Mark] {
		return h, w.continueInNewLog(ctx, h, e)
	}
	if h.withRoles == log {
		return h, nil
	}
	h.withRoles = log
	return h, w.addRoles(ctx, h, w.options.Roles...)
}

func (w *Writer) addRows(ctx context.Context, h *history, e *event.Event) error {
	if layout := layoutOf(e); layout != h.Layout && (e.Layout != "" || !e.Row.Present()) {
		return w.wrongLayout(h, layout)
	}
	w.rows = e.AppendLogRows(w.rows[:0])
	for _, row := range w.rows {
		places := h.Live().Fits(e.Definition, row.Image)
		if places == nil || h.Key == nil && e.Key != nil {
			var err error
			places, err = w.admit(ctx, h, e, row.Image)
			if err != nil {
				return fault.InRowsOf(e.TableName, err)
			}
		}
		if row.HasUnavailable() {
			if err := w.addRoles(ctx, h, logformat.Unavailable); err != nil {
				return err
			}
		}
		if row.Op == event.Upsert || row.Op == event.Update && h.Layout == event.Rows {
			w.noteInexact(h)
		}
		if len(h.pending) == 0 {
			w.waiting = append(w.waiting, h)
			h.pending = make([]pending, 0, h.usual)
		}
		h.last++
		if e.Snapshot {
			w.noteSnapshotRow(h)
		}
		h.pending = append(h.pending, pending{logformat.Entry{LogRow: row, Event: e, Sequence: h.last}, places})
	}
	return nil
}

// admit changes the log for a row that does not fit it as it is.
func (w *Writer) admit(ctx context.Context, h *history, e *event.Event, row event.Image) ([]int, error) {
	log := h.Live()
	known := log.FieldPlaces()
	lacking := 0
	for _, name := range row.Names {
		if _, exists := known[name]; !exists {
			lacking++
		}
	}
	if w.outgrows(log, lacking) {
		if err := w.continueInNewLog(ctx, h, e); err != nil {
			return nil, err
		}
	}
	newKey := h.Key == nil && e.Key != nil
	if newKey {
		h.Key, w.changed[h.ID] = e.Key, h
	}
	places, hasBackedUp, err := w.admitOrBackUp(ctx, h, e, row)
	if err != nil || lacking == 0 && !newKey && !hasBackedUp {
		return places, err
	}
	w.addVersion(h, e, false)
	return places, w.index(ctx, h)
}

// admitOrBackUp is Admit, but backs up each column that cannot be widened in place. It reports whether it has.
func (w *Writer) admitOrBackUp(ctx context.Context, h *history, e *event.Event, row event.Image) (places []int, hasBackedUp bool, err error) {
	for {
		places, err = w.edit(ctx, h).Admit(ctx, e, h.Layout, row)
		var kept target.KeptTypeError
		if !errors.As(err, &kept) {
			return places, hasBackedUp, err
		}
		column := kept.Column.Field
		if h.Layout == event.Columns {
			column = event.Bare(column)
		}
		if err := w.backUpKept(ctx, h, column, kept); err != nil {
			return nil, false, err
		}
		hasBackedUp = true
	}
}

func (w *Writer) backUpKept(ctx context.Context, h *history, column string, kept target.KeptTypeError) error {
	if kept.IsSealed {
		w.session.Log.Warnf("Another type would change how the sealed history of %s.%s is written, so the column is backed up", h.TableName, column)
	} else {
		w.session.Log.Warnf("A value of %s.%s does not fit %s, which the target cannot widen, so the column is backed up", h.TableName, column, kept.Column.Type)
	}
	return w.backUpColumn(ctx, h, column, evolve.ColumnAltered)
}

func (w *Writer) flush(ctx context.Context, h *history) error {
	return w.flushAll(ctx, []*history{h}, nil, false)
}

// flushAll writes the rows that wait for the histories' logs, and then more. isLast means that the window does nothing else to any log.
func (w *Writer) flushAll(ctx context.Context, histories []*history, more []sqldb.Insertion, isLast bool) error {
	var loads []sqldb.Insertion
	var logs []*logformat.Log
	var firsts []*event.Event
	// unhashed holds the first SEQUENCE of the rows that must be read back for their hashes.
	unhashed := map[*history]int64{}
	for _, h := range histories {
		if len(h.pending) == 0 {
			continue
		}
		logs = append(logs, h.Live())
		firsts = append(firsts, h.pending[0].Event)
		loads = append(loads, w.insertionOf(h))
		if w.options.Seals && w.readsBackAsWritten(h) {
			more = append(more, w.rowsOf(h).Alongside(h.History, w.insertionOf(h)))
		} else if w.options.Seals {
			unhashed[h] = h.pending[0].Sequence
		}
		w.countPending(h)
	}
	loads = append(loads, more...)
	if isLast && w.session.Postpone(loads) {
		return nil
	}
	failed, err := w.session.Conn.LoadAll(ctx, loads)
	if err != nil && failed < len(logs) {
		w.failed = logs[failed]
		err = fmt.Errorf("cannot write %s, from the %s on: %w", w.session.Database.Qualify(w.failed.Name), firsts[failed].Describe(), err)
		return fault.InRowsOf(firsts[failed].TableName, err)
	}
	for h, first := range unhashed {
		if err == nil {
			err = w.rowsOf(h).Hash(ctx, first, h.last)
		}
	}
	return err
}

// countPending takes the waiting rows as written.
func (w *Writer) countPending(h *history) {
	rows := h.pending
	if before := w.counters.Unfinished; before != nil {
		if _, known := before.Sequences[h.ID]; !known {
			before.Sequences[h.ID] = rows[0].Sequence - 1
		}
	}
	h.pending = nil
	h.usual = len(rows)
	w.counters.Sequences[h.ID] = h.last
}
