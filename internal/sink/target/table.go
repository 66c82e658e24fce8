package target

import (
	"context"
	"fmt"
	"slices"

	"github.com/varve-cdc/varve/internal/db/sqldb"
	"github.com/varve-cdc/varve/internal/db/sqlshape"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/logformat"
)

// Describe returns a table as a dialect needs to know it.
func Describe(t *logformat.Table) sqldb.Table {
	described := sqldb.Table{
		Name:      t.Name,
		Mark:      t.Mark,
		KeyIsMark: t.Primary != nil,
		Key:       sqlshape.Index{Columns: t.Primary, Primary: true},
		Indexes:   t.Indexes,
	}
	for _, c := range t.Columns {
		if !c.Gone {
			described.Columns = append(described.Columns, c.Column)
		}
	}
	return described
}

// Editor changes a table, in the target and in its record alike.
type Editor struct {
	*Session
	*logformat.Table
	// Reserved holds the names that no source column may have here.
	Reserved []string
	// Keys holds the fields that will be indexed.
	Keys []string
	// KeepsUnavailable means that an unavailable value is not stored as NULL.
	KeepsUnavailable bool
	// BeforeChange is called before each change, to write waiting rows.
	BeforeChange func() error
	// GuardRetype, if set, is left to call retype for each change of a column's type, or not.
	GuardRetype func(c *logformat.Column, retype func() (bool, error)) (bool, error)
}

// creating is the one change to a table that does not exist yet.
const creating = "create"

func (e Editor) change(ctx context.Context, what string, act func() error) error {
	e.Binding = nil
	err := e.BeforeChange()
	if err == nil {
		err = e.Lock(ctx)
	}
	if err != nil {
		return err
	}
	if what != creating {
		err = e.Conn.Claim(ctx, e.Table.Name)
	}
	if err == nil {
		err = act()
	}
	if err != nil {
		return fmt.Errorf("cannot %s %s: %w", what, e.Database.Qualify(e.Table.Name), err)
	}
	return nil
}

// CheckWidth refuses at once what the target would refuse only after all columns are planned.
func (e Editor) CheckWidth(columns int) error {
	if limit := e.Conn.Limits().Columns; columns > limit {
		return fmt.Errorf("%w: %s would have %d columns, of %d at most. Leave some out with exclude_columns", sqldb.ErrTooWide, e.Database.Qualify(e.Table.Name), columns, limit)
	}
	return nil
}

// sourceSuffix follows the name of a source's column that is named like one of ours.
const sourceSuffix = "_source"

// ColumnName finds a name that no other column has.
func (e Editor) ColumnName(base, suffix string, self *logformat.Column) string {
	d := e.Conn
	isBase := func(role string) bool { return role != "" && d.Canonical(d.Fold(role)) == d.Canonical(base) }
	isOurs := slices.ContainsFunc(e.Reserved, isBase) || e.Find(func(c *logformat.Column) bool { return isBase(c.Role) }) != nil
	if suffix == "" && (d.Reserved(base) || isOurs) {
		suffix = sourceSuffix
	}
	name, _ := logformat.FitName(base, d.Fold(suffix), base, d.Limits().Name, func(name string) (bool, error) {
		wanted := d.Canonical(name)
		return e.Find(func(c *logformat.Column) bool { return c != self && d.Canonical(c.Name) == wanted }) != nil, nil
	})
	return name
}

func (e Editor) storage(field string, t event.Type) event.Type {
	if slices.Contains(e.Keys, field) {
		return e.Conn.KeyStorage(t)
	}
	return e.Conn.Storage(t)
}

// Plan appends a column for a field to the record alone. Its type is the
// source's if declared, and otherwise inferred.
func (e Editor) Plan(field event.Column, declared bool) *logformat.Column {
	c := &logformat.Column{Field: field.Name, Meaning: field.Type}
	c.Column = sqlshape.Column{Name: e.ColumnName(field.Name, "", nil), Type: e.storage(field.Name, field.Type), NotNull: field.NotNull}
	if declared {
		c.Source = field.Type
	}
	e.Columns = append(e.Columns, c)
	return c
}

// Create creates the table that has been planned, with a primary key if given.
// That key is its mark if permanent.
func (e Editor) Create(ctx context.Context, key []string, permanent bool) error {
	for _, c := range e.Columns {
		c.NotNull = c.NotNull || slices.Contains(key, c.Name)
	}
	if permanent {
		e.Primary = key
	}
	t := Describe(e.Table)
	if !permanent && len(key) > 0 {
		t.Key.Name = e.indexName()
		t.Key.Columns = key
		e.Indexes = append(e.Indexes, t.Key)
	}
	return e.change(ctx, creating, func() error { return e.Conn.CreateTable(ctx, t) })
}

// Rename renames the table.
func (e Editor) Rename(ctx context.Context, name string) error {
	if name == e.Table.Name {
		return nil
	}
	err := e.change(ctx, "rename", func() error { return e.Conn.RenameTable(ctx, e.Table.Name, name) })
	e.Table.Name = name
	return err
}

// Drop drops the table.
func (e Editor) Drop(ctx context.Context) error {
	return e.change(ctx, "drop", func() error { return e.Conn.DropTable(ctx, e.Table.Name) })
}

// IdentifyRows is for a table without a primary key. See sqldb.Dependents.
func (e Editor) IdentifyRows(ctx context.Context) error {
	return e.change(ctx, "set the replica identity of", func() error { return e.Conn.IdentifyRows(ctx, e.Table.Name) })
}

// Add adds a nullable column for a field.
func (e Editor) Add(ctx context.Context, field event.Column, declared bool) (c *logformat.Column, err error) {
	field.NotNull = false
	err = e.change(ctx, "add a column to", func() error {
		c = e.Plan(field, declared)
		return e.Conn.AddColumn(ctx, e.Table.Name, c.Column)
	})
	return c, err
}

// RoleColumn describes a column of varve's own.
func (e Editor) RoleColumn(role string) *logformat.Column {
	meaning := logformat.RoleType(role)
	return &logformat.Column{Role: role, Meaning: meaning, Column: sqlshape.Column{Name: e.Conn.Fold(role), Type: e.Conn.Storage(meaning)}}
}

// AddRole adds such a column. One of the source's that has its name makes way.
func (e Editor) AddRole(ctx context.Context, role string) error {
	c := e.RoleColumn(role)
	if namesake := e.Find(func(other *logformat.Column) bool { return e.Conn.Canonical(other.Name) == e.Conn.Canonical(c.Name) }); namesake != nil {
		name := e.ColumnName(namesake.Name, sourceSuffix, namesake)
		e.Log.Warnf("The column %s of %s is now called %s, since the log gets a column of that name", namesake.Name, e.Database.Qualify(e.Table.Name), name)
		if err := e.RenameColumn(ctx, namesake, name, namesake.Field); err != nil {
			return err
		}
	}
	return e.change(ctx, "add a column to", func() error {
		e.Columns = append(e.Columns, c)
		return e.Conn.AddColumn(ctx, e.Table.Name, c.Column)
	})
}

// RenameColumn gives a column another name, and the field that goes with it.
func (e Editor) RenameColumn(ctx context.Context, c *logformat.Column, name, field string) error {
	return e.change(ctx, "rename a column of", func() error {
		old := c.Name
		c.Name, c.Field = name, field
		if name == old {
			return nil
		}
		for _, index := range e.Indexes {
			if i := slices.Index(index.Columns, old); i >= 0 {
				index.Columns[i] = name
			}
		}
		return e.Conn.RenameColumn(ctx, e.Table.Name, old, name)
	})
}

// DropColumn drops a column, and our indexes on it.
func (e Editor) DropColumn(ctx context.Context, c *logformat.Column) error {
	if _, err := e.dropIndexesOn(ctx, c); err != nil {
		return err
	}
	return e.change(ctx, "drop a column of", func() error {
		c.Gone, c.Field = true, ""
		return e.Conn.DropColumn(ctx, Describe(e.Table), c.Name)
	})
}

// SetNotNull makes a column nullable or not. It reports false, changing
// nothing, if the column holds a NULL.
func (e Editor) SetNotNull(ctx context.Context, c *logformat.Column, notNull bool) (bool, error) {
	if c.NotNull == notNull {
		return true, nil
	}
	if !notNull {
		if i := slices.IndexFunc(e.Indexes, func(x sqlshape.Index) bool { return x.Primary && slices.Contains(x.Columns, c.Name) }); i >= 0 {
			if err := e.DropIndex(ctx, e.Indexes[i]); err != nil {
				return false, err
			}
		}
	}
	hasNull := false
	err := e.change(ctx, "change a column of", func() (err error) {
		if notNull {
			hasNull, err = e.Conn.HasNull(ctx, e.Table.Name, c.Name)
			if err != nil || hasNull {
				return err
			}
		}
		c.NotNull = notNull
		return e.Conn.SetNotNull(ctx, Describe(e.Table), c.Column)
	})
	return !hasNull, err
}

// Retype gives a column another type. It reports false, changing nothing, if
// that would lose part of a stored value.
func (e Editor) Retype(ctx context.Context, c *logformat.Column, to event.Type) (bool, error) {
	if e.GuardRetype == nil {
		return e.retype(ctx, c, to)
	}
	return e.GuardRetype(c, func() (bool, error) { return e.retype(ctx, c, to) })
}

func (e Editor) retype(ctx context.Context, c *logformat.Column, to event.Type) (done bool, err error) {
	change := sqldb.Retyping{Column: c.Column, Storage: e.storage(c.Field, to), From: c.Meaning, To: to}
	var indexes []sqlshape.Index
	if change.Storage.Native != c.Type.Native {
		indexes, err = e.dropIndexesOn(ctx, c)
		if err != nil {
			return false, err
		}
	}
	err = e.change(ctx, "change the type of a column of", func() (err error) {
		done, err = e.Conn.Retype(ctx, Describe(e.Table), change)
		if done {
			c.Type, c.Meaning = change.Storage, to
		}
		return err
	})
	for i := 0; i < len(indexes) && err == nil; i++ {
		if indexes[i].Widened != nil {
			err = e.AddWidenedIndex(ctx, indexes[i].Columns)
		} else {
			err = e.AddIndex(ctx, indexes[i])
		}
	}
	return done, err
}

func (e Editor) indexName() string {
	e.Made++
	return e.Conn.Fold("varve_index_" + logformat.Digest(fmt.Sprint(e.Mark, e.Made), 20))
}

// AddIndex makes an index, unless it exists or a column's type allows none.
func (e Editor) AddIndex(ctx context.Context, index sqlshape.Index) error {
	if e.HasIndex(index) || e.Find(func(c *logformat.Column) bool {
		return slices.Contains(index.Columns, c.Name) && !e.Conn.Indexable(c.Type)
	}) != nil {
		return nil
	}
	return e.change(ctx, "index", func() error {
		index.Name = e.indexName()
		e.Indexes = append(e.Indexes, index)
		return e.Conn.CreateIndex(ctx, e.Table.Name, index)
	})
}

// AddWidenedIndex indexes columns of a PostgreSQL table as its views show them, unless a plain index serves that.
func (e Editor) AddWidenedIndex(ctx context.Context, columns []string) error {
	index := sqlshape.Index{Columns: slices.Clone(columns), Widened: make([]string, len(columns))}
	for i, name := range columns {
		switch t := e.Find(func(c *logformat.Column) bool { return c.Name == name }).Type; {
		case t.Kind == event.KindInt16 || t.Kind == event.KindInt32:
			index.Widened[i] = "bigint"
		case t.Padded:
			index.Widened[i] = "text"
		}
	}
	if slices.Max(index.Widened) == "" {
		return nil
	}
	return e.AddIndex(ctx, index)
}

// DropIndex drops one of the table's Indexes.
func (e Editor) DropIndex(ctx context.Context, index sqlshape.Index) error {
	return e.change(ctx, "drop an index of", func() error {
		e.Indexes = slices.DeleteFunc(slices.Clone(e.Indexes), func(x sqlshape.Index) bool { return x.Name == index.Name })
		return e.Conn.DropIndex(ctx, e.Table.Name, index)
	})
}

func (e Editor) dropIndexesOn(ctx context.Context, c *logformat.Column) (dropped []sqlshape.Index, err error) {
	for _, index := range e.Indexes {
		if err == nil && slices.Contains(index.Columns, c.Name) {
			dropped, err = append(dropped, index), e.DropIndex(ctx, index)
		}
	}
	return dropped, err
}

// RenameFor gives the table the name that goes with a source table's.
func (e Editor) RenameFor(ctx context.Context, definition *event.Table, source event.TableName) error {
	plain := definition.PlainName(source)
	if e.Conn.Canonical(plain) == e.Conn.Canonical(e.Table.Name) {
		return nil
	}
	name, err := e.TableName(ctx, plain, "", source.String())
	if err != nil {
		return err
	}
	return e.Rename(ctx, name)
}
