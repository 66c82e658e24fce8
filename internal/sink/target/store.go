package target

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/varve-cdc/varve/internal/db/sqldb"
	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/fault"
)

// Writer is the part of a store that differs between the outputs.
type Writer interface {
	// Open reads the output's state and creates its own tables. It replaces all
	// that the writer knew, since that may not have been committed.
	Open(ctx context.Context, s *Session, counters string) error
	// Apply writes a window and returns the counters after it.
	Apply(ctx context.Context, w *delivery.Window) (counters string, err error)
	// Adapt reports whether the writer will do something about err next time.
	Adapt(err error) bool
	// Finish follows a clean stop, in a transaction of its own.
	Finish(ctx context.Context) error
	// Chores is nil if the output has none.
	Chores() Chores
}

// Store implements delivery.Store on a SQL database.
type Store struct {
	database sqldb.Database
	owner    Owner
	writer   Writer
	log      *service.Logger
	session  *Session
	// lostTable is set while a missing table may be one that a user has purged.
	lostTable bool
	// hurryFailed is when a hurried window last had to be written again.
	hurryFailed time.Time
	// giveUpCommit ends the last overlapped commit, if there was one and it is still on its way.
	giveUpCommit func()
}

// NewStore returns a store that is not connected yet.
func NewStore(database sqldb.Database, owner Owner, writer Writer, log *service.Logger) *Store {
	return &Store{database: database, owner: owner, writer: writer, log: log}
}

// Load implements delivery.Store.
func (s *Store) Load(ctx context.Context) (stored delivery.Stored, err error) {
	s.database.Writers.CloseIdle() // What broke one may have broken them all.
	s.session = &Session{State: State{Owner: s.owner}, Database: s.database, Log: s.log}
	err = s.transact(ctx, func() error {
		if err := s.session.Ensure(ctx, positionLayout); err != nil {
			return err
		}
		position, err := s.session.Position(ctx)
		if err != nil {
			return err
		}
		if err := s.session.Ensure(ctx, stateLayout); err != nil {
			return err
		}
		stored.Checkpoint = position.Checkpoint
		stored.Notes, err = s.session.Records(ctx, KindNote, "")
		if err != nil {
			return err
		}
		edition, err := s.session.edition(ctx)
		if err != nil {
			return err
		}
		s.session.knownEdition = &edition
		overlapper, overlaps := s.session.Conn.(sqldb.Overlapper)
		s.session.connectsDirectly = overlaps && overlapper.IsDirect()
		// Another writer's commit between these reads would give a mixed state,
		// but also another token, so that our next commit fails.
		return s.writer.Open(ctx, s.session, position.Counters)
	})
	if err == nil {
		s.doChores(ctx)
	}
	return stored, err
}

func (s *Store) transact(ctx context.Context, work func() error) error {
	return s.begin(ctx, func() error {
		if err := work(); err != nil {
			return err
		}
		return s.session.Conn.Commit(ctx)
	})
}

// begin starts a transaction, which work is to commit.
func (s *Store) begin(ctx context.Context, work func() error) error {
	if s.session == nil {
		return fault.Transient(errors.New("the connection was lost"))
	}
	s.session.locked = false
	return s.use(ctx, func(conn sqldb.Conn) error {
		if err := conn.Begin(ctx, true); err != nil {
			return err
		}
		return work()
	})
}

// use gives the session a connection for a while. After a failure, what the writer knows may not be stored, so the session ends.
func (s *Store) use(ctx context.Context, work func(sqldb.Conn) error) error {
	err := s.database.Writers.Use(ctx, func(conn sqldb.Conn) error {
		s.session.Conn = conn
		defer func() { s.session.Conn = nil }()
		return work(conn)
	})
	if err != nil {
		s.session = nil
	}
	return err
}

// Commit implements delivery.Store.
func (s *Store) Commit(ctx context.Context, w *delivery.Window) error { return s.commit(ctx, w, true) }

func (s *Store) commit(ctx context.Context, w *delivery.Window, isFirstAttempt bool) error {
	wasHurried := false
	err := s.begin(ctx, func() error {
		s.session.isHurried = isFirstAttempt && s.mayHurry(w)
		defer func() { s.session.postponed = nil }()
		counters, err := s.writer.Apply(ctx, w)
		if err != nil {
			return err
		}
		if err := s.session.putNotes(ctx, w); err != nil {
			return err
		}
		wasHurried = len(s.session.postponed) > 0
		if wasHurried {
			return s.session.commitPostponed(ctx, w, counters)
		}
		return s.session.commitAt(ctx, w.Follows, w.End, counters)
	})
	switch {
	case err == nil:
		s.lostTable = false
		s.doChores(ctx)
	case fault.IsTransient(err) || errors.Is(err, delivery.ErrOvertaken) || ctx.Err() != nil:
	case s.overtaken(ctx, w.Follows):
		return delivery.ErrOvertaken
	case errors.Is(err, ErrAgain) || wasHurried:
		if wasHurried {
			s.hurryFailed = time.Now()
		}
		if _, err := s.Load(ctx); err != nil {
			return err
		}
		return s.commit(ctx, w, false)
	case errors.Is(err, sqldb.ErrNoTable) && !s.lostTable:
		s.lostTable = true
		return fault.Transient(err)
	case s.writer.Adapt(err):
		return fault.Transient(err)
	}
	return err
}

// overtaken tells whether a failure came from colliding with another writer.
// The position is compared last, so that usually shows as some other error.
func (s *Store) overtaken(ctx context.Context, follows string) bool {
	stored, err := s.Peek(ctx)
	return err == nil && stored.Token != follows
}

// Peek implements delivery.Store.
func (s *Store) Peek(ctx context.Context) (stored delivery.Stored, err error) {
	read := func(conn sqldb.Conn) error {
		state := State{conn, s.owner}
		position, err := state.Position(ctx)
		stored.Checkpoint = position.Checkpoint
		if err == nil {
			stored.Notes, err = state.Records(ctx, KindNote, "")
		}
		return err
	}
	err = s.database.Writers.Turn(ctx, func() error { return Read(ctx, s.database, read) })
	if errors.Is(err, sqldb.ErrNoTable) {
		return delivery.Stored{}, nil
	}
	return stored, err
}

// Read calls read with a connection that sees the target at one moment.
func Read(ctx context.Context, database sqldb.Database, read func(sqldb.Conn) error) error {
	conn, err := database.Connect(ctx, false)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.Begin(ctx, false); err != nil {
		return err
	}
	return read(conn)
}

// Requests implements delivery.Store.
func (s *Store) Requests(ctx context.Context) ([]delivery.Request, error) {
	if s.session == nil {
		if _, err := s.Load(ctx); err != nil {
			return nil, err
		}
	}
	var records map[string]string
	err := s.use(ctx, func(sqldb.Conn) (err error) {
		records, err = s.session.Records(ctx, KindRequest, "")
		return err
	})
	if err != nil {
		return nil, err
	}
	decoded, err := Decode[delivery.Request](records)
	requests := make([]delivery.Request, len(decoded))
	for i, r := range decoded {
		requests[i] = *r
	}
	return requests, err
}

// Request implements delivery.Store.
func (s *Store) Request(ctx context.Context, r delivery.Request) error {
	if _, err := s.Load(ctx); err != nil {
		return err
	}
	return s.transact(ctx, func() error { return s.session.Put(ctx, KindRequest, map[string]string{r.ID: event.Marshal(r)}) })
}

// Close implements delivery.Store.
func (s *Store) Close(ctx context.Context, clean bool) error {
	defer s.database.Writers.CloseIdle()
	if s.giveUpCommit != nil {
		s.giveUpCommit()
	}
	if !clean || s.session == nil {
		return nil
	}
	return s.transact(ctx, func() error { return s.writer.Finish(ctx) })
}

// Session is what a writer works through. It has a connection only during the writer's calls.
type Session struct {
	State
	Database sqldb.Database
	Log      *service.Logger
	locked   bool
	// isHurried means that rows may be postponed until the commit.
	isHurried bool
	postponed []sqldb.Insertion
	// connectsDirectly means that the target is a sqldb.Overlapper, with no pooler before it.
	connectsDirectly bool
	// earlier is set if the window before this one may still be committing.
	earlier delivery.Outcome
	// knownEdition is set for a writer, which has read its state under that.
	knownEdition *string
}

// Lock comes before any change to the schema, or to what replications share.
func (s *Session) Lock(ctx context.Context) error {
	if s.locked {
		return nil
	}
	s.locked = true
	if err := s.AwaitEarlier(ctx); err != nil {
		return err
	}
	if err := s.Conn.Lock(ctx); err != nil {
		return err
	}
	return s.checkEdition(ctx)
}

// Ensure creates those of our own tables that are missing.
func (s *Session) Ensure(ctx context.Context, layouts ...Layout) error {
	if err := s.Lock(ctx); err != nil {
		return err
	}
	for _, layout := range layouts {
		t := layout.In(s.Conn)
		exists, err := s.holds(ctx, t.Name)
		if err == nil && !exists {
			err = s.Conn.CreateTable(ctx, t)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// holds reports whether a table of ours has the name. Anyone else's is an error.
func (s *Session) holds(ctx context.Context, name string) (bool, error) {
	tables, err := s.Conn.Tables(ctx, name)
	ours, exists := tables[s.Conn.Canonical(name)]
	if exists && !ours {
		return true, s.foreign(name)
	}
	return exists, err
}

func (s *Session) foreign(name string) error {
	return fault.ForeignTable.Of(fmt.Errorf("%s exists, and varve did not create it, so it is left alone. Rename it, or give the output another schema",
		s.Database.Qualify(name)))
}

// Present returns a test for whether a table of ours still has a name.
func (s *Session) Present(ctx context.Context) (func(name string) bool, error) {
	tables, err := s.Conn.Tables(ctx, "")
	return func(name string) bool { return tables[s.Conn.Canonical(name)] }, err
}

// Missing is the error for a write to a table that someone dropped.
func (s *Session) Missing(name string, source fmt.Stringer) error {
	cause := fmt.Sprintf("%s, which holds what is stored of %s, was dropped, renamed or replaced. Put it back, if you can", s.Database.Qualify(name), source)
	return fault.LogDropped.Of(fault.Gap(cause))
}

// Orphaned is the error for tables whose replication has no position.
func (s *Session) Orphaned() error {
	return fmt.Errorf("%w: the tables of the replication %q are here, but its position was deleted, or it was removed. "+
		"Restore %s, or start a replication with another name and schema", fault.ErrGap, s.Name, s.Database.Qualify(s.Conn.Fold(PositionTable)))
}
