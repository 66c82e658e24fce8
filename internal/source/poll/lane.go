package poll

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/varve-cdc/varve/internal/db/sqldb"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/fault"
)

// The pages of all lanes together are held to these, or to a few rows each.
const (
	pageRows  = 10000
	pageBytes = 16 << 20
	leastRows = 16
)

var errPageFull = errors.New("the page is full")

// lane reads one change table between two LSNs, a page at a time.
type lane struct {
	db      Database
	table   *table
	today   *Table
	capture *Capture
	reading Reading
	// shown holds the columns as events have them, and read as they are today.
	shown, read  []Column
	after, until LSN
	// share is how many lanes there are, and limit how many rows fitted last time.
	share, limit int

	head *Change
	page []*Change
	// last holds the Order values of the last row that was read.
	last []event.Value
	done bool
}

func newLane(db Database, t *table, today *Table, capture *Capture, after, until LSN) *lane {
	l := &lane{db: db, table: t, today: today, capture: capture, shown: t.shown(), after: after, until: until, limit: pageRows}
	for _, c := range l.shown {
		if now, captured := findColumn(capture.Columns, c.ID); captured {
			l.read = append(l.read, now)
		}
	}
	l.reading = db.Reading(today, capture, l.read)
	return l
}

// next sets head to the next whole change, or to nil at the end.
func (l *lane) next(ctx context.Context) error {
	l.head = nil
	for len(l.page) < 2 && !l.done {
		if err := l.readPage(ctx); err != nil {
			return err
		}
	}
	if len(l.page) == 0 {
		return nil
	}
	c, taken := l.page[0], 1
	if len(l.page) > 1 && l.page[1].lsn == c.lsn && l.reading.Join(c, l.page[1]) {
		taken = 2
	}
	clear(l.page[:taken])
	l.page = l.page[taken:]
	if c.Op == event.UpdateBefore || c.Op == event.UpdateAfter {
		return fault.Gap(fmt.Sprintf("the change table of %s has half of an update at the LSN %s", l.today.TableName, c.lsn))
	}
	c.Before, c.After, l.head = l.asShown(c.Before), l.asShown(c.After), c
	return nil
}

// asShown gives values the types that they had when they were written: a change
// table's old rows are converted along with its source.
func (l *lane) asShown(values []event.Value) []event.Value {
	if values == nil {
		return nil
	}
	for i := range l.shown {
		switch then := &l.shown[i]; {
		case len(values) < len(l.shown) && !slices.ContainsFunc(l.read, func(c Column) bool { return c.ID == then.ID }):
			values = slices.Insert(values, i, event.Value{Form: event.Unavailable})
		case len(l.read) == len(l.shown) && then.Type.Native == l.read[i].Type.Native:
			// A source may store NULL for a default that it has not written into the row.
			if values[i].Form == event.Null && then.NotNull && l.read[i].NotNull && len(l.read[i].AlteredAt) == 0 {
				values[i].Form = event.Unavailable
			}
		default:
			converted, ok := then.Type.Convert(values[i])
			values[i].Unchecked = true
			if ok {
				values[i] = converted
			}
		}
	}
	return values
}

// readPage goes on after the last row with a query for each column of the order,
// the last first, so that each is one range of the index on any planner.
func (l *lane) readPage(ctx context.Context) error {
	limit := min(l.limit, max(leastRows, pageRows/l.share))
	start, size := len(l.page), 0
	from := l.last
	for depth := max(0, len(from)-1); ; depth-- {
		err := l.query(ctx, from, depth, limit-(len(l.page)-start), func(row []event.Value) error {
			for _, v := range row {
				size += len(v.Text) + 32
			}
			if err := l.add(row); err != nil || size < pageBytes/l.share {
				return err
			}
			return errPageFull
		})
		full := errors.Is(err, errPageFull)
		if err != nil && !full {
			return err
		}
		count := len(l.page) - start
		l.limit = 2 * limit
		if full {
			l.limit = count
		}
		l.done = depth == 0 && !full && count < limit
		if l.done || full || count == limit {
			return l.recheck(ctx, from)
		}
	}
}

func (l *lane) query(ctx context.Context, from []event.Value, depth, limit int, each func([]event.Value) error) error {
	conn, order := l.db.Conn(), l.reading.Order
	q := sqldb.Statement{Dialect: conn}
	var tests []string
	if from == nil {
		tests = []string{order[0].Name + " > " + q.Add(l.after.Arg())}
	}
	for i := 0; i <= depth && from != nil; i++ {
		relation := " = "
		if i == depth {
			relation = " > "
		}
		tests = append(tests, order[i].Name+relation+q.Add(sqldb.Arg{Type: order[i].Type, Value: from[i]}))
	}
	if depth == 0 {
		tests = append(tests, order[0].Name+" <= "+q.Add(l.until.Arg()))
	}
	list := strings.Join(sqldb.Names(order), ", ")
	types := make([]event.Type, len(order), len(order)+len(l.reading.Types))
	for i, c := range order {
		types[i] = c.Type
	}
	sql := "SELECT " + list + ", " + l.reading.Select + " FROM " + l.reading.From + " WHERE " + strings.Join(tests, " AND ") + " ORDER BY " + list
	return conn.Query(ctx, conn.Limit(sql, limit), append(types, l.reading.Types...), each, q.Args...)
}

func (l *lane) add(row []event.Value) error {
	order := l.reading.Order
	c, err := l.reading.Decode(row[len(order):])
	if err != nil {
		return fmt.Errorf("reading the changes of %s: %w", l.today.TableName, err)
	}
	c.lsn = ParseLSN(row[0])
	for i := 1; i < len(order); i++ {
		switch {
		case !row[i].Known():
			return fault.Gap(fmt.Sprintf("a change of %s has no %s, so its order is not known", l.today.TableName, order[i].Name))
		case order[i].Type.Kind == event.KindBinary:
			c.place += string(ParseLSN(row[i]))
		default:
			c.place += fmt.Sprintf("%08X", row[i].Int())
		}
	}
	l.page = append(l.page, c)
	l.last = row[:len(order)]
	return nil
}

// recheck sees that the page which followed the row from is whole, and was read
// in the types that it has.
func (l *lane) recheck(ctx context.Context, from []event.Value) error {
	floor, version, err := l.db.Recheck(ctx, l.today, l.capture)
	needed := l.after
	if from != nil {
		needed = ParseLSN(from[0]).Previous()
	}
	switch {
	case err != nil:
	case floor == "" || floor > needed:
		err = gapOf(l.today)
	case version != l.capture.Version:
		err = fault.Transient(fmt.Errorf("the change table of %s was altered while it was read", l.today.TableName))
	}
	return err
}
