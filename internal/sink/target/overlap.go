package target

import (
	"context"

	"github.com/varve-cdc/varve/internal/db/sqldb"
	"github.com/varve-cdc/varve/internal/delivery"
)

// During a snapshot, a window's rows are loaded on one connection while the window before commits on another.
// They cannot see that window yet, so all else that the transaction does comes after Session.AwaitEarlier.

// AppendingWriter is a Writer that calls Session.AwaitEarlier before it does anything but add rows.
type AppendingWriter interface {
	// AppendsBlindly reports whether adding rows reads none that are stored.
	AppendsBlindly() bool
}

// CanOverlap implements delivery.Overlapper.
func (s *Store) CanOverlap(w *delivery.Window) bool {
	writer, appends := s.writer.(AppendingWriter)
	isPlain := w.Follows != "" && !w.Abandon
	return s.session != nil && s.session.connectsDirectly && appends && writer.AppendsBlindly() && isPlain
}

// Overlap implements delivery.Overlapper.
func (s *Store) Overlap(ctx context.Context, w *delivery.Window, earlier delivery.Outcome) (delivery.Outcome, error) {
	writers := s.database.Writers
	conn, err := writers.Borrow(ctx)
	if err != nil {
		return nil, err
	}
	counters, err := s.applyBeside(ctx, conn, w, earlier)
	if err != nil {
		writers.GiveBack(conn, err)
		s.session = nil
		return nil, err
	}
	state := State{conn, s.owner}
	outcome := s.inBackground(ctx, func(ctx context.Context) error {
		err := state.putNotes(ctx, w)
		if err == nil {
			err = state.commitAt(ctx, w.Follows, w.End, counters)
		}
		writers.GiveBack(conn, err)
		return err
	})
	// The next window's rows would need this one's changes to the schema.
	if s.session.locked && outcome(ctx) == nil {
		s.doChores(ctx)
	}
	return outcome, nil
}

// applyBeside writes the window, and returns once the earlier one is stored.
func (s *Store) applyBeside(ctx context.Context, conn sqldb.Conn, w *delivery.Window, earlier delivery.Outcome) (counters string, err error) {
	session := s.session
	session.Conn = conn
	session.locked = false
	session.isHurried = false
	session.earlier = earlier
	defer func() {
		session.Conn = nil
		session.earlier = nil
	}()
	if err := conn.Begin(ctx, true); err != nil {
		return "", err
	}
	if err := session.awaitEarlierIfWatched(ctx); err != nil {
		return "", err
	}
	counters, err = s.writer.Apply(ctx, w)
	if err != nil {
		return "", err
	}
	return counters, session.AwaitEarlier(ctx)
}

// awaitEarlierIfWatched keeps the order for a user's triggers, each of which must see all rows before its own.
func (s *Session) awaitEarlierIfWatched(ctx context.Context) error {
	if s.earlier == nil {
		return nil
	}
	isWatched, err := s.Conn.(sqldb.Overlapper).HasTriggers(ctx)
	if err != nil || !isWatched {
		return err
	}
	return s.AwaitEarlier(ctx)
}

// AwaitEarlier returns once the window before this one is stored.
func (s *Session) AwaitEarlier(ctx context.Context) error {
	if s.earlier == nil {
		return nil
	}
	return s.earlier(ctx)
}

// inBackground lets a commit outlive ctx, so that a clean stop can wait for it. Close gives it up.
func (s *Store) inBackground(ctx context.Context, commit func(context.Context) error) delivery.Outcome {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan struct{})
	var err error
	go func() {
		defer close(done)
		defer cancel()
		err = commit(ctx)
	}()
	s.giveUpCommit = func() {
		cancel()
		<-done
	}
	return func(ctx context.Context) error {
		select {
		case <-done:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
