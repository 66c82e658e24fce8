package changelog

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/varve-cdc/varve/internal/fault"

	"github.com/varve-cdc/varve/internal/db/sqldb"
	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/logformat"
	"github.com/varve-cdc/varve/internal/sink/target"
	"github.com/varve-cdc/varve/internal/sink/views"
)

// Options are the output's choices.
type Options struct {
	// Roles are the columns that logs get beside the source's.
	Roles []string
	// RunID is empty for the replication's name.
	RunID   string
	Cleanup bool
	Views   bool
	// SkipsCommits leaves the table of commit times empty.
	SkipsCommits bool
	// Seals means that each new row and schema change is hashed.
	Seals bool
	// Changed, if set, is called for each history whose record is about to be stored.
	Changed func(context.Context, *target.Session, *logformat.History) error
}

// Writer implements target.Writer for a change log.
type Writer struct {
	options Options
	session *target.Session
	// reserved holds the names that no source column gets.
	reserved []string
	counters logformat.Counters
	all      map[int]*history
	byName   map[event.TableName]*history
	// crowded holds the logs that a row did not fit into, by their marks, and
	// failed is the log that could not be written last.
	crowded map[string]bool
	failed  *logformat.Log
	// hasHashes means that the log has been sealed, now or earlier. sealedTypes
	// holds the columns that a cast has proved to change, by their logs' marks and their places.
	hasHashes   bool
	sealedTypes map[string]bool
	// missing holds the logs that someone else has dropped.
	missing map[*logformat.Log]bool
	// outdated holds the histories whose functions an earlier release made.
	outdated []*history
	views    *views.Keeper
	// commitTable is the table of commit times, as the dialect has it.
	commitTable sqldb.Table
	window
}

// window is what a transaction has yet to write.
type window struct {
	waiting  []*history
	changed  map[int]*history
	versions []addedVersion
	// started holds the histories that are new, and detached those whose views have let go of their logs.
	started, detached map[int]bool
	// marked holds the histories that have got snapshot rows.
	marked  []*history
	run     *run
	ddlRows [][]event.Value
	// commits holds each new transaction.
	commits []event.Transaction
	rows    []event.LogRow
}

// Open implements target.Writer.
func (w *Writer) Open(ctx context.Context, s *target.Session, counters string) error {
	w.session = s
	w.reserved = slices.Concat(logformat.Roles, w.options.Roles)
	w.counters = logformat.Counters{Sequences: map[int]int64{}}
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
	w.views.Review(histories)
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
			if !present(log.Name) {
				w.missing[log] = true
			}
		}
	}
	if err := w.openSeals(ctx); err != nil {
		return err
	}
	return w.openMetadata(ctx)
}

// Apply implements target.Writer.
func (w *Writer) Apply(ctx context.Context, win *delivery.Window) (string, error) {
	defer func() { w.window = window{} }()
	if err := w.startWindow(ctx, win); err != nil {
		return "", err
	}
	mapsCommits := logformat.HasCommitRecords(w.options.Roles) && !win.End.LocalIDs && !w.options.SkipsCommits
	var last *history
	for _, e := range win.Events {
		if !e.Op.IsRow() {
			if err := w.session.AwaitEarlier(ctx); err != nil {
				return "", err
			}
			w.followAwaited(e)
		}
		var err error
		last, err = w.applyEvent(ctx, e, last)
		if err != nil {
			return "", err
		}
		if e.Origin != nil {
			w.noteAwaited(e)
		}
		if mapsCommits && !e.Withheld && e.Op != event.Define && e.TransactionID > w.counters.Mapped {
			w.counters.Mapped = e.TransactionID
			w.commits = append(w.commits, e.Transaction)
		}
	}
	err := w.finishWindow(ctx)
	return event.Marshal(w.counters), err
}

// AppendsBlindly implements target.AppendingWriter. Hashes go on from those that are stored.
func (w *Writer) AppendsBlindly() bool { return !w.options.Seals && !w.hasHashes }

func (w *Writer) startWindow(ctx context.Context, win *delivery.Window) error {
	w.window = window{changed: map[int]*history{}, started: map[int]bool{}, detached: map[int]bool{}}
	for _, h := range w.outdated {
		w.changed[h.ID] = h
	}
	w.outdated = nil
	if win.Abandon {
		if err := w.abandon(ctx); err != nil {
			return err
		}
	}
	for _, request := range win.Served {
		w.forgetMissing(request)
	}
	w.prepareToAbandon(win.End)
	return nil
}

// applyEvent returns the history that a row went into. Passing that back as last spares the next row its look-up.
func (w *Writer) applyEvent(ctx context.Context, e *event.Event, last *history) (*history, error) {
	switch {
	case e.Op == event.DDL:
		return nil, w.applyDDL(ctx, e)
	case e.Op == event.Define:
		return nil, w.applyTableEvent(ctx, e)
	case last != nil && last.TableName == e.TableName:
		return last, w.addRows(ctx, last, e)
	}
	h, err := w.historyForRow(ctx, e)
	if err != nil {
		return nil, err
	}
	return h, w.addRows(ctx, h, e)
}

func (w *Writer) applyTableEvent(ctx context.Context, e *event.Event) error {
	// The end of a snapshot brings no new definition.
	if !e.Withheld && e.Phase != event.Ends {
		if err := w.define(ctx, e); err != nil {
			return err
		}
	}
	if h := w.byName[e.TableName]; h != nil {
		w.notePhase(h, e)
	}
	return nil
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
	isPlain := len(w.changed) == 0 && w.run == nil && !w.options.Seals
	if err := w.flushAll(ctx, w.waiting, commits, isPlain); err != nil {
		return err
	}
	if err := w.session.AwaitEarlier(ctx); err != nil {
		return err
	}
	if err := w.storeVersions(ctx); err != nil {
		return err
	}
	if err := w.storeRuns(ctx); err != nil {
		return err
	}
	records := map[string]string{}
	// Those that give up a name come before those that take it.
	changed := slices.SortedFunc(maps.Values(w.changed), func(a, b *history) int { return cmp.Or(len(b.Functions)-len(a.Functions), a.ID-b.ID) })
	if err := w.updateViews(ctx, changed); err != nil {
		return err
	}
	for _, h := range changed {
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

func layoutOf(e *event.Event) event.Layout { return cmp.Or(e.Layout, event.Rows) }

func (w *Writer) wrongLayout(h *history, layout event.Layout) error {
	return fault.FormatChanged.Of(fmt.Errorf("the log of %s has the layout %s, and the pipeline now gives the layout %s. "+
		"Change cdc_expand back, or start a replication with another name and schema", h.TableName, h.Layout, layout))
}
