package target

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/varve-cdc/varve/internal/db/sqldb"
	"github.com/varve-cdc/varve/internal/db/sqlshape"
	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/event"
)

func positionValues(end delivery.Checkpoint, counters string) []event.Value {
	return []event.Value{event.Int(FormatVersion), event.Text(end.Token), event.Text(end.Position),
		event.Int(end.CompleteThrough), event.Text(event.Marshal(end)), event.Text(counters)}
}

// putNotes stores the input's notes, and deletes the requests that the window has served.
func (s State) putNotes(ctx context.Context, w *delivery.Window) error {
	served := map[string]string{}
	for _, r := range w.Served {
		served[r.ID] = ""
	}
	if err := s.Put(ctx, KindRequest, served); err != nil {
		return err
	}
	return s.Put(ctx, KindNote, w.Notes)
}

// commitAt sets the position and commits, if the position is still the one with the token follows.
func (s State) commitAt(ctx context.Context, follows string, end delivery.Checkpoint, counters string) error {
	values := positionValues(end, counters)
	if follows == "" {
		t := positionLayout.In(s.Conn)
		if err := s.Conn.Load(ctx, t.Name, t.Columns, sqldb.RowsOf([][]event.Value{s.OwnerValues(values...)})); err != nil {
			return err
		}
		return s.Conn.Commit(ctx)
	}
	move := positionUpdate(s.Conn)
	move.Values = s.moveValues(follows, values)
	q := sqldb.Statement{Dialect: s.Conn}
	sql := q.Update(s.Conn, move)
	isCommitted, err := s.Conn.CommitIfOne(ctx, sql, q.Args...)
	if err == nil && !isCommitted {
		return delivery.ErrOvertaken
	}
	return err
}

// positionUpdate moves an owner's position if that has a token. It lacks its values.
func positionUpdate(d sqldb.Dialect) sqldb.Update {
	t := positionLayout.In(d)
	key := append(t.Key.Columns, d.Fold("token"))
	columns := t.Columns[positionLayout.Key:]
	for _, name := range key {
		columns = append(columns, sqlshape.Column{Name: name, Type: TextType})
	}
	return sqldb.Update{Table: t.Name, Columns: columns, Key: len(key)}
}

func (s State) moveValues(follows string, position []event.Value) []event.Value {
	return slices.Concat(position, s.OwnerValues(event.Text(follows)))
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

// postgresMove is worked out once, which saves a tenth of a small window's processor time.
var postgresMove = sync.OnceValue(func() sqldb.Update { return positionUpdate(sqldb.Postgres{}) })

func (s *Session) commitPostponed(ctx context.Context, w *delivery.Window, counters string) error {
	move := postgresMove()
	move.Values = s.moveValues(w.Follows, positionValues(w.End, counters))
	return s.Conn.(sqldb.Hurrier).LoadAndCommit(ctx, s.postponed, move)
}
