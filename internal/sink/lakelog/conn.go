package lakelog

import (
	"context"
	"fmt"
	"slices"

	"github.com/varve-cdc/varve/internal/db/lake"
	"github.com/varve-cdc/varve/internal/db/sqldb"
	"github.com/varve-cdc/varve/internal/db/sqlshape"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/logformat"
	"github.com/varve-cdc/varve/internal/sink/target"
)

// conn is a sqldb.Conn to a draft. Statements go to the records, and all that concerns a log changes its drafted table.
type conn struct {
	dialect
	draft *draft
	// undo takes the transaction's changes to tables back, last first.
	undo []func()
}

// recordTables stay in the records' database.
var recordTables = []string{target.PositionTable, target.StateTable, logformat.DescriptionTable, logformat.CommitTable}

func isRecords(table string) bool { return slices.Contains(recordTables, canonical(table)) }

func (c *conn) Commit(ctx context.Context) error {
	err := c.Conn.Commit(ctx)
	if err == nil {
		c.undo = nil
	}
	return err
}

func (c *conn) CommitIfOne(ctx context.Context, sql string, args ...sqldb.Arg) (bool, error) {
	isCommitted, err := c.Conn.CommitIfOne(ctx, sql, args...)
	if isCommitted && err == nil {
		c.undo = nil
	}
	return isCommitted, err
}

func (c *conn) Close() {
	for _, undo := range slices.Backward(c.undo) {
		undo()
	}
	c.undo = nil
	c.Conn.Close()
}

// Beside is for views, of which a lake has none.
func (c *conn) Beside(string) sqldb.Conn { return c }

// Tables asks the catalog only about a name that was another's at the start, so that DDL need not wait for it.
// One that is taken later shows when the table is staged.
func (c *conn) Tables(ctx context.Context, only string) (map[string]bool, error) {
	if isRecords(only) {
		return c.Conn.Tables(ctx, only)
	}
	tables := map[string]bool{}
	if only == "" {
		for name := range c.draft.named {
			tables[name] = true
		}
		return tables, nil
	}
	if c.draft.named[canonical(only)] != nil {
		return map[string]bool{canonical(only): true}, nil
	}
	other := c.draft.others[canonical(only)]
	if other == "" {
		return tables, nil
	}
	found, err := c.draft.lake.Load(ctx, other)
	if found != nil && !c.draft.owns(found) {
		tables[canonical(only)] = isVarves(found)
	}
	return tables, err
}

func (c *conn) CreateTable(ctx context.Context, described sqldb.Table) error {
	if isRecords(described.Name) {
		for i, column := range described.Columns {
			described.Columns[i].Type = c.Conn.Storage(column.Type)
		}
		return c.Conn.CreateTable(ctx, described)
	}
	c.draft.lastID++
	t := &drafted{shape: shape{ID: c.draft.lastID, Name: described.Name}, isTouched: true}
	for _, column := range described.Columns {
		t.Columns = append(t.Columns, t.newColumn(column))
	}
	t.Sequence = t.Columns[t.placeOf(described.Key.Columns[0])].Key
	c.draft.put(t)
	c.undo = append(c.undo, func() { c.draft.remove(t.ID) })
	return nil
}

func (s *shape) newColumn(described sqlshape.Column) shapeColumn {
	s.LastKey++
	return shapeColumn{column: column{s.LastKey, lake.Column{Name: described.Name, Type: described.Type}}}
}

// edit changes a copy of a table, which then takes its place.
func (c *conn) edit(table string, change func(t *drafted) error) error {
	was := c.draft.named[canonical(table)]
	if was == nil {
		return fmt.Errorf("%w: %s", sqldb.ErrNoTable, table)
	}
	changed := *was
	changed.Columns = slices.Clone(was.Columns)
	changed.isTouched = true
	if err := change(&changed); err != nil {
		return err
	}
	c.draft.put(&changed)
	c.undo = append(c.undo, func() { c.draft.put(was) })
	return nil
}

func (c *conn) RenameTable(_ context.Context, from, to string) error {
	return c.edit(from, func(t *drafted) error {
		t.Name = to
		return nil
	})
}

func (c *conn) DropTable(_ context.Context, table string) error {
	return c.edit(table, func(t *drafted) error {
		t.isDropped = true
		return nil
	})
}

func (c *conn) AddColumn(_ context.Context, table string, added sqlshape.Column) error {
	return c.edit(table, func(t *drafted) error {
		t.Columns = append(t.Columns, t.newColumn(added))
		return nil
	})
}

func (c *conn) RenameColumn(_ context.Context, table, from, to string) error {
	return c.edit(table, func(t *drafted) error {
		t.Columns[t.placeOf(from)].Name = to
		return nil
	})
}

func (c *conn) DropColumn(_ context.Context, table sqldb.Table, name string) error {
	return c.edit(table.Name, func(t *drafted) error {
		t.Columns = slices.DeleteFunc(t.Columns, func(c shapeColumn) bool { return c.Name == name })
		return nil
	})
}

// Retype widens a column, or replaces one that holds only NULL.
func (c *conn) Retype(_ context.Context, table sqldb.Table, change sqldb.Retyping) (isDone bool, err error) {
	err = c.edit(table.Name, func(t *drafted) error {
		retyped := &t.Columns[t.placeOf(change.Column.Name)]
		switch {
		case lake.Widens(retyped.Type, change.Storage):
			retyped.Type = change.Storage
		case !retyped.HasValues:
			*retyped = t.newColumn(sqlshape.Column{Name: retyped.Name, Type: change.Storage})
		default:
			return nil
		}
		isDone = true
		return nil
	})
	return isDone, err
}

// Accepts is asked about the values that Iceberg has no room for, such as an infinite date.
func (c *conn) Accepts(_ context.Context, t event.Type, v event.Value) (bool, error) {
	_, fits := lake.Encode(nil, &t, v)
	return fits || !c.fallsBackToText, nil
}

// SetNotNull has nothing to do: every column is optional, since Iceberg cannot make one required later.
func (c *conn) SetNotNull(context.Context, sqldb.Table, sqlshape.Column) error { return nil }

// HasNull is asked only before SetNotNull.
func (c *conn) HasNull(context.Context, string, string) (bool, error) { return false, nil }

func (c *conn) Load(ctx context.Context, table string, columns []sqlshape.Column, rows sqldb.Rows) error {
	if isRecords(table) {
		return c.Conn.Load(ctx, table, columns, rows)
	}
	return c.edit(table, func(t *drafted) error { return c.draft.spool.add(t, columns, rows) })
}

func (c *conn) LoadAll(ctx context.Context, all []sqldb.Insertion) (failed int, err error) {
	return sqldb.LoadEach(ctx, c, all)
}

// DeleteAbove takes whole windows back, and so never part of a chunk.
func (c *conn) DeleteAbove(_ context.Context, table, column string, last int64) error {
	return c.edit(table, func(t *drafted) error {
		committed := t.Last
		if len(t.chunks) > 0 {
			committed = t.chunks[0].first - 1
		}
		if last < committed {
			t.keepThrough = &lake.Bound{Column: column, Last: last}
		}
		t.chunks = slices.DeleteFunc(slices.Clone(t.chunks), func(c chunk) bool { return c.first > last })
		t.Last = min(t.Last, last)
		return nil
	})
}
