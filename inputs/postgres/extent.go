package postgres

import (
	"strings"

	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/event/schemadiff"
)

// extent is what is known of all the values that a text column has held. It
// tells whether shortening the column can have cut any, which the server does
// without a word. Its JSON is a stored format.
type extent struct {
	// Longest is in characters, as the server counts them.
	Longest int `json:"longest,omitempty"`
	// Spaced means that some value ended in a space.
	Spaced bool `json:"spaced,omitempty"`
}

// add takes a value in, and reports whether that changed the extent.
func (e *extent) add(value string, text *transcoder) bool {
	before := *e
	if len(value) > e.Longest {
		e.Longest = max(e.Longest, text.length(value))
	}
	e.Spaced = e.Spaced || strings.HasSuffix(value, " ")
	return *e != before
}

// survives reports whether every value is the same in a column of that length. A
// cast cuts whatever is too long. Without one, the server cuts only spaces, and
// refuses any other value.
func (e *extent) survives(length int, cast bool) bool {
	return e != nil && (e.Longest <= length || !cast && !e.Spaced)
}

// measure adds a row to the extents of its columns, and reports whether any changed.
func (s *shape) measure(row event.Image, text *transcoder) (changed bool) {
	for i, e := range s.extents {
		if e != nil && e.add(row.Values[i].Text, text) {
			changed = true
		}
	}
	return changed
}

func (c *column) isPlainText() bool {
	kind := c.declaredType()
	return kind.Kind == event.KindText && !kind.Padded && c.ExcludedBy == ""
}

// startExtents is for a table whose every row is about to be seen.
func (r *relation) startExtents() {
	for i := range r.Columns {
		if c := &r.Columns[i]; c.isPlainText() {
			c.Extent = &extent{}
		}
	}
}

func (r *relation) forgetExtents() {
	for i := range r.Columns {
		r.Columns[i].Extent = nil
	}
}

// passExtents gives the columns of next, a later state of the table, the extents that still hold.
func (t *table) passExtents(next *relation, lineage schemadiff.Lineage, seen evidence, text *transcoder) {
	for i := range next.Columns {
		c := &next.Columns[i]
		old := t.column(lineage[c.Name])
		switch {
		case !c.isPlainText():
			c.Extent = nil
		case old != nil:
			c.Extent = old.Extent
		case !seen.inferred:
			// A new column is NULL or a constant. Anything else is a divergence, which forgets this.
			c.Extent = &extent{}
			c.Extent.add(c.olderRows().Text, text)
		}
	}
}
