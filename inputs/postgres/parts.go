package postgres

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/varve-cdc/varve/internal/db/pgclient"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/source/life"
)

// shortWait is how long the stream stands still for a part that is being read.
const shortWait = 100 * time.Millisecond

// partSender sends the parts of snapshots between the stream's transactions. The
// next part is read while one is sent.
type partSender struct {
	*tracker
	decoder *decoder
	fetcher fetcher
	// fetching gives the part that is being read, if one is.
	fetching chan *part
	// fetchContext lasts until close, as the fetcher's connections do.
	fetchContext context.Context
	cancelFetch  context.CancelFunc
	// current has the rows that are read and not sent yet.
	current *part
	// wake asks the watcher for a heartbeat, without which a quiet stream would not notice a part.
	wake chan struct{}
}

// close ends any fetch, and gives its connections back.
func (ps *partSender) close() {
	if ps.fetching != nil {
		ps.cancelFetch()
		<-ps.fetching
		ps.fetching = nil
	}
	ps.current = nil
	ps.fetcher.close()
	if ps.cancelFetch != nil {
		ps.cancelFetch()
		ps.cancelFetch = nil
	}
}

// sendUntilSurvey streams and sends parts, until a survey is due or no table is left.
func (ps *partSender) sendUntilSurvey(ctx context.Context) error {
	for !ps.surveyDue.Load() && len(ps.readings) > 0 {
		if ps.current == nil {
			if err := ps.takePart(ctx); err != nil {
				return err
			}
		}
		// The stream must have passed every change that the part saw.
		if err := ps.decoder.catchUp(ctx); err != nil {
			return err
		}
		if err := ps.sendWindow(ctx); err != nil {
			return err
		}
	}
	if len(ps.readings) == 0 {
		ps.close()
	}
	return nil
}

// takePart sets current, unless something else is to be done first.
func (ps *partSender) takePart(ctx context.Context) error {
	if ps.fetching == nil {
		t := ps.nextTable()
		if t == nil {
			ps.surveyDue.Store(true)
			return ps.awaitResync(ctx)
		}
		if err := ps.interlude(ctx, ps.decoder.clock, func() { ps.reviewReading(t) }); err != nil || t.reading == nil {
			return err
		}
		r := t.reading
		ps.life.Measure(t, &r.Progress)
		ps.startFetch(ctx, &part{table: t, reading: r, relation: t.clone(), shape: ps.shapeOf(t), after: r.Passed, last: r.Last, order: r.Order, attempts: r.attempts})
	}
	p, err := ps.awaitFetch(ctx)
	if p == nil || !ps.stillFits(p) || !slices.Equal(p.after, p.reading.Passed) {
		return err
	}
	p.reading.attempts = p.attempts
	if p.err != nil {
		return ps.postpone(ctx, p)
	}
	p.reading.attempts.failures = 0
	ps.current = p
	if !p.isFinal && ps.nextTable() == p.table {
		next := *p
		next.after = p.shape.keyText(p.rows[len(p.rows)-1])
		next.rows = nil
		next.failures = 0
		ps.startFetch(ctx, &next)
	}
	return nil
}

// stillFits reports whether nothing has happened to a part's table that it would not show.
func (ps *partSender) stillFits(p *part) bool {
	return p.table.reading == p.reading && p.table.shape == p.shape && !p.table.Resync
}

// nextTable prefers one that can be read now. Of those, a table with many touched keys
// goes first, since reading it frees them, and then the latest, which someone may be waiting for.
func (ps *partSender) nextTable() *table {
	now := time.Now()
	wait := func(t *table) time.Duration { return max(0, t.reading.attempts.notBefore.Sub(now)) }
	pressure := func(t *table) int { return t.reading.Touched.Size() * 10 / ps.maxKeys }
	var next *table
	for _, t := range ps.readings {
		if t.Resync {
			continue
		}
		if next == nil || cmp.Or(cmp.Compare(wait(t), wait(next)), pressure(next)-pressure(t),
			cmp.Compare(next.reading.Began, t.reading.Began), cmp.Compare(t.OID, next.OID)) < 0 {
			next = t
		}
	}
	return next
}

// awaitResync is for readings that are all about to start again.
func (ps *partSender) awaitResync(ctx context.Context) error {
	return ps.interlude(ctx, ps.decoder.clock, func() {
		for _, t := range ps.readings {
			ps.dropReading(t)
		}
	})
}

func (ps *partSender) startFetch(ctx context.Context, p *part) {
	if ps.cancelFetch == nil {
		ps.fetchContext, ps.cancelFetch = context.WithCancel(ctx)
	}
	ps.decoder.partIsRead.Store(false)
	done := make(chan *part, 1)
	ps.fetching = done
	go func() {
		p.err = ps.fetcher.fetch(ps.fetchContext, p)
		ps.decoder.partIsRead.Store(true)
		if ps.decoder.awaitsPart.Load() {
			select {
			case ps.wake <- struct{}{}:
			default:
			}
		}
		done <- p
	}()
}

// awaitFetch streams while it waits. It returns no part if a survey is due first.
func (ps *partSender) awaitFetch(ctx context.Context) (*part, error) {
	select {
	case p := <-ps.fetching:
		ps.fetching = nil
		return p, nil
	case <-time.After(shortWait):
	}
	ps.decoder.awaitsPart.Store(true)
	err := ps.decoder.streamUntil(ctx, 0)
	ps.decoder.awaitsPart.Store(false)
	if err != nil || !ps.decoder.partIsRead.Load() {
		return nil, err
	}
	p := <-ps.fetching
	ps.fetching = nil
	return p, nil
}

// postpone has a part that failed read again, after a pause that grows, or ends the session.
func (ps *partSender) postpone(ctx context.Context, p *part) error {
	const firstPause, longestPause, worthSaying = 5 * time.Millisecond, time.Second, 9
	t, cause := p.table, p.err
	if pgclient.HasCode(cause, codeNameIsTaken) {
		cause = errAltered // Its schema was renamed after the lock.
	}
	switch {
	case errors.Is(cause, errOtherOrder) || p.after != nil && pgclient.HasCode(cause, codesOfLostOrder...):
		return ps.interlude(ctx, ps.decoder.clock, func() { ps.readAgain(t, errOtherOrder.Error()) })
	case pgclient.HasCode(cause, codeNoRight):
		return lacksRights(t.TableName, cause)
	case pgclient.HasCode(cause, codeLockTimeout):
		cause = errLocked
	case errors.Is(cause, errAltered) || pgclient.HasCode(cause, "42P01", "3F000"):
		// Mostly the stream is about to say how. Without the event triggers, only a survey does.
		cause = errAltered
		if p.failures > 1 {
			ps.surveyDue.Store(true)
		}
	case !errors.Is(cause, errWriters) && !errors.Is(cause, errGaveWay) && !errors.Is(cause, errPartTooLarge):
		return cause
	}
	a := &t.reading.attempts
	a.notBefore = time.Now().Add(min(longestPause, firstPause<<min(a.failures, worthSaying)))
	a.failures++
	if a.failures == worthSaying {
		ps.log.Infof("The snapshot of %s waits: %v. Changes are read meanwhile", t.TableName, cause)
	}
	return nil
}

// sendWindow sends as much of the current part as a window takes.
func (ps *partSender) sendWindow(ctx context.Context) (err error) {
	p := ps.current
	ps.current = nil
	if p == nil || !ps.stillFits(p) {
		return nil
	}
	t, r := p.table, p.reading
	if r.Passed == nil {
		r.Order = p.order
		r.Last = p.last
		r.Progress.Estimate = p.estimate
	}
	commitTime := ps.life.TimeOfPart(t, event.FormatTime(ps.decoder.clock))
	ps.tx = current{source: event.Transaction{CommitTime: commitTime}}
	if len(p.rows) > 0 {
		p.rows, err = ps.life.SendPart(ctx, t, life.Part{
			Rows:     p.rows,
			Progress: &r.Progress,
			Takes:    func(row event.Image) bool { return ps.takes(t, row) },
			Pass:     func(row event.Image) { ps.pass(t, row) },
		})
	}
	switch {
	case err != nil:
		return err
	case len(p.rows) > 0:
		ps.current = p
	case p.isFinal:
		return ps.finishIfKeyed(ctx, p)
	}
	return nil
}

// finishIfKeyed looks at the key once more. Without the event triggers, the stream
// may have brought a second row of a key since the last part was read.
func (ps *partSender) finishIfKeyed(ctx context.Context, p *part) error {
	order, err := ps.catalog.keyOrderOf(ctx, p.relation.OID, p.shape.Key)
	if err != nil {
		return err
	}
	if order == nil {
		p.err = errAltered
		return ps.postpone(ctx, p)
	}
	return ps.life.Interlude(ctx, func() { ps.finish(p.table) })
}

func (ps *partSender) takes(t *table, row event.Image) bool {
	ps.measure(t, row)
	return t.reading.Takes(row, t.shape.Key)
}

func (ps *partSender) pass(t *table, row event.Image) {
	r := t.reading
	r.Passed = t.shape.keyText(row)
	r.passed = nil
	r.Touched.Compact(ps.pagesOf(t))
	ps.keepReading(t)
	ps.saveTables()
}

func (ps *partSender) finish(t *table) {
	r := t.reading
	// Outputs that the snapshot was not for may hold rows that it did not find.
	if r.Passed == nil && r.Touched.Size() == 0 && !t.IsPrivate() {
		t.markEmpty()
	}
	ps.dropReading(t)
	ps.life.FinishParts(t, &r.Progress)
	ps.saveTables()
}
