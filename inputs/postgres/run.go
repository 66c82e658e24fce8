package postgres

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/emit"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/fault"
)

// run reads the source for one session. It alternates between streaming and
// surveying the catalog for tables that need a snapshot; snapshots are taken
// at their place in the stream, so that positions only rise.
type run struct {
	*source
	memory
	feed *delivery.Feed
	out  *emit.Emitter
	from delivery.Resume

	// byLeaf finds the followed table that a relation's rows belong to.
	byLeaf     map[oid]*table
	wire       map[oid]*wireTable
	fields     []wireField
	tx         current
	continuity continuity
	here       func() delivery.Mark

	surveyDue atomic.Bool
}

// Run implements delivery.Source.
func (s *source) Run(ctx context.Context, feed *delivery.Feed, from delivery.Resume) (err error) {
	r := &run{source: s, feed: feed, from: from, byLeaf: map[oid]*table{}, wire: map[oid]*wireTable{}}
	r.out = emit.New(feed, r, &r.Tally, from.OnDivergence, s.log)
	r.here = func() delivery.Mark { return r.cursor }
	if r.memory, err = recall(from.Stored); err != nil {
		return err
	}
	for _, t := range r.tables {
		r.index(t)
	}
	var watcher sync.WaitGroup
	defer watcher.Wait()
	watched, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watcher.Go(func() { cancel(r.watch(watched)) })

	err = r.replicate(watched)
	switch {
	case err != nil && watched.Err() != nil:
		if ctx.Err() == nil {
			// The server may be waiting for this to shut down, and a commit for the server.
			s.stream.close()
		}
		return context.Cause(watched)
	case errors.Is(err, fault.ErrGap) && r.baseline.Server != "" && (r.baseline.AcceptsGap || from.ResyncsAll()):
		return r.acceptGap(ctx, err)
	}
	return err
}

func (r *run) replicate(ctx context.Context) error {
	first, err := r.start(ctx)
	defer first.release()
	if err != nil {
		return err
	}
	if err := r.stream.start(ctx, r.object); err != nil {
		return err
	}
	if r.from.Repeat {
		return r.explainStream(ctx, r.streamUntil(ctx, 0))
	}
	settled := false
	if first != nil {
		if settled, err = r.settle(ctx, first); err != nil {
			return err
		}
	}
	for {
		r.surveyDue.Store(false)
		if err := r.catchUp(ctx); err != nil {
			return r.explainStream(ctx, err)
		}
		if r.settings.StopAtEnd && settled && !r.snapshotsDue() {
			return nil
		}
		due, err := r.survey(ctx)
		switch {
		case err != nil:
		case due:
			settled, err = r.settleAtNewPoint(ctx)
		case r.settings.StopAtEnd:
			return nil
		default:
			err = r.streamUntil(ctx, 0)
		}
		if err != nil {
			return r.explainStream(ctx, err)
		}
	}
}

// explainStream looks for a gap behind an error of the stream.
func (r *run) explainStream(ctx context.Context, err error) error {
	if err == nil || fault.IsTransient(err) || errors.Is(err, fault.ErrGap) || ctx.Err() != nil {
		return err
	}
	if f, factsErr := r.catalog.facts(ctx); factsErr == nil {
		if gap := r.checkIdentity(&r.memory, f); gap != nil {
			return gap
		}
	}
	return err
}

// heartbeat commits a published change, which flushes all earlier commits and
// wakes the stream, and returns a position after it.
func (c catalog) heartbeat(ctx context.Context) (lsn, error) {
	if err := c.Run(ctx, "UPDATE "+c.object+".replication SET heartbeat = now()"); err != nil {
		return 0, err
	}
	end, err := c.Value(ctx, "SELECT pg_current_wal_flush_lsn()")
	return parseLSN(end), err
}

// catchUp sends everything that is committed now.
func (r *run) catchUp(ctx context.Context) error {
	end, err := r.catalog.heartbeat(ctx)
	if err != nil {
		return err
	}
	if end < r.LSN {
		return restored(r.object)
	}
	if err := r.streamUntil(ctx, end); err != nil || !r.baseline.AcceptsGap {
		return err
	}
	return r.interlude(ctx, time.Now(), func() {
		r.baseline.AcceptsGap = false
		r.keepBaseline()
	})
}

// interlude stands in for a transaction that commits now.
func (r *run) interlude(ctx context.Context, now time.Time, act func()) error {
	r.tx = current{commit: event.FormatTime(now)}
	return r.out.Interlude(ctx, act)
}

func (r *run) shapeOf(t *table) *shape {
	if t.shape == nil {
		t.shape = t.define(r.version)
	}
	return t.shape
}

func (r *run) announce(t *table, snapshot bool) {
	t.announced = r.shapeOf(t).Table
	r.out.Announce(t.TableName, t.announced, snapshot)
}

func (r *run) sendRow(t *table, e *event.Event) {
	r.out.Row(t.TableName, t.announced, r.shapeOf(t).Table, e)
	t.announced = e.Definition
}

// keep stores a table's record with the current window.
func (r *run) keep(t *table) {
	t.shape, r.tables[t.OID] = nil, t
	r.index(t)
	r.out.Note(tableNote+formatOID(t.OID), event.Marshal(t))
}

func (r *run) keepBaseline() {
	r.out.Note(baselineNote, event.Marshal(r.baseline))
}

func (r *run) forget(t *table) {
	r.unindex(t)
	delete(r.tables, t.OID)
	r.out.Note(tableNote+formatOID(t.OID), "")
}

func (r *run) index(t *table) {
	if t.Status == following {
		r.Started, r.byLeaf[t.OID] = true, t
		for _, l := range t.Leaves {
			r.byLeaf[l.OID] = t
		}
	}
	r.feed.ShowDiverged(t.TableName, t.Diverged != "")
}

func (r *run) unindex(t *table) {
	delete(r.byLeaf, t.OID)
	for _, l := range t.Leaves {
		delete(r.byLeaf, l.OID)
	}
}

// tablesWhere lists tables in the order of their OIDs, as every replay must.
func (m *memory) tablesWhere(wanted func(*table) bool) (tables []*table) {
	for _, t := range m.tables {
		if wanted(t) {
			tables = append(tables, t)
		}
	}
	slices.SortFunc(tables, func(a, b *table) int { return int(int64(a.OID) - int64(b.OID)) })
	return tables
}

func isFollowing(t *table) bool { return t.Status == following }

func (r *run) snapshotsDue() bool {
	return len(r.tablesWhere(func(t *table) bool { return t.Status == waiting || t.Resync && t.published() })) > 0
}

func (r *run) mentionUnstreamed(t *table) {
	for _, c := range t.Columns {
		if !c.streams(r.version) && c.ExcludedBy == "" {
			r.out.Mention("The generated column " + c.Name + " of " + t.TableName.String() + " is left out: this server cannot stream it")
		}
	}
}
