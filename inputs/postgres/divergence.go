package postgres

import (
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/event/schemadiff"
)

// unseenRowChanges says how rows may have changed without row events, if so.
func (tr *tracker) unseenRowChanges(t *table, next *relation, lineage schemadiff.Lineage, changes []*event.Change, seen evidence) string {
	if t.published() && (next.Membership != t.Membership || !next.published()) {
		return tr.unpublishedReason(next.Unfit)
	}
	if reason := partitionsMoved(&t.relation, next); reason != "" || !t.filled() {
		return reason
	}
	if seen.rewrite&rewriteForType != 0 && seen.Using {
		return "a column's type was changed with USING"
	}
	for _, name := range seen.ViaText {
		// How other types print depends on the migration's settings.
		if c := next.column(name); c != nil && !c.Enum && seen.rewrite&rewriteForType != 0 {
			return "the values of " + name + " were converted through text"
		}
	}
	for _, c := range changes {
		if reason := tr.valuesChanged(c, next, lineage, seen); reason != "" {
			return reason
		}
	}
	for _, c := range next.Columns {
		if old := t.column(lineage[c.Name]); old != nil && c.visible(tr.version) {
			if reason := textChanged(old, &c, seen); reason != "" {
				return reason
			}
		}
	}
	return ""
}

func partitionsMoved(old, next *relation) string {
	for _, l := range next.Leaves {
		if was := old.leaf(l.OID); was == nil && l.Filled {
			return "the partition " + l.Name + " was attached with rows in it"
		} else if was != nil && was.Full && !l.Full && l.Obstacle != "" {
			return fmt.Sprintf("%s gave up REPLICA IDENTITY FULL, which would fail its writes now that %s; before-images may be unavailable",
				l.Name, l.Obstacle)
		}
	}
	for _, l := range old.Leaves {
		if l.Filled && next.leaf(l.OID) == nil {
			return "the partition " + l.Name + " was detached or dropped, and may have had rows in it"
		}
	}
	return ""
}

// valuesChanged judges one schema change of a table that has rows.
func (tr *tracker) valuesChanged(c *event.Change, next *relation, lineage schemadiff.Lineage, seen evidence) string {
	before, _ := c.Before.Column(c.Column)
	after, _ := c.ColumnAfter()
	switch {
	case c.Retypes() && seen.rewrite&rewriteForType != 0 && !keepsValues(before.Type, after.Type, next.column(after.Name), seen):
		return fmt.Sprintf("the values of %s were converted from %s to %s", c.Column, before.Declared, after.Declared)
	case c.Retypes() && seen.rewrite == 0 && (isObjectID(before) || isObjectID(after)):
		return fmt.Sprintf("the values of %s print differently as %s", c.Column, after.Declared)
	case c.Type != event.AddColumn:
	case c.Fill != nil && tr.catalog.text.needed() && strings.ContainsRune(c.Fill.Text, utf8.RuneError):
		return "the new column " + c.Column + " was filled with a value that has no UTF-8 form"
	case c.Fill != nil:
	case lineage[c.Column] != "":
		return "the column " + c.Column + " came into the stream with values in it"
	case seen.rewrite&rewriteForDefault != 0 || seen.rewrite != 0 && !seen.missingKnown && after.Default != "":
		return "the new column " + c.Column + " may have been filled with values that are not one constant"
	}
	return ""
}

// isObjectID reports whether a column has one of the types that share their bits with integer, and so convert without a rewrite.
func isObjectID(c event.Column) bool {
	return objectIDTypes.MatchString(c.Declared)
}

var objectIDTypes = regexp.MustCompile(`^(oid|reg(class|collation|config|dictionary|namespace|oper|operator|proc|procedure|role|type))$`)

// keepsValues reports whether a conversion without an expression of its own left every value as it was.
func keepsValues(from, to event.Type, converted *column, seen evidence) bool {
	if seen.Cast && converted.readsAsText() && !converted.Enum {
		return false // A type such as hstore respells the text that it is given.
	}
	if from.Widens(to) {
		return true
	}
	shortened := from.Kind == event.KindText && to.Kind == event.KindText && !from.Padded && !to.Padded
	return shortened && !seen.inferred && converted.Extent.survives(to.Length, seen.Cast)
}

// readsAsText reports whether events give the column as text only because they do not know its type.
func (c *column) readsAsText() bool {
	return c.declaredType().Native == "text" && c.Declared != "text"
}

// textChanged tells whether the same stored value now prints differently.
func textChanged(old, c *column, seen evidence) string {
	if c.Generated != "" && c.Default != old.Default && seen.rewrite != 0 {
		return "the generated column " + c.Name + " was computed anew"
	}
	if c.TypeOID == old.TypeOID && c.Delimiter != old.Delimiter && c.declaredType().Native == "text[]" {
		return "the elements of the arrays in " + c.Name + " were not told apart"
	}
	for id, words := range old.Wording {
		if now, ok := c.Wording[id]; ok && now != words {
			return "an enum label or a composite type of the column " + c.Name + " was changed"
		}
	}
	return ""
}

func (tr *tracker) unpublishedReason(unfit string) string {
	reason := "it was taken out of the publication " + tr.object + ", or filtered there, so changes may be missing"
	if unfit != "" {
		reason += "; " + unfit
	}
	return reason
}

func (tr *tracker) diverge(t *table, reason string) {
	tr.releaseHeld()
	tr.life.Diverge(t, reason)
	if t.Resync {
		tr.surveyDue.Store(true)
	}
}
