package changelog

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/varve-cdc/varve/internal/db/sqldb"
	"github.com/varve-cdc/varve/internal/db/sqlshape"
	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/event/evolve"
	"github.com/varve-cdc/varve/internal/logformat"
	"github.com/varve-cdc/varve/internal/sink/target"
)

// Options are the output's choices.
type Options struct {
	// Roles are the columns that logs get beside the source's.
	Roles []string
	// RunID is empty for the replication's name.
	RunID   string
	Cleanup bool
	// Changed, if set, is called for each history whose record is about to be stored.
	Changed func(context.Context, *target.Session, *logformat.History) error
}

// Writer implements target.Writer for a change log.
type Writer struct {
	options  Options
	session  *target.Session
	counters logformat.Counters
	all      map[int]*history
	byName   map[event.TableName]*history
	// crowded holds the logs that a row did not fit into, by their marks, and
	// failed is the log that could not be written last.
	crowded map[string]bool
	failed  *logformat.Log
	// missing holds the logs that someone else has dropped.
	missing map[*logformat.Log]bool
	// outdated holds the histories whose functions an earlier release made.
	outdated []*history
	window
}

// window is what a transaction has yet to write.
type window struct {
	waiting  []*history
	changed  map[int]*history
	versions []addedVersion
	run      *run
	ddlRows  [][]event.Value
	// commits holds each new transaction.
	commits []event.Transaction
	rows    []event.LogRow
}

type pending struct {
	logformat.Entry
	places []int
}

// Open implements target.Writer.
func (w *Writer) Open(ctx context.Context, s *target.Session, counters string) error {
	w.session, w.counters = s, logformat.Counters{Sequences: map[int]int64{}}
	if counters != "" {
		if err := json.Unmarshal([]byte(counters), &w.counters); err != nil {
			return target.Damaged(err)
		}
	}
	w.counters.RunID = cmp.Or(w.options.RunID, s.Name)
	histories, err := s.Histories(ctx)
	if err != nil {
		return err
	}
	if counters == "" && len(histories) > 0 {
		return s.Orphaned()
	}
	present, err := s.Present(ctx)
	if err != nil {
		return err
	}
	w.all = map[int]*history{}
	w.byName = map[event.TableName]*history{}
	w.missing = map[*logformat.Log]bool{}
	w.outdated = nil
	for _, record := range histories {
		h := &history{History: record, last: w.counters.Sequences[record.ID]}
		w.all[h.ID] = h
		if len(h.Functions) > 0 && h.FunctionRevision < FunctionRevision {
			w.outdated = append(w.outdated, h)
		}
		if !h.Superseded {
			w.byName[h.TableName] = h
		}
		for _, log := range h.Logs {
			w.missing[log] = !present(log.Name)
		}
	}
	return w.openMetadata(ctx)
}

// Apply implements target.Writer.
func (w *Writer) Apply(ctx context.Context, win *delivery.Window) (string, error) {
	w.window = window{changed: map[int]*history{}}
	defer func() { w.window = window{} }()
	for _, h := range w.outdated {
		w.changed[h.ID] = h
	}
	if w.outdated = nil; win.Abandon {
		if err := w.abandon(ctx); err != nil {
			return "", err
		}
	}
	for _, request := range win.Served {
		w.forgetMissing(request)
	}
	if win.End.Snapshot == nil {
		w.counters.Unfinished = nil
	} else if w.counters.Unfinished == nil {
		w.counters.Unfinished = &logformat.Counters{Sequences: map[int]int64{}, Mapped: w.counters.Mapped}
	}
	mapsCommits := logformat.HasCommitRecords(w.options.Roles) && !win.End.LocalIDs
	var h *history
	for _, e := range win.Events {
		var err error
		switch e.Op {
		case event.DDL:
			h, err = nil, w.applyDDL(ctx, e)
		case event.Define:
			h, err = nil, w.define(ctx, e)
		default:
			if h == nil || h.TableName != e.TableName {
				h, err = w.historyForRow(ctx, e)
			}
			if err == nil {
				err = w.addRows(ctx, h, e)
			}
		}
		if err != nil {
			return "", err
		}
		if mapsCommits && !e.Withheld && e.TransactionID > w.counters.Mapped {
			w.counters.Mapped, w.commits = e.TransactionID, append(w.commits, e.Transaction)
		}
	}
	err := w.finishWindow(ctx)
	return event.Marshal(w.counters), err
}

// forgetMissing lets the rows that come before a resync go into a new log, where
// someone has dropped the old one.
func (w *Writer) forgetMissing(resync delivery.Request) {
	for _, h := range w.all {
		if log := h.Live(); log != nil && w.missing[log] && resync.Covers(h.TableName) {
			log.Gone, w.changed[h.ID] = true, h
		}
	}
}

func (w *Writer) finishWindow(ctx context.Context) error {
	commits, err := w.mapCommits(ctx)
	if err != nil {
		return err
	}
	if err := w.flushAll(ctx, w.waiting, commits); err != nil {
		return err
	}
	if err := w.storeVersions(ctx); err != nil {
		return err
	}
	records := map[string]string{}
	// Those that give up a name come before those that take it.
	for _, h := range slices.SortedFunc(maps.Values(w.changed), func(a, b *history) int { return cmp.Or(len(b.Functions)-len(a.Functions), a.ID-b.ID) }) {
		if w.options.Changed != nil {
			if err := w.options.Changed(ctx, w.session, h.History); err != nil {
				return err
			}
		}
		records[h.RecordName()] = event.Marshal(h.History)
	}
	if err := w.session.Put(ctx, target.KindTable, records); err != nil {
		return err
	}
	return w.writeDDLRecords(ctx)
}

// abandon deletes the rows of an unfinished snapshot, and gives their numbers back.
func (w *Writer) abandon(ctx context.Context) error {
	before, conn := w.counters.Unfinished, w.session.Conn
	if before == nil {
		return nil
	}
	for _, id := range slices.Sorted(maps.Keys(before.Sequences)) {
		h, last := w.all[id], before.Sequences[id]
		if log := h.Live(); log != nil && !w.missing[log] {
			sql := "DELETE FROM " + conn.Name(log.Name) + " WHERE " + conn.Quote(log.Role(logformat.Sequence).Name) + " > " + conn.Param(1)
			if _, err := conn.Exec(ctx, sql, sqldb.Int(last)); err != nil {
				return err
			}
		}
		h.last, w.counters.Sequences[id] = last, last
	}
	w.counters.Unfinished = nil
	if w.counters.Mapped == before.Mapped {
		return nil
	}
	w.counters.Mapped = before.Mapped
	return w.unmapAfter(ctx, before.Mapped)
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
	if h.last == 0 && h.HasSnapshot != e.Snapshot {
		h.HasSnapshot, w.changed[h.ID] = e.Snapshot, h
	}
	if w.crowded[log.Mark] {
		return h, w.continueInNewLog(ctx, h, e)
	}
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
			if places, err = w.admit(ctx, h, e, row.Image); err != nil {
				return err
			}
		}
		if row.HasUnavailable() {
			if err := w.addRoles(ctx, h, logformat.Unavailable); err != nil {
				return err
			}
		}
		if len(h.pending) == 0 {
			w.waiting, h.pending = append(w.waiting, h), make([]pending, 0, h.usual)
		}
		h.last++
		h.pending = append(h.pending, pending{logformat.Entry{LogRow: row, Event: e, Sequence: h.last}, places})
	}
	return nil
}

// admit changes the log for a row that does not fit it as it is.
func (w *Writer) admit(ctx context.Context, h *history, e *event.Event, row event.Image) ([]int, error) {
	log := h.Live()
	lacking := len(slices.DeleteFunc(slices.Clone(row.Names), func(name string) bool { return log.Field(name) != nil }))
	if w.outgrows(log, lacking) {
		if err := w.continueInNewLog(ctx, h, e); err != nil {
			return nil, err
		}
	}
	newKey := h.Key == nil && e.Key != nil
	if newKey {
		h.Key, w.changed[h.ID] = e.Key, h
	}
	places, err := w.edit(ctx, h).Admit(ctx, e, h.Layout, row)
	if err != nil || lacking == 0 && !newKey {
		return places, err
	}
	w.addVersion(h, e, false)
	return places, w.index(ctx, h)
}

func (w *Writer) flush(ctx context.Context, h *history) error {
	return w.flushAll(ctx, []*history{h}, nil)
}

// flushAll writes the rows that wait for the histories' logs, and then more.
func (w *Writer) flushAll(ctx context.Context, histories []*history, more []sqldb.Insertion) error {
	var loads []sqldb.Insertion
	var logs []*logformat.Log
	var firsts []*event.Event
	for _, h := range histories {
		if len(h.pending) > 0 {
			logs, firsts = append(logs, h.Live()), append(firsts, h.pending[0].Event)
			loads = append(loads, w.takePending(h))
		}
	}
	failed, err := w.session.Conn.LoadAll(ctx, append(loads, more...))
	if err != nil && failed < len(logs) {
		w.failed = logs[failed]
		return fmt.Errorf("cannot write %s, from the %s on: %w", w.session.Database.Qualify(w.failed.Name), firsts[failed].Describe(), err)
	}
	return err
}

func (w *Writer) takePending(h *history) sqldb.Insertion {
	rows := h.pending
	if before := w.counters.Unfinished; before != nil {
		if _, known := before.Sequences[h.ID]; !known {
			before.Sequences[h.ID] = rows[0].Sequence - 1
		}
	}
	h.pending, h.usual, w.counters.Sequences[h.ID] = nil, len(rows), h.last
	log := h.Live()
	type stamp struct {
		slot int
		role string
	}
	var columns []sqlshape.Column
	var stamps []stamp
	slots := make([]int, len(log.Columns))
	for i, c := range log.Columns {
		isStamp := c.Role == logformat.Unavailable || c.Role != "" && slices.Contains(w.options.Roles, c.Role)
		if isStamp {
			stamps = append(stamps, stamp{len(columns), c.Role})
		}
		if isStamp || c.Field != "" {
			slots[i], columns = len(columns), append(columns, c.Column)
		}
	}
	var stamper logformat.Stamps
	return sqldb.Insertion{Table: log.Name, Columns: columns, Rows: sqldb.Rows{Count: len(rows), Fill: func(i int, values []event.Value) {
		row := &rows[i]
		for j, place := range row.places {
			values[slots[place]] = row.Values[j]
		}
		for _, s := range stamps {
			values[s.slot] = stamper.Value(s.role, &row.Entry)
		}
	}}}
}

// Adapt implements target.Writer. A new log has no backup columns, so a row
// that was too big for the old one may fit.
func (w *Writer) Adapt(err error) bool {
	log := w.failed
	if !errors.Is(err, sqldb.ErrTooWide) || log == nil || w.crowded[log.Mark] || !hasBackups(log) {
		return false
	}
	w.crowded[log.Mark] = true
	return true
}

func hasBackups(log *logformat.Log) bool {
	return slices.ContainsFunc(log.Columns, func(c *logformat.Column) bool { return c.Field == "" && c.Role == "" })
}

// outgrows reports whether more columns would only fit into a new log. One
// place is kept for the column of unavailable values.
func (w *Writer) outgrows(log *logformat.Log, more int) bool {
	return more > 0 && len(log.Columns)+more >= w.session.Conn.Limits().Columns && hasBackups(log)
}

func (w *Writer) continueInNewLog(ctx context.Context, h *history, e *event.Event) error {
	log := h.Live()
	if err := w.backUpLog(ctx, h, evolve.Full); err != nil {
		return err
	}
	w.session.Log.Warnf("The log of %s has reached the target's limit on columns or row size. It continues in a new table, after %s", h.TableName, w.session.Database.Qualify(log.Name))
	err := w.createLog(ctx, h, e)
	if e.Op != event.DDL {
		w.addVersion(h, e, false)
	}
	return err
}

func layoutOf(e *event.Event) event.Layout { return cmp.Or(e.Layout, event.Rows) }

func (w *Writer) wrongLayout(h *history, layout event.Layout) error {
	return fmt.Errorf("the log of %s has the layout %s, and the pipeline now gives the layout %s. Change cdc_expand back, or start a replication with another name and schema", h.TableName, h.Layout, layout)
}
