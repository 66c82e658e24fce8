// Package lakelog keeps a change log in Iceberg tables.
//
// The package changelog decides on rows, names and schema changes, as for any SQL target. It works on
// a buffer, which keeps its state in memory and its rows in a temporary file. From time to time
// the buffer is committed. Since a commit covers only one table, that goes in three stages:
//
//  1. The rows are written into Parquet files, which no table has yet (stage.go).
//  2. One commit to the replication's state table stores the position, with the steps that are left.
//     It fails if another writer came first, and it alone decides (state.go).
//  3. Each table takes its step, and notes the number of the commit with it (publish.go, move.go).
//     Whoever starts next repeats this stage, in which nothing can happen twice.
package lakelog

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/varve-cdc/varve/internal/db/lake"
	"github.com/varve-cdc/varve/internal/db/sqldb"
	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/sink/changelog"
	"github.com/varve-cdc/varve/internal/sink/target"
)

// Target implements delivery.Target.
type Target struct {
	Address  lake.Address
	Roles    []string
	Interval time.Duration
	// FallsBackToText means that a column goes on as text from the first value that its Iceberg type cannot hold.
	FallsBackToText bool
	Log             *service.Logger

	mu sync.Mutex
	// buffers holds one for each replication, which its parts share.
	buffers map[string]*buffer
}

// Place implements delivery.Target.
func (t *Target) Place() string { return "the Iceberg log in " + t.Address.Place() }

// Store implements delivery.Target.
func (t *Target) Store(r delivery.Replication) delivery.Store {
	return &store{target: t, replication: r}
}

// acquire gives the replication's buffer, which must be released.
func (t *Target) acquire(ctx context.Context, replication string) (*buffer, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	b := t.buffers[replication]
	if b == nil || b.failed() != nil {
		var err error
		b, err = openBuffer(ctx, t, replication)
		if err != nil {
			return nil, err
		}
		if t.buffers == nil {
			t.buffers = map[string]*buffer{}
		}
		t.buffers[replication] = b
	}
	b.users++
	return b, nil
}

// release discards a buffer with its last user, so that the next starts from what is committed.
func (t *Target) release(b *buffer) {
	t.mu.Lock()
	defer t.mu.Unlock()
	b.users--
	if b.users > 0 {
		return
	}
	if t.buffers[b.replication] == b {
		delete(t.buffers, b.replication)
	}
	b.close()
}

// Check implements delivery.Checker. It creates nothing, and so cannot try the right to.
func (t *Target) Check(ctx context.Context) []delivery.Finding {
	f := delivery.Finding{Requirement: "catalog answers", Found: t.Address.Place()}
	l, err := lake.Open(ctx, t.Address, false)
	if err == nil {
		defer l.Close()
		_, err = l.Names(ctx)
	}
	if err != nil && !errors.Is(err, lake.ErrNoCatalog) {
		f.Fix = err.Error()
	}
	return []delivery.Finding{f}
}

// Remove ends a replication's use of the target. Its history stays, so its position is only marked as ended.
func (t *Target) Remove(ctx context.Context, r delivery.Replication) error {
	stored, err := t.Store(r).Peek(ctx)
	if err != nil || stored.Serial == 0 {
		return err
	}
	b, err := t.acquire(ctx, r.Name)
	if err != nil {
		return err
	}
	defer t.release(b)
	err = b.change(func() error {
		keepAll := func(sqldb.Conn, target.Position, bool) error { return nil }
		return target.Retire(ctx, b.database, changelog.OwnerOf(r.Name, r.Part), keepAll)
	})
	if err != nil {
		return err
	}
	return b.settle(ctx)
}
