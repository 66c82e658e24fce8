package lakelog

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/varve-cdc/varve/internal/db/lake"
	"github.com/varve-cdc/varve/internal/fault"
	"github.com/varve-cdc/varve/internal/sink/target"
)

// commit is a draft's changes on their way into the lake.
type commit struct {
	// state gets a step for each of the touched tables, once that is staged.
	state
	follows   string
	touched   []drafted
	spool     *spool
	served    []string
	positions []target.Position
	changes   int64
}

// run commits at each interval, and when it is urged to.
func (b *buffer) run(ctx context.Context, interval time.Duration) {
	due := time.NewTicker(interval)
	defer due.Stop()
	look := time.NewTicker(lookInterval)
	defer look.Stop()
	for {
		var err error
		select {
		case <-due.C:
			err = b.commit(ctx)
		case <-b.urge:
			err = b.commit(ctx)
		case <-look.C:
			err = b.persist(ctx, func() error { return b.look(ctx) })
		case <-ctx.Done():
			return
		}
		if err != nil {
			b.tell(func() { b.failure = err })
			return
		}
	}
}

// persist waits outages out. A conflict, as with another engine's compaction, is none unless it goes on.
func (b *buffer) persist(ctx context.Context, work func() error) error {
	const quietConflicts = 5
	var backoff fault.Backoff
	for attempt := 1; ; attempt++ {
		err := work()
		if err == nil {
			b.tell(func() { b.outage = nil })
		}
		if !fault.IsTransient(err) || errors.As(err, &outdatedError{}) {
			return err
		}
		if !errors.Is(err, lake.ErrConflict) || attempt > quietConflicts {
			b.tell(func() { b.outage = err })
		}
		if err := backoff.Wait(ctx); err != nil {
			return err
		}
	}
}

func (b *buffer) look(ctx context.Context) error {
	t, err := b.lake.Load(ctx, b.stateName())
	if t != nil {
		b.tell(func() { b.requests = t.Properties() })
	}
	return err
}

func (b *buffer) commit(ctx context.Context) error {
	c, err := b.begin(ctx)
	if c == nil || err != nil {
		return err
	}
	defer c.spool.discard()
	for _, stage := range []func() error{
		func() error { return b.stage(ctx, c) },
		func() error { return b.decide(ctx, c.follows, &c.state, c.served) },
		func() error { return b.publish(ctx, &c.state, false) },
		func() error { return b.announce(ctx, b.stateUUID, c.Serial, c.positions) },
	} {
		err := b.persist(ctx, stage)
		if errors.Is(err, errOvertaken) {
			return b.overtaken(c)
		}
		if err != nil {
			return err
		}
	}
	b.last = state{Serial: c.Serial, Token: c.Token}
	b.tell(func() {
		b.settled = checkpointsOf(c.positions)
		b.settledAt = c.changes
		b.requests = maps.Clone(b.requests)
		for _, request := range c.served {
			delete(b.requests, request)
			delete(b.served, request)
		}
	})
	return nil
}

// begin cuts the draft. It returns nil if that has not changed.
func (b *buffer) begin(ctx context.Context) (c *commit, err error) {
	b.tell(func() {
		if b.changes == b.settledAt {
			return
		}
		c = &commit{follows: b.last.Token, spool: b.spool, served: slices.Collect(maps.Keys(b.served)), changes: b.changes}
		c.state = state{Replication: b.replication, Serial: b.last.Serial + 1, Token: rand.Text(), LastID: b.lastID}
		c.Tables, c.touched = b.cut()
		c.Steps = make([]*step, len(c.touched))
		b.spool = &spool{}
		c.Records, err = target.Export(ctx, b.records)
		if err == nil {
			c.positions, err = target.Positions(ctx, b.records)
		}
	})
	return c, err
}

// overtaken is no failure for parts, which pass from one process to another.
func (b *buffer) overtaken(c *commit) error {
	if slices.ContainsFunc(c.positions, func(p target.Position) bool { return p.Part != "" }) {
		return outdated(errors.New("another member of the group has committed first. Run one process for an Iceberg log"))
	}
	return fault.SecondWriter.Of(fmt.Errorf("another process is writing the replication %q here, so this one stops. Run one process for each replication name", b.replication))
}
