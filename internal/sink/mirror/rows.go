package mirror

import (
	"context"
	"fmt"
	"slices"

	"github.com/varve-cdc/varve/internal/db/sqldb"
	"github.com/varve-cdc/varve/internal/db/sqlshape"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/sink/target"
)

// changes is the net effect of a run of events on one copy. Unlike net changes
// for a log it needs no before-images, and takes a history with holes in it.
type changes struct {
	index map[string]int
	rows  []change
	// last is the previous event: a net key change is a delete and an insert.
	last *event.Event
}

// change is the fate of one key or, where rows are matched whole, of equal rows.
type change struct {
	image  event.Image
	places []int
	// count is how many such rows to add, or to remove if negative.
	count int
	// clears means that the target may have a row with this key, which must go.
	clears bool
}

func (c changes) holds(id string) bool {
	at, seen := c.index[id]
	return seen && c.rows[at].count > 0
}

// keyed reports whether a key picks one row at every moment.
func (c *Copy) keyed() bool { return len(c.Key) > 0 && !c.DeferrableKey }

// matched lists the fields that rows are told apart by.
func (c *Copy) matched() []string {
	if c.keyed() {
		return c.Key
	}
	var fields []string
	for _, column := range c.Columns {
		if _, declared := c.Definition.Column(column.Field); declared || c.Definition == nil && column.Field != "" {
			fields = append(fields, column.Field)
		}
	}
	return fields
}

func (w *writer) add(ctx context.Context, c *Copy, e *event.Event) error {
	before, after := e.Before, e.After
	if last := c.pending.last; after.HasUnavailable() && !before.Present() && last != nil && last.Op == event.Delete && last.Position == e.Position {
		// The delete is the last change noted, unless its key was noted before.
		if n := len(c.pending.rows) - 1; n >= 0 && c.pending.rows[n].image.Equal(last.Before) {
			before = last.Before
			c.pending.rows = c.pending.rows[:n]
		}
	}
	var places []int
	if after.Present() {
		places = c.Fits(e.Definition, after)
		if places == nil {
			var err error
			places, err = w.edit(ctx, c).Admit(ctx, e, event.Rows, after)
			if err != nil {
				return err
			}
		}
	}
	if after.HasUnavailable() {
		return w.updateInPlace(ctx, c, e, before)
	}
	if c.pending.index == nil {
		c.pending.index = map[string]int{}
		w.waiting = append(w.waiting, c)
	}
	c.pending.last = e
	fields := c.matched()
	if before.Present() {
		if err := c.note(e, fields, change{image: before, count: -1, clears: true}); err != nil {
			return err
		}
	}
	if !after.Present() {
		return nil
	}
	// No database vouches that a key which a mapping or a file gave is new, so it
	// must not take another row's place unnoticed.
	doubtful := e.Op == event.Insert && c.keyed() && c.Diverged == "" &&
		slices.ContainsFunc(c.Key, func(name string) bool { v, _ := after.Get(name); return v.Unchecked })
	if doubtful && c.pending.holds(after.Identity(fields)) {
		return fmt.Errorf("the %s inserts a key that the copy has. See that no mapping masks the key, "+
			"and that no change is missing or doubled", e.Describe())
	}
	return c.note(e, fields, change{image: after, places: places, count: 1, clears: !doubtful && (!e.Snapshot || c.Diverged != "")})
}

func (c *Copy) note(e *event.Event, fields []string, next change) error {
	for i, name := range fields {
		if v := next.image.At(i, name); v.Form == event.Unavailable || c.keyed() && !v.Known() {
			return fmt.Errorf("the %s has no value for %s, which the copy finds its rows by. "+
				"See that no mapping removes it, and use replica_identity: full", e.Describe(), name)
		}
	}
	id := next.image.Identity(fields)
	at, seen := c.pending.index[id]
	if !seen {
		c.pending.index[id] = len(c.pending.rows)
		c.pending.rows = append(c.pending.rows, next)
		return nil
	}
	row := &c.pending.rows[at]
	next.clears = row.clears
	if !c.keyed() {
		next.count += row.count
		if next.places == nil {
			next.image = row.image
			next.places = row.places
		}
	}
	*row = next
	return nil
}

// updateInPlace sets the values that the source sent, and keeps the others.
func (w *writer) updateInPlace(ctx context.Context, c *Copy, e *event.Event, before event.Image) error {
	if err := w.flush(ctx, c); err != nil {
		return err
	}
	if !before.Present() {
		before = e.After
	}
	conn := w.session.Conn
	pick := func(row event.Image, fields []string) (names []string, args []sqldb.Arg) {
		for _, field := range fields {
			if v, _ := row.Get(field); v.Form != event.Unavailable && c.Field(field) != nil {
				names, args = append(names, c.Field(field).Name), append(args, sqldb.Arg{Type: c.Field(field).Type, Value: v})
			}
		}
		return names, args
	}
	set, values := pick(e.After, e.After.Names)
	key, keyValues := pick(before, c.Key)
	var updated int64
	if c.keyed() && len(key) == len(c.Key) && len(set) > 0 {
		q := sqldb.Statement{Dialect: conn}
		sql := "UPDATE " + conn.Name(c.Name) + " SET " + q.Equal(", ", set, values...) + " WHERE " + q.Equal(" AND ", key, keyValues...)
		var err error
		w.failed = c
		updated, err = conn.Exec(ctx, sql, q.Args...)
		if err != nil {
			return fmt.Errorf("cannot apply the %s: %w", e.Describe(), err)
		}
	}
	if updated == 0 && c.Diverged == "" {
		return fmt.Errorf("the %s lacks a value that the copy does not have either. "+
			"Use replica_identity: full, and run `varve resync CONFIG %s`", e.Describe(), c.Source)
	}
	return nil
}

// flush deletes and then inserts, so that no key is held twice on the way.
func (w *writer) flush(ctx context.Context, c *Copy) error {
	rows := c.pending.rows
	c.pending = (changes{})
	if len(rows) == 0 {
		return nil
	}
	var gone, added []*change
	var counts []int
	for i := range rows {
		row := &rows[i]
		if c.keyed() && row.clears || row.count < 0 {
			gone = append(gone, row)
			counts = append(counts, -row.count)
		}
		for range row.count {
			added = append(added, row)
		}
	}
	w.failed = c
	err := w.remove(ctx, c, gone, counts)
	if err == nil {
		err = w.insert(ctx, c, added)
	}
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", w.session.Database.Qualify(c.Name), err)
	}
	return nil
}

func (w *writer) remove(ctx context.Context, c *Copy, gone []*change, counts []int) error {
	if len(gone) == 0 {
		return nil
	}
	fields := c.matched()
	columns := make([]sqlshape.Column, len(fields))
	for i, field := range fields {
		if c.Field(field) == nil {
			return nil // No row has had it, so none is there to remove.
		}
		columns[i] = c.Field(field).Column
	}
	rows := sqldb.Rows{Count: len(gone), Fill: func(i int, values []event.Value) {
		for j, field := range fields {
			values[j] = gone[i].image.At(j, field)
		}
	}}
	if c.keyed() {
		return w.session.Conn.DeleteKeys(ctx, c.Name, columns, rows)
	}
	deleted, err := w.session.Conn.DeleteCopies(ctx, target.Describe(&c.Table), columns, rows, counts)
	for _, count := range counts {
		deleted -= int64(count)
	}
	if err == nil && deleted < 0 && !w.warned {
		w.warned = true
		w.session.Log.Warnf("%s lacks rows that were changed at the source. It had no snapshot, has diverged, "+
			"or a mapping treats before and after differently", w.session.Database.Qualify(c.Name))
	}
	return err
}

func (w *writer) insert(ctx context.Context, c *Copy, added []*change) error {
	if len(added) == 0 {
		return nil
	}
	var columns []sqlshape.Column
	slots := make([]int, len(c.Columns))
	for i, column := range c.Columns {
		if !column.Gone {
			slots[i] = len(columns)
			columns = append(columns, column.Column)
		}
	}
	return w.session.Conn.Load(ctx, c.Name, columns, sqldb.Rows{Count: len(added), Fill: func(i int, values []event.Value) {
		for j, place := range added[i].places {
			values[slots[place]] = added[i].image.Values[j]
		}
	}})
}
