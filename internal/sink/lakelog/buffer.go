package lakelog

import (
	"context"
	"sync"
	"time"

	"github.com/varve-cdc/varve/internal/db/lake"
	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/sink/target"
)

const (
	// A spool that weighs fullSpool is committed before its time. At twice that, windows wait.
	fullSpool = 1 << 30
	// lookInterval is how often the catalog is asked for requests.
	lookInterval = 3 * time.Second
)

// buffer is a draft, with the goroutine that commits it.
type buffer struct {
	*draft
	// users belongs to the Target's lock.
	users int
	// urge asks for a commit now.
	urge    chan struct{}
	stop    context.CancelFunc
	running sync.WaitGroup
	// last is the last state that was committed, without its contents. It belongs to the goroutine.
	last state
	// stateUUID is that of the table which holds it.
	stateUUID string

	mu sync.Mutex
	// changes counts those to the draft. settledAt is how many are in commits that have ended.
	changes, settledAt int64
	// settled holds each part's last committed checkpoint.
	settled map[string]delivery.Checkpoint
	// requests is the state table's properties, and served holds those that a window has taken up.
	requests map[string]string
	served   map[string]bool
	// An outage passes. After a failure, nothing more is committed.
	outage, failure error
	// news is closed and replaced when one of those changes.
	news chan struct{}
}

func openBuffer(ctx context.Context, t *Target, replication string) (*buffer, error) {
	l, err := lake.Open(ctx, t.Address, true)
	if err != nil {
		return nil, err
	}
	b := &buffer{urge: make(chan struct{}, 1), served: map[string]bool{}, news: make(chan struct{})}
	if err := b.recover(ctx, home{l, replication}, dialect{hasPlainTables: l.IsREST(), fallsBackToText: t.FallsBackToText}); err != nil {
		if b.draft != nil {
			b.draft.close()
		}
		l.Close()
		return nil, err
	}
	ctx, b.stop = context.WithCancel(context.Background())
	b.running.Go(func() { b.run(ctx, t.Interval) })
	return b, nil
}

// recover finishes the last commit, and starts the draft from there.
func (b *buffer) recover(ctx context.Context, h home, d dialect) error {
	table, err := h.ensureState(ctx)
	if err != nil {
		return err
	}
	stored, err := h.readState(ctx, table)
	if err != nil {
		return err
	}
	if err := h.publish(ctx, stored, true); err != nil {
		return err
	}
	names, err := h.lake.Names(ctx)
	if err != nil {
		return err
	}
	b.draft, err = newDraft(ctx, h, stored, d, func(s shape) bool { return names[s.Name] })
	if err != nil {
		return err
	}
	b.others = map[string]string{}
	for name := range names {
		if b.named[canonical(name)] == nil {
			b.others[canonical(name)] = name
		}
	}
	positions, err := target.Positions(ctx, b.records)
	if err != nil {
		return err
	}
	b.last = state{Serial: stored.Serial, Token: stored.Token}
	b.stateUUID = table.UUID()
	b.requests = table.Properties()
	b.settled = checkpointsOf(positions)
	return h.announce(ctx, b.stateUUID, stored.Serial, positions)
}

func checkpointsOf(positions []target.Position) map[string]delivery.Checkpoint {
	checkpoints := map[string]delivery.Checkpoint{}
	for _, p := range positions {
		checkpoints[p.Part] = p.Checkpoint
	}
	return checkpoints
}

func (b *buffer) close() {
	b.stop()
	b.running.Wait()
	b.draft.close()
	b.lake.Close()
}

// use runs work with the lock, unless the buffer has failed.
func (b *buffer) use(work func() error) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.failure != nil {
		return b.failure
	}
	return work()
}

func (b *buffer) failed() error { return b.use(func() error { return nil }) }

// change is use for work that leaves something to commit.
func (b *buffer) change(work func() error) error {
	return b.use(func() error {
		if err := work(); err != nil {
			return err
		}
		b.changes++
		if b.spool.weight >= fullSpool {
			b.hurry()
		}
		return nil
	})
}

func (b *buffer) hurry() {
	select {
	case b.urge <- struct{}{}:
	default:
	}
}

// tell changes what those in await may be waiting for.
func (b *buffer) tell(change func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change()
	close(b.news)
	b.news = make(chan struct{})
}

// await has commits made until the condition holds. It returns an outage rather than wait through it, so that it is reported.
func (b *buffer) await(ctx context.Context, condition func() bool) error {
	for {
		var news chan struct{}
		err := b.use(func() error {
			if condition() {
				return nil
			}
			news = b.news
			b.hurry()
			return b.outage
		})
		if err != nil || news == nil {
			return err
		}
		select {
		case <-news:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (b *buffer) settle(ctx context.Context) error {
	var wanted int64
	return b.await(ctx, func() bool {
		if wanted == 0 {
			wanted = b.changes
		}
		return b.settledAt >= wanted
	})
}

func (b *buffer) awaitRoom(ctx context.Context) error {
	return b.await(ctx, func() bool { return b.spool.weight < 2*fullSpool })
}
