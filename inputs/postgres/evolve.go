package postgres

import (
	"fmt"
	"maps"
	"slices"

	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/pgtext"
	"github.com/varve-cdc/varve/internal/schemadiff"
)

// The bits of pg_event_trigger_table_rewrite_reason that change values.
const (
	rewriteForDefault = 2
	rewriteForType    = 4
)

// evidence is what is known of how a table came to its new description.
type evidence struct {
	// inferred means that no trigger saw it happen.
	inferred bool
	// rewrite holds the reasons that the table was rewritten for.
	rewrite int
	using   bool
}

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
	before, after := t.reworded(next).define(r.version), next.define(r.version)
	shown := maps.Clone(lineage)
	maps.DeleteFunc(shown, func(name, old string) bool {
		return !slices.Contains(after.names, name) || !slices.Contains(before.names, old)
	})
	changes := schemadiff.Diff(before.Table, after.Table, shown)
	for _, c := range changes {
		c.Inferred = seen.inferred
		if added := next.column(c.Column); c.Type == event.AddColumn && lineage[c.Column] == "" {
			if fill := pgtext.OnlyElement(added.Missing); added.Missing != "" && !fill.Null {
				kind := added.eventType()
				c.Fill = new(pgtext.Decode(&kind, fill.Text))
			}
		}
		r.out.DDL(t.TableName, c)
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

// unseenRowChanges says how rows may have changed without row events, if so.
func (r *run) unseenRowChanges(t *table, next *relation, lineage schemadiff.Lineage, changes []*event.Change, seen evidence) string {
	if t.published() && (next.Membership != t.Membership || next.Filtered) {
		return r.unpublishedReason(next.Unfit)
	}
	for _, l := range next.Leaves {
		if old := t.leaf(l.OID); old == nil && l.Filled {
			return "the partition " + l.Name + " was attached with rows in it"
		} else if old != nil && old.Full && !l.Full && l.Obstacle != "" {
			return fmt.Sprintf("%s gave up REPLICA IDENTITY FULL, which would fail its writes now that %s; before-images may be unavailable", l.Name, l.Obstacle)
		}
	}
	for _, l := range t.Leaves {
		if l.Filled && next.leaf(l.OID) == nil {
			return "the partition " + l.Name + " was detached or dropped, and may have had rows in it"
		}
	}
	if !t.filled() {
		return ""
	}
	if seen.rewrite&rewriteForType != 0 && seen.using {
		return "a column's type was changed with USING"
	}
	for _, c := range changes {
		before, _ := c.Before.Column(c.Column)
		after, _ := c.ColumnAfter()
		switch {
		case c.Retypes() && seen.rewrite&rewriteForType != 0 && !before.Type.Widens(after.Type):
			return fmt.Sprintf("the values of %s were converted from %s to %s", c.Column, before.Declared, after.Declared)
		case c.Type != event.AddColumn || c.Fill != nil:
		case lineage[c.Column] != "":
			return "the column " + c.Column + " came into the stream with values in it"
		case seen.rewrite&rewriteForDefault != 0 || seen.rewrite != 0 && after.Default != "":
			return "the new column " + c.Column + " may have been filled with values that are not one constant"
		}
	}
	for _, c := range next.Columns {
		old := t.column(lineage[c.Name])
		if old == nil || !c.visible(r.version) {
			continue
		}
		if c.Generated != "" && c.Default != old.Default && seen.rewrite != 0 {
			return "the generated column " + c.Name + " was computed anew"
		}
		for id, words := range old.Wording {
			if now, ok := c.Wording[id]; ok && now != words {
				return "an enum label or a composite type of the column " + c.Name + " was changed"
			}
		}
	}
	return ""
}

func (r *run) unpublishedReason(unfit string) string {
	reason := "it was taken out of the publication " + r.object + ", or filtered there, so changes may be missing"
	if unfit != "" {
		reason += "; " + unfit
	}
	return reason
}

func (r *run) rename(t *table, name event.TableName, inferred bool) {
	r.vacate(name, t.OID)
	def := r.shapeOf(t).Table
	r.out.DDL(t.TableName, &event.Change{Type: event.RenameTable, NewName: &name, Inferred: inferred, Before: def, After: def})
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
			r.out.DDL(name, &event.Change{Type: event.DropTable, Inferred: true, Before: r.shapeOf(other).Table})
			r.forget(other)
			return
		}
		r.rename(other, event.TableName{Schema: name.Schema, Table: fmt.Sprintf("%s_%d", name.Table, other.OID)}, true)
		r.surveyDue.Store(true)
		return
	}
}

func (r *run) drop(t *table, inferred bool) {
	r.out.DDL(t.TableName, &event.Change{Type: event.DropTable, Inferred: inferred, Before: r.shapeOf(t).Table})
	r.forget(t)
}

// leave stops following a table. Its history stays as it is.
func (r *run) leave(t *table) {
	r.unindex(t)
	t.Status, t.Resync, t.Diverged = left, false, ""
	r.keep(t)
}

func (r *run) diverge(t *table, reason string) {
	def := r.shapeOf(t).Table
	r.out.DDL(t.TableName, schemadiff.Divergence(reason, def))
	t.Diverged = reason
	r.react(t)
	r.keep(t)
}

func (r *run) react(t *table) {
	if t.Resync = r.out.React(t.TableName, t.Diverged, t.Resync); t.Resync {
		r.surveyDue.Store(true)
	}
}
