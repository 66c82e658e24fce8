package lakelog

import (
	"context"
	"errors"

	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/fault"
	"github.com/varve-cdc/varve/internal/logformat"
	"github.com/varve-cdc/varve/internal/sink/changelog"
)

// store implements delivery.Store and delivery.Deferrer, for one part of a replication.
type store struct {
	target      *Target
	replication delivery.Replication
	buffer      *buffer
	// writer is the SQL log's own store, on the buffer.
	writer delivery.Store
}

var errNotLoaded = fault.Transient(errors.New("the connection was lost"))

// Load keeps what is buffered, unless that can no longer be committed.
func (s *store) Load(ctx context.Context) (stored delivery.Stored, err error) {
	if s.buffer != nil && fault.IsTransient(s.buffer.failed()) {
		s.release()
	}
	if s.buffer == nil {
		s.buffer, err = s.target.acquire(ctx, s.replication.Name)
		if err != nil {
			return stored, err
		}
		options := changelog.Options{Roles: s.target.Roles, SkipsCommits: true}
		if s.target.Address.IsREST() {
			options.RunID = logformat.PlainName(s.replication.Name) // It names the DDL table.
		}
		log := changelog.Target{Database: s.buffer.database, Options: options, Log: s.target.Log}
		s.writer = log.Store(s.replication)
	}
	err = s.buffer.use(func() (err error) {
		stored, err = s.writer.Load(ctx)
		return err
	})
	return stored, err
}

func (s *store) Commit(ctx context.Context, w *delivery.Window) error {
	if s.buffer == nil {
		return errNotLoaded
	}
	if err := s.buffer.awaitRoom(ctx); err != nil {
		return err
	}
	return s.buffer.change(func() error {
		if err := s.writer.Commit(ctx, w); err != nil {
			return err
		}
		for _, r := range w.Served {
			s.buffer.served[requestProperty(s.replication.Part, r.ID)] = true
		}
		return nil
	})
}

func (s *store) Settle(ctx context.Context) error {
	if s.buffer == nil {
		return errNotLoaded
	}
	return s.buffer.settle(ctx)
}

func (s *store) Settled() (settled delivery.Checkpoint, err error) {
	if s.buffer == nil {
		return settled, errNotLoaded
	}
	err = s.buffer.use(func() error {
		settled = s.buffer.settled[s.replication.Part]
		return nil
	})
	return settled, err
}

// Requests gives a writer what its buffer last saw, and its outage, so that no other output waits for the catalog.
func (s *store) Requests(ctx context.Context) (requests []delivery.Request, err error) {
	if s.buffer == nil {
		return readRequests(ctx, s.target.Address, s.replication)
	}
	err = s.buffer.use(func() error {
		requests = requestsOf(s.replication.Part, s.buffer.requests, s.buffer.served)
		return s.buffer.outage
	})
	return requests, err
}

func (s *store) Peek(ctx context.Context) (stored delivery.Stored, err error) {
	err = Read(ctx, s.target.Address, s.replication.Name, func(v *View) (err error) {
		log := changelog.Target{Database: v.Database}
		stored, err = log.Store(s.replication).Peek(ctx)
		return err
	})
	if errors.Is(err, ErrNothingStored) {
		return delivery.Stored{}, nil
	}
	return stored, err
}

func (s *store) Request(ctx context.Context, r delivery.Request) error {
	return fault.Persist(ctx, func() error { return fileRequest(ctx, s.target.Address, s.replication, r) })
}

func (s *store) release() {
	s.target.release(s.buffer)
	s.buffer = nil
}

func (s *store) Close(context.Context, bool) error {
	if s.buffer != nil {
		s.release()
	}
	return nil
}
