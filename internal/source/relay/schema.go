package relay

import (
	"cmp"
	"strings"

	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/event/schemadiff"
	"github.com/varve-cdc/varve/internal/source/life"
)

func (r *Relay) infer(t *table, row *event.Event) {
	if t.Definition.Equal(row.Definition) {
		t.Definition = row.Definition
		return
	}
	var changes []*event.Change
	if t.Definition != nil {
		changes = schemadiff.Diff(t.Definition, row.Definition, schemadiff.ByName(t.Definition.Names(), row.Definition.Names()))
	}
	if len(changes) == 0 {
		t.Definition = row.Definition
		r.keep(t)
		if t.selected {
			r.send(&event.Event{
				Op:         event.Define,
				TableName:  t.TableName,
				Key:        t.shown.Key,
				Definition: t.shown,
				Snapshot:   row.Snapshot && r.snapshot && !t.HasRows,
			})
		}
		return
	}
	for _, c := range changes {
		c.Inferred = true
	}
	r.Change(t.TableName, changes, row.Transaction)
}

// Change sends schema changes that came without word of what they did to the
// rows, and marks the table as diverged if they may have changed some.
func (r *Relay) Change(name event.TableName, changes []*event.Change, tx event.Transaction) {
	t := r.tables[name]
	reason := ""
	vanished := ""
	for _, c := range changes {
		before, _ := c.Before.Column(c.Column)
		after, _ := c.ColumnAfter()
		switch {
		case c.Type == event.DropColumn && c.Inferred:
			vanished = cmp.Or(r.excluding(t, c.Column), vanished)
		case c.Type == event.AddColumn && vanished != "":
			r.log.Warn(life.PresumedRename(name, c.Column, vanished))
			t.exclude(c.Column, vanished)
		case r.excluding(t, c.Column) != "":
		case c.Type == event.AddColumn && c.Fill == nil && (c.Inferred || after.Default != "" || after.NotNull):
			reason = "the source does not say what the new column " + c.Column + " holds in the existing rows"
		case c.Retypes() && !before.Type.Widens(after.Type):
			reason = "the values of " + c.Column + " were converted to another type"
		}
		r.sendDDL(t, schemadiff.EventIn(tx, t.TableName, c))
	}
	if reason != "" && t.HasRows {
		r.sendDDL(t, schemadiff.EventIn(tx, t.TableName, schemadiff.Divergence(reason, t.Definition)))
	}
}

func (r *Relay) sendDDL(t *table, e *event.Event) {
	c, wasSelected := *e.Change, t.selected
	hidden := c.Column != "" && r.excluding(t, c.Column) != ""
	c.Before = r.show(t, c.Before)
	switch c.Type {
	case event.RenameColumn:
		if hidden {
			t.exclude(c.NewColumn, r.excluding(t, c.Column))
			delete(t.Excluded, c.Column)
		} else if r.excluding(t, c.NewColumn) != "" {
			c.Type = event.DropColumn
			c.NewColumn = ""
			c.Inferred = true
			c.SQL = ""
		}
	case event.RenameTable:
		r.forget(t)
		t.TableName = *c.NewName
	case event.Diverged:
		t.Diverged = c.Reason
	case event.Resync, event.CreateTable, event.TruncateTable:
		t.Diverged, t.HasRows = "", false
	default:
	}
	if c.After != nil || c.Column != "" {
		t.Definition = c.After
	}
	r.keep(t)
	if c.Type == event.DropTable {
		r.forget(t)
	}
	c.After = r.show(t, c.After)
	// Its own SQL may name an excluded column, and a constraint on one is hidden.
	if c.After != e.Change.After && c.Type != event.Diverged && c.Type != event.Resync {
		hidden = hidden || strings.Contains(string(c.Type), "KEY") && c.Before.Equal(c.After) ||
			strings.Contains(string(c.Type), "CHECK") && c.Before.Equal(c.After)
		c.SQL = schemadiff.SQL(e.TableName, &c)
	}
	if wasSelected && !hidden {
		e.Change = &c
		r.send(e)
		if c.Type == event.Diverged {
			r.alarm.Raise(t.TableName, &t.Record)
		}
	}
}
