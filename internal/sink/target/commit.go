package target

import (
	"context"
	"sync"
	"time"

	"github.com/varve-cdc/varve/internal/db/sqldb"
	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/event"
)

func positionValues(end delivery.Checkpoint, counters string) []event.Value {
	return []event.Value{event.Int(FormatVersion), event.Text(end.Token), event.Text(end.Position),
		event.Int(end.CompleteThrough), event.Text(event.Marshal(end)), event.Text(counters)}
}

// commitAt sets the position and commits, if the position is still the one with the token follows.
func (s State) commitAt(ctx context.Context, follows string, end delivery.Checkpoint, counters string) error {
	t := positionLayout.In(s.Conn)
	values := positionValues(end, counters)
	if follows == "" {
		if err := s.Conn.Load(ctx, t.Name, t.Columns, sqldb.RowsOf([][]event.Value{s.OwnerValues(values...)})); err != nil {
			return err
		}
		return s.Conn.Commit(ctx)
	}
	q := sqldb.Statement{Dialect: s.Conn}
	sql := s.movePosition(&q, t, follows, values)
	isCommitted, err := s.Conn.CommitIfOne(ctx, sql, q.Args...)
	if err == nil && !isCommitted {
		return delivery.ErrOvertaken
	}
	return err
}

func (s State) movePosition(q *sqldb.Statement, t sqldb.Table, follows string, values []event.Value) string {
	set := t.Columns[positionLayout.Key:]
	args := make([]sqldb.Arg, len(values))
	for i, v := range values {
		args[i] = sqldb.Arg{Type: set[i].Type, Value: v}
	}
	sql := "UPDATE " + s.table(PositionTable) + " SET " + q.Equal(", ", sqldb.Names(set), args...)
	return sql + s.Where(q) + " AND " + q.Equal("", s.fold("token"), sqldb.Text(follows))
}

// A small window's delay is mostly round trips. So its rows may go out with its commit. A failure
// then does not show which table is at fault, and the window is written again without hurry.

const (
	// hurriedEvents is the most that such a window has.
	hurriedEvents = 500
	// hurryPause follows a failure, whose cause may last: a user's rule on a log, for instance.
	hurryPause = time.Minute
)

func (s *Store) mayHurry(w *delivery.Window) bool {
	_, canHurry := s.session.Conn.(sqldb.Hurrier)
	isPlain := w.Follows != "" && !w.End.Interlude && w.End.Snapshot == nil
	return canHurry && isPlain && len(w.Events) <= hurriedEvents && time.Since(s.hurryFailed) > hurryPause
}

// Postpone reports whether the rows will be loaded with the commit. Nothing else in the transaction may depend on them.
func (s *Session) Postpone(rows []sqldb.Insertion) bool {
	if s.isHurried {
		s.postponed = rows
	}
	return s.isHurried
}

// postgresPosition is worked out once, which saves a tenth of a small window's processor time.
var postgresPosition = sync.OnceValue(func() sqldb.Table { return positionLayout.In(sqldb.Postgres{}) })

func (s *Session) commitPostponed(ctx context.Context, w *delivery.Window, counters string) error {
	return s.Conn.(sqldb.Hurrier).LoadAndCommit(ctx, s.postponed, func(q *sqldb.Statement) string {
		return s.movePosition(q, postgresPosition(), w.Follows, positionValues(w.End, counters))
	})
}
