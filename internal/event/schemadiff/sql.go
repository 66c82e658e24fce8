package schemadiff

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/varve-cdc/varve/internal/event"
)

// Event returns the ddl event for a change, writing its SQL if it has none.
func Event(name event.TableName, c *event.Change) *event.Event {
	if c.SQL == "" {
		c.SQL = SQL(name, c)
	}
	return &event.Event{Op: event.DDL, TableName: name, Change: c}
}

// EventIn is Event for a change that belongs to a known transaction.
func EventIn(tx event.Transaction, name event.TableName, c *event.Change) *event.Event {
	e := Event(name, c)
	e.Transaction = tx
	return e
}

// Divergence records that a table's rows changed without row events.
func Divergence(reason string, definition *event.Table) *event.Change {
	return &event.Change{Type: event.Diverged, Reason: reason, SQL: Comment(reason), Before: definition, After: definition}
}

// Resync records that a table's history breaks off, to start again.
func Resync(reason string, before, after *event.Table) *event.Change {
	return &event.Change{Type: event.Resync, Reason: reason, SQL: Comment(reason), Before: before, After: after}
}

// Patch records a change of the selected tables and columns.
func Patch(selection string) *event.Change {
	return &event.Change{Type: event.PatchReplication, SQL: Comment(selection)}
}

// Comment is the SQL of a change that no statement makes.
func Comment(text string) string { return "-- " + strings.Join(strings.Fields(text), " ") }

// SQL writes a change as a statement, from its definitions alone.
func SQL(name event.TableName, c *event.Change) string {
	table := qualified(name)
	alter := "ALTER TABLE " + table + " "
	column, _ := c.ColumnAfter()
	switch c.Type {
	case event.CreateTable:
		var parts []string
		for _, column := range c.After.Columns {
			parts = append(parts, columnSQL(column))
		}
		for _, constraint := range c.After.Constraints {
			parts = append(parts, constraintSQL(constraint))
		}
		return "CREATE TABLE " + table + " (" + strings.Join(parts, ", ") + ")"
	case event.DropTable:
		return "DROP TABLE " + table
	case event.TruncateTable:
		return "TRUNCATE TABLE " + table
	case event.RenameTable:
		if c.NewName.Table == name.Table {
			return alter + "SET SCHEMA " + ident(c.NewName.Schema)
		}
		return alter + "RENAME TO " + ident(c.NewName.Table)
	case event.AddColumn:
		return alter + "ADD COLUMN " + columnSQL(column)
	case event.DropColumn:
		return alter + "DROP COLUMN " + ident(c.Column)
	case event.RenameColumn:
		return alter + "RENAME COLUMN " + ident(c.Column) + " TO " + ident(c.NewColumn)
	case event.AlterColumn:
		return alter + "ALTER COLUMN " + ident(c.Column) + " " + alterationSQL(c, column)
	case event.AddPrimaryKey, event.AddUnique, event.AddCheck:
		if added, ok := onlyIn(c.After, c.Before); ok {
			return alter + "ADD " + constraintSQL(added)
		}
	case event.DropPrimaryKey, event.DropUnique, event.DropCheck:
		if dropped, ok := onlyIn(c.Before, c.After); ok {
			return alter + "DROP CONSTRAINT " + ident(dropped.Name)
		}
	default:
	}
	return Comment(string(c.Type) + " " + table)
}

func alterationSQL(c *event.Change, after event.Column) string {
	before, _ := c.Before.Column(c.Column)
	switch {
	case c.Retypes():
		return "TYPE " + cmp.Or(after.Declared, after.Type.String())
	case after.NotNull && !before.NotNull:
		return "SET NOT NULL"
	case before.NotNull && !after.NotNull:
		return "DROP NOT NULL"
	case after.Default == "":
		return "DROP DEFAULT"
	}
	return "SET DEFAULT " + after.Default
}

func onlyIn(t, other *event.Table) (event.Constraint, bool) {
	if t != nil && other != nil {
		for _, c := range t.Constraints {
			if !slices.ContainsFunc(other.Constraints, func(o event.Constraint) bool { return o.Name == c.Name }) {
				return c, true
			}
		}
	}
	return event.Constraint{}, false
}

func columnSQL(c event.Column) string {
	text := ident(c.Name) + " " + cmp.Or(c.Declared, c.Type.String())
	if c.Default != "" {
		text += " DEFAULT " + c.Default
	}
	if c.NotNull {
		text += " NOT NULL"
	}
	return text
}

func constraintSQL(c event.Constraint) string {
	if c.SQL == "" {
		names := make([]string, len(c.Columns))
		for i, name := range c.Columns {
			names[i] = ident(name)
		}
		c.SQL = strings.ToUpper(strings.ReplaceAll(string(c.Kind), "_", " ")) + " (" + strings.Join(names, ", ") + ")"
	}
	return "CONSTRAINT " + ident(c.Name) + " " + c.SQL
}

func qualified(name event.TableName) string {
	if name.Schema == "" {
		return ident(name.Table)
	}
	return ident(name.Schema) + "." + ident(name.Table)
}

var (
	plainName = regexp.MustCompile(`^[a-z_][a-z0-9_]*$`)
	reserved  = strings.Fields(`all and any array as asc both case cast check collate column constraint create default
		desc distinct do else end except false fetch for foreign from grant group having in intersect into is join leading
		left like limit not null offset on only or order primary references right select some table then to trailing true
		union unique user using when where window with`)
)

func ident(name string) string {
	if plainName.MatchString(name) && !slices.Contains(reserved, name) {
		return name
	}
	return `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
}
