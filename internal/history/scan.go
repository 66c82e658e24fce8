package history

import (
	"context"
	"slices"
	"strings"

	"github.com/varve-cdc/varve/internal/db/sqldb"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/sink/changelog"
	"github.com/varve-cdc/varve/internal/sink/target"
)

// Entry is one row of a log, in the columns that the table had then.
type Entry struct {
	Sequence int64
	// Op is empty if the log has no OPTYPE.
	Op event.Op
	// In the layout rows, only one of the images is present.
	Before, After                       event.Image
	TransactionID, CommitTime, Position event.Value
}

// Rows returns the entry's images: two for an update in the layout columns.
func (e *Entry) Rows() []event.LogRow {
	return (&event.Event{Op: e.Op, Before: e.Before, After: e.After}).AppendLogRows(nil)
}

// query is how to read the rows of one version.
type query struct {
	table   *Table
	log     *changelog.Log
	columns []event.Column
	names   []string
	// selected starts with the roles. places holds, for each prefix of the layout
	// and each column, its index there, or -1 if it is not stored.
	selected []*target.Column
	places   [][]int
}

var readRoles = []string{changelog.Sequence, changelog.OpType, changelog.TransactionID, changelog.CommitTimestamp, changelog.SourcePosition, changelog.Unavailable}

func (t *Table) queryFor(v *changelog.Version) *query {
	q := &query{table: t, log: t.logOf(v), columns: t.columns(v)}
	q.names = namesOf(q.columns)
	for _, role := range readRoles {
		q.selected = append(q.selected, q.log.Role(role))
	}
	for _, prefix := range t.Layout.Prefixes() {
		places := make([]int, len(q.names))
		for i, name := range q.names {
			if places[i] = -1; t.stored(v, prefix+name) != nil {
				places[i], q.selected = len(q.selected), append(q.selected, t.stored(v, prefix+name))
			}
		}
		q.places = append(q.places, places)
	}
	return q
}

// discarded reports whether a column's values are gone from the log.
func (q *query) discarded(name string) bool {
	at := slices.Index(q.names, name)
	return at >= 0 && q.places[0][at] >= 0 && q.selected[q.places[0][at]].Gone
}

func (q *query) run(ctx context.Context, from, to int64, filter func(*sqldb.Statement) string, each func(*Entry) error) error {
	conn := q.table.state.Conn
	list, types := make([]string, len(q.selected)), make([]event.Type, len(q.selected))
	for i, c := range q.selected {
		if list[i] = "CAST(NULL AS CHAR(1))"; c != nil && !c.Gone {
			list[i], types[i] = conn.Select(c.Column), c.Type
		}
	}
	s := sqldb.Statement{Dialect: conn}
	where := list[0] + " BETWEEN " + s.Add(sqldb.Int(from)) + " AND " + s.Add(sqldb.Int(to))
	order := list[0]
	if filter != nil {
		if test := filter(&s); test != "" {
			// The sums keep the planner on the key's index.
			where, order = order+" + 0"+strings.TrimPrefix(where, order)+" AND ("+test+")", order+" + 0"
		}
	}
	next := from
	err := conn.Query(ctx, "SELECT "+strings.Join(list, ", ")+" FROM "+conn.Name(q.log.Name)+" WHERE "+where+" ORDER BY "+order, types, func(row []event.Value) error {
		e := q.entry(row)
		if filter == nil && e.Sequence != next {
			return q.table.purged(next, e.Sequence-1)
		}
		next++
		return each(e)
	}, s.Args...)
	if err == nil && filter == nil && next <= to {
		return q.table.purged(next, to)
	}
	return err
}

var ops = map[string]event.Op{"INSERT": event.Insert, "UPDATE": event.Update, "DELETE": event.Delete, "UPSERT": event.Upsert, "UPDATE_BEFORE": event.UpdateBefore, "UPDATE_AFTER": event.UpdateAfter}

func (q *query) entry(row []event.Value) *Entry {
	e := &Entry{Sequence: row[0].Int(), Op: ops[row[1].Text], TransactionID: row[2], CommitTime: changelog.Timestamp(row[3].Text), Position: row[4]}
	var unavailable []string
	if row[5].Known() {
		unavailable = changelog.ParseUnavailable(row[5].Text)
	}
	image := func(side int) event.Image {
		values := make([]event.Value, len(q.names))
		for i, at := range q.places[side] {
			switch {
			case at < 0:
			case q.selected[at].Gone || unavailable != nil && slices.Contains(unavailable, q.table.Layout.Prefixes()[side]+q.names[i]):
				values[i].Form = event.Unavailable
			case q.selected[at].Type.Kind != q.columns[i].Type.Kind || q.selected[at].Type.Scale != q.columns[i].Type.Scale:
				values[i] = sqldb.Meaning(q.columns[i].Type, row[at])
			default:
				values[i] = row[at]
			}
		}
		return event.Image{Names: q.names, Values: values}
	}
	if e.Op == event.Delete || e.Op == event.UpdateBefore || e.Op == event.Update {
		e.Before = image(0)
	}
	if e.Op != event.Delete && e.Op != event.UpdateBefore {
		e.After = image(len(q.places) - 1)
	}
	return e
}

// scan reads the rows between two points, version by version. open returns what
// to do with a version's rows, and may filter them. Unfiltered, a row that is
// missing is an error.
func (t *Table) scan(ctx context.Context, from, to point, open func(version int, q *query) (func(*sqldb.Statement) string, func(*Entry) error, error)) error {
	for i := from.version; i <= to.version; i++ {
		q := t.queryFor(t.versions[i])
		first, last := max(t.versions[i].First, from.sequence+1), min(t.last(i), to.sequence)
		if first > last {
			continue
		}
		filter, each, err := open(i, q)
		switch gone := q.log.Gone || !t.present(q.log); {
		case err != nil || each == nil:
		case gone && filter != nil:
			t.Warn(t.purged(first, last).Error())
		case gone:
			err = t.purged(first, last)
		default:
			err = q.run(ctx, first, last, filter, each)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// AllColumns lists every name that a column has had.
func (t *Table) AllColumns() (names []string) {
	for _, v := range slices.Backward(t.versions) {
		for _, name := range namesOf(t.columns(v)) {
			if !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}
