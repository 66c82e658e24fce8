package postgres

import (
	"fmt"
	"maps"
	"slices"

	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/event/schemadiff"
)

// evolve takes a followed table to its next description, sending what changed.
func (r *run) evolve(t *table, next *relation, lineage schemadiff.Lineage, seen evidence) {
	if next.TableName != t.TableName {
		r.rename(t, next.TableName, seen.inferred)
		if r.baseline.Selection.Excludes(t.TableName) {
			r.leave(t)
			return
		}
	}
	t.exclude(next, lineage, r.baseline.Selection)
	for i := range next.Columns {
		if c := &next.Columns[i]; c.Missing == "" && lineage[c.Name] == "" {
			c.Missing = seen.missing[c.Name]
		}
	}
	t.passExtents(next, lineage, seen, r.catalog.text)
	before, after := t.reworded(next).define(r.style()), next.define(r.style())
	shown := maps.Clone(lineage)
	maps.DeleteFunc(shown, func(name, old string) bool {
		return !slices.Contains(after.names, name) || !slices.Contains(before.names, old)
	})
	changes := schemadiff.Diff(before.Table, after.Table, shown)
	for _, c := range changes {
		c.Inferred = seen.inferred
		if c.Type == event.AddColumn && lineage[c.Column] == "" {
			if fill := next.column(c.Column).olderRows(); !fill.Null {
				c.Fill = new(after.decode(slices.Index(after.names, c.Column), fill.Text))
			}
		}
		r.sendDDL(t, c)
	}
	reason := r.unseenRowChanges(t, next, lineage, changes, seen)
	for i := range next.Leaves {
		if old := t.leaf(next.Leaves[i].OID); old != nil {
			// A rewrite that no trigger reported must still show later.
			if next.Leaves[i].Filled = old.Filled; seen.rewrite == 0 && old.Filled {
				next.Leaves[i].File = old.File
			}
		}
	}
	if len(changes) > 0 && t.announced != nil {
		t.announced = after.Table
	}
	r.unindex(t)
	t.relation = *next
	r.keep(t)
	if reason != "" {
		r.diverge(t, reason)
	}
}

func (r *run) rename(t *table, name event.TableName, inferred bool) {
	r.vacate(name, t.OID)
	def := r.shapeOf(t).Table
	r.sendDDL(t, &event.Change{Type: event.RenameTable, NewName: &name, Inferred: inferred, Before: def, After: def})
	t.TableName, t.announced = name, nil
	r.keep(t)
}

// vacate makes way for a table that takes a name. Whichever table seems to hold
// it was renamed or dropped unseen, and has a stand-in name until that is known.
func (r *run) vacate(name event.TableName, taker oid) {
	for _, other := range r.tables {
		if other.TableName != name || other.OID == taker {
			continue
		}
		if other.Status == left {
			r.sendDDL(other, &event.Change{Type: event.DropTable, Inferred: true, Before: r.shapeOf(other).Table})
			r.forget(other)
			return
		}
		r.rename(other, event.TableName{Schema: name.Schema, Table: fmt.Sprintf("%s_%d", name.Table, other.OID)}, true)
		r.surveyDue.Store(true)
		return
	}
}

func (r *run) drop(t *table, inferred bool) {
	r.sendDDL(t, &event.Change{Type: event.DropTable, Inferred: inferred, Before: r.shapeOf(t).Table})
	r.forget(t)
}

// leave stops following a table. Its history stays as it is.
func (r *run) leave(t *table) {
	r.unindex(t)
	t.Status, t.Resync, t.Diverged = left, false, ""
	r.keep(t)
}
