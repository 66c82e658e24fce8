package delivery_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/fault"
)

// store is a target in memory, which checks itself after each commit.
type store struct {
	*world
	number int
	held   delivery.Stored
	rows   []string
	// kept is how many of the rows stay if the last window is abandoned.
	kept int
}

var errOutage = fault.Transient(errors.New("the store's connection broke"))

func (s *store) Commit(ctx context.Context, w *delivery.Window) error {
	s.dawdle()
	if s.sometimes(s.Crashes, 12) {
		s.crash()
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if s.sometimes(s.StoresFail, 6) {
		return errOutage
	}
	if w.Follows != s.held.Token {
		return delivery.ErrOvertaken
	}
	s.apply(w)
	s.check()
	if s.sometimes(s.StoresFail, 6) {
		return errOutage // It has committed, but the answer is lost.
	}
	return nil
}

func (s *store) apply(w *delivery.Window) {
	if w.Abandon && (s.held.Snapshot != nil || s.held.Revocable != "") {
		s.rows = s.rows[:s.kept]
	}
	if w.End.Revocable != "" {
		s.kept = len(s.rows)
	}
	for _, e := range w.Events {
		s.rows = append(s.rows, fmt.Sprint(e.Op, " ", numberOf(e)))
	}
	notes := delivery.Notes{}
	maps.Copy(notes, s.held.Notes)
	maps.Copy(notes, w.Notes)
	s.held = delivery.Stored{Checkpoint: w.End, Notes: notes}
}

func (s *store) check() {
	if s.held.Snapshot != nil {
		return // The rows of an unfinished snapshot promise nothing yet.
	}
	if want := s.rowsThrough(s.held.Position); !slices.Equal(s.rows, want) {
		s.violate("at %q, %s holds\n%q, and should hold\n%q", s.held.Position, s.Place(), s.rows, want)
	}
	if s.held.Notes["last"] != s.held.Position {
		s.violate("at %q, %s has the input's note of %q", s.held.Position, s.Place(), s.held.Notes["last"])
	}
}

// rowsThrough is the oracle.
func (s *store) rowsThrough(end string) (rows []string) {
	if end == "" {
		return nil
	}
	for number := -s.SnapshotRows; number < 0 || position(number) <= end; number++ {
		switch {
		case number == 0 || !s.takes(number) || number < 0 && partPosition(number) > end:
		case number < 0:
			rows = append(rows, fmt.Sprint(event.Insert, " ", number))
		case s.Expands:
			rows = append(rows, fmt.Sprint(event.UpdateBefore, " ", number), fmt.Sprint(event.UpdateAfter, " ", number))
		default:
			rows = append(rows, fmt.Sprint(event.Update, " ", number))
		}
	}
	return rows
}

// takes is the filter that stands before this store.
func (s *store) takes(number int) bool { return !s.Drops || number%(s.number+2) == 0 }

func (s *store) Load(ctx context.Context) (delivery.Stored, error) {
	if s.sometimes(s.StoresFail, 6) {
		return delivery.Stored{}, errOutage
	}
	return s.Peek(ctx)
}

func (s *store) Peek(context.Context) (delivery.Stored, error)      { return s.held, nil }
func (s *store) Place() string                                      { return fmt.Sprint("store ", s.number) }
func (*store) Requests(context.Context) ([]delivery.Request, error) { return nil, nil }
func (*store) Request(context.Context, delivery.Request) error      { return errors.ErrUnsupported }
func (*store) Close(context.Context, bool) error                    { return nil }

func (s *store) Store(delivery.Replication) delivery.Store {
	switch {
	case s.number < s.Deferring:
		return &deferrer{store: s.clone(), durable: s}
	case s.Overlaps:
		return overlapper{s}
	}
	return s
}

func (s *store) clone() *store {
	cloned := *s
	cloned.rows = slices.Clone(s.rows)
	return &cloned
}

// deferrer commits to a store of its own, which is lost with its session unless it was settled.
type deferrer struct {
	*store
	durable *store
}

func (d *deferrer) Commit(ctx context.Context, w *delivery.Window) error {
	err := d.store.Commit(ctx, w)
	if d.below(8) == 0 {
		d.persist()
	}
	return err
}

func (d *deferrer) Settle(ctx context.Context) error {
	if d.sometimes(d.Crashes, 12) {
		d.crash()
	}
	if d.process.Err() != nil {
		return d.process.Err()
	}
	if d.sometimes(d.StoresFail, 3) {
		return errOutage
	}
	d.persist()
	return ctx.Err()
}

func (d *deferrer) Settled() (delivery.Checkpoint, error) { return d.durable.held.Checkpoint, nil }

func (d *deferrer) persist() {
	d.durable.held = d.held
	d.durable.rows = slices.Clone(d.rows)
	d.durable.kept = d.kept
}

// overlapper commits as late as it may: when the outcome is asked for.
type overlapper struct{ *store }

func (overlapper) CanOverlap(*delivery.Window) bool { return true }

func (o overlapper) Overlap(ctx context.Context, w *delivery.Window, earlier delivery.Outcome) (delivery.Outcome, error) {
	if o.sometimes(o.StoresFail, 12) {
		return nil, errOutage
	}
	if earlier != nil {
		if err := earlier(ctx); err != nil {
			return nil, err
		}
	}
	// A kill loses the commit, however long the engine would wait for it at a stop.
	process := o.process
	outcome := sync.OnceValue(func() error { return o.Commit(process, w) })
	return func(context.Context) error { return outcome() }, nil
}

func (o overlapper) WouldPair(*delivery.Window) bool { return o.below(4) > 0 }
