package postgres

import (
	"context"
	"fmt"
	"hash/fnv"
	"sync/atomic"
	"time"

	"github.com/varve-cdc/varve/internal/db/pgclient"
	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/fault"
)

// source is one session with the server.
type source struct {
	*config
	catalog catalog
	stream  *stream
	version int
	// delivered mirrors the source's own record that a target has a history.
	delivered atomic.Bool

	// stored is the position that every output has, and storedMore signals that it has risen.
	stored     atomic.Uint64
	storedMore chan struct{}
	clearance  clearance
}

// Open implements delivery.Server.
func (c *config) Open(ctx context.Context) (_ delivery.Source, err error) {
	s := &source{config: c, storedMore: make(chan struct{}, 1)}
	s.catalog, err = c.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	s.version = s.catalog.Version()
	f, err := s.catalog.facts(ctx)
	if err != nil {
		return nil, err
	}
	if err := s.catalog.checkServer(f); err != nil {
		return nil, err
	}
	if err := s.catalog.repairAfterMajorUpgrade(ctx, f); err != nil {
		return nil, err
	}
	s.stream, err = connectStream(ctx, c.conn)
	if err != nil {
		return nil, explainReplicationRefusal(err, f.user)
	}
	return s, s.awaitTurn(ctx)
}

func explainReplicationRefusal(err error, user string) error {
	switch {
	case pgclient.HasCode(err, "42501"):
		return fault.Right.Of(fmt.Errorf("the role lacks the replication right: %w. Run ALTER ROLE %s REPLICATION; "+
			"or grant it your provider's replication role", err, pgclient.Ident(user)))
	case pgclient.HasCode(err, "53300"):
		return fmt.Errorf("%w. If this lasts, raise max_wal_senders", err)
	}
	return err
}

// lockSQL takes the replication's lock. It is held by the replication
// connection, which the server ends when a frozen process stops answering.
func (c *config) lockSQL() string {
	hash := fnv.New64a()
	hash.Write([]byte(c.object))
	return fmt.Sprintf("SELECT pg_try_advisory_lock(%d)", hash.Sum64()>>1)
}

func (s *source) awaitTurn(ctx context.Context) error {
	for attempt := 0; ; attempt++ {
		if got, err := s.stream.Value(ctx, s.lockSQL()); err != nil || got == "t" {
			return err
		}
		if attempt == 5 {
			s.log.Infof("Another process runs the replication %q. Waiting as its standby", s.settings.Name)
			delivery.StandBy(ctx)
		}
		if err := fault.Sleep(ctx, min(time.Second, time.Duration(attempt+1)*20*time.Millisecond)); err != nil {
			return err
		}
	}
}

// Welcomes implements delivery.Welcomer.
func (*source) Welcomes() {}

// Confirm implements delivery.Source.
func (s *source) Confirm(ctx context.Context, end delivery.Checkpoint) error {
	if !s.delivered.Load() && hasStartedAt(end) {
		conn, err := s.connect(ctx)
		if err != nil {
			return err
		}
		defer conn.Release()
		// If the table is gone, that is a gap for the run to report.
		if err := conn.Run(ctx, "UPDATE "+s.object+".replication SET delivered = true"); err != nil && !pgclient.HasCode(err, "42P01") {
			return err
		}
		s.delivered.Store(true)
	}
	s.noteStored(lsnAt(end))
	return nil
}

func (s *source) noteStored(position lsn) {
	s.stored.Store(uint64(position))
	select {
	case s.storedMore <- struct{}{}:
	default:
	}
}

// confirmStored lets the stream confirm as much of what is stored as is safe. It
// is called by the run's watcher, and after that has ended by Close.
func (s *source) confirmStored(ctx context.Context, conn catalog) error {
	cleared, err := s.clearance.advance(ctx, conn, lsn(s.stored.Load()))
	s.stream.confirm(cleared)
	return err
}

// confirmLast confirms the last windows, if the server answers soon. If not, the next session does.
func (s *source) confirmLast() {
	if !s.stream.started || lsn(s.stored.Load()) <= s.clearance.cleared {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	conn := s.catalog
	if conn.IsClosed() {
		var err error
		conn, err = s.connect(ctx)
		if err != nil {
			return
		}
		defer conn.Release()
	}
	_ = s.confirmStored(ctx, conn)
}

// Close implements delivery.Source.
func (s *source) Close() {
	if s.stream != nil {
		s.confirmLast()
		s.stream.close()
	}
	s.catalog.Release()
}
