package postgres

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/fault"
	"github.com/varve-cdc/varve/internal/source/emit"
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
	// here saves what has changed, and marks a point at which a window may end.
	here func() delivery.Mark

	// unsaved holds the OIDs of the tables whose records have changed.
	unsaved map[oid]bool

	surveyDue atomic.Bool
	// surveyPostponed has the watcher call for a survey at its next look.
	surveyPostponed atomic.Bool
	// contended holds what a survey's steps have met, by their purposes.
	contended map[string]*contention
}

// Run implements delivery.Source.
func (s *source) Run(ctx context.Context, feed *delivery.Feed, from delivery.Resume) (err error) {
	r := &run{source: s, feed: feed, from: from, byLeaf: map[oid]*table{}, wire: map[oid]*wireTable{}, unsaved: map[oid]bool{}, contended: map[string]*contention{}}
	r.out = emit.New(feed, r, &r.Tally, from.OnDivergence, s.log)
	r.here = func() delivery.Mark {
		r.saveTables()
		return r.cursor
	}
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
	if err := r.stream.start(ctx, r.object, r.streamedPublications(), r.baseline.PoolSince); err != nil {
		return err
	}
	if r.from.Repeat {
		return r.explainStream(ctx, r.streamUntil(ctx, 0))
	}
	f, err := r.catalog.facts(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	awaitUpgrade := r.upgrade(ctx, f)
	defer awaitUpgrade()
	defer cancel()

	settled := false
	if first != nil {
		if settled, err = r.settle(ctx, first); err != nil {
			return err
		}
	}
	return r.explainStream(ctx, r.follow(ctx, settled))
}

// follow streams, and surveys whenever the catalog may have changed. settled
// means that a point has just left nothing to do.
func (r *run) follow(ctx context.Context, settled bool) error {
	for {
		r.surveyDue.Store(false)
		if err := r.catchUp(ctx); err != nil {
			return err
		}
		if r.settings.StopAtEnd && settled && !r.snapshotsDue() {
			return nil
		}
		found, err := r.survey(ctx)
		switch {
		case err != nil:
		case found.due:
			settled, err = r.settleAtNewPoint(ctx)
			settled = settled && !found.postponed
		case r.settings.StopAtEnd && !found.postponed:
			return nil
		default:
			r.surveyPostponed.Store(found.postponed)
			err = r.streamUntil(ctx, 0)
		}
		if err != nil {
			return err
		}
	}
}

// explainStream looks for a gap behind an error of the stream.
func (r *run) explainStream(ctx context.Context, err error) error {
	if err == nil || fault.IsTransient(err) || errors.Is(err, fault.ErrGap) || errors.Is(err, delivery.ErrRestart) || ctx.Err() != nil {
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
	return r.out.Interlude(ctx, func() {
		act()
		r.saveTables()
	})
}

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
