package postgres

import (
	"context"
	"slices"

	"github.com/jackc/pglogrepl"

	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/event/schemadiff"
)

// wireTable is a Relation message: the layout of the rows that follow it.
type wireTable struct {
	*pglogrepl.RelationMessage
	// fresh means that no row has followed yet, so that its name is current.
	// The server does not send it again when only a schema is renamed.
	fresh bool
	// placed means that the catalog has been asked whose partition it is.
	placed bool

	// The binding to a table's shape: for each wire column, its place or -1.
	shape  *shape
	places []int
	leaf   *leaf
}

// learnLayout takes in a Relation message, whose names are in the database's encoding.
func (d *decoder) learnLayout(ctx context.Context, m *pglogrepl.RelationMessage) (err error) {
	names := []*string{&m.Namespace, &m.RelationName}
	for _, c := range m.Columns {
		names = append(names, &c.Name)
	}
	for _, name := range names {
		*name, err = d.catalog.text.approximate(ctx, *name)
		if err != nil {
			return err
		}
	}
	d.wire[m.RelationID] = &wireTable{RelationMessage: m, fresh: true}
	return nil
}

// bind returns the followed table that w's rows belong to, if any. Rows are
// matched to columns by name, and a layout that the definition does not
// explain is a schema change that no trigger reported.
func (d *decoder) bind(ctx context.Context, w *wireTable) (*table, error) {
	if d.byLeaf[w.RelationID] == nil && !w.placed {
		if err := d.place(ctx, w); err != nil {
			return nil, err
		}
	}
	t := d.byLeaf[w.RelationID]
	if t == nil || w.shape != nil && w.shape == t.shape {
		return t, nil
	}
	name := event.TableName{Schema: w.Namespace, Table: w.RelationName}
	renamed := w.fresh && w.RelationID == t.OID && name != t.TableName
	if renamed || !d.explains(t, w) {
		if err := d.infer(ctx, t, w, renamed); err != nil || t.Status != following {
			return nil, err
		}
	}
	w.fresh, w.shape, w.leaf, w.places = false, d.shapeOf(t), t.leaf(w.RelationID), w.places[:0]
	for _, c := range w.Columns {
		w.places = append(w.places, slices.Index(w.shape.names, c.Name))
	}
	return t, nil
}

func (d *decoder) streamed(t *table) []column {
	return slices.DeleteFunc(slices.Clone(t.Columns), func(c column) bool { return !c.streams(d.version) })
}

func (d *decoder) explains(t *table, w *wireTable) bool {
	columns := d.streamed(t)
	if len(columns) != len(w.Columns) {
		return false
	}
	for i, sent := range w.Columns {
		c := &columns[i]
		if t.Partitioned { // A partition has its own order.
			c = t.column(sent.Name)
		}
		if c == nil || c.Name != sent.Name || c.TypeOID != sent.DataType || c.TypeMod != sent.TypeModifier {
			return false
		}
	}
	return true
}

// infer follows a change from the Relation message alone. It takes a renamed
// column for one dropped and one added, which backs up rather than guesses.
func (d *decoder) infer(ctx context.Context, t *table, w *wireTable, renamed bool) error {
	var before, after []string
	for _, c := range d.streamed(t) {
		before = append(before, c.Name)
	}
	for _, c := range w.Columns {
		after = append(after, c.Name)
	}
	if t.Partitioned {
		slices.SortStableFunc(after, func(a, b string) int {
			place := func(name string) int { return (slices.Index(before, name) + len(before) + 1) % (len(before) + 1) }
			return place(a) - place(b)
		})
	}
	lineage := schemadiff.ByName(before, after)
	// Any new column may be an excluded one under a new name.
	vanished := ""
	for _, c := range d.streamed(t) {
		if c.ExcludedBy != "" && lineage[c.Name] == "" {
			vanished = c.ExcludedBy
		}
	}
	next := t.clone()
	next.Columns = nil
	for _, name := range after {
		sent := w.Columns[slices.IndexFunc(w.Columns, func(c *pglogrepl.RelationMessageColumn) bool { return c.Name == name })]
		c := column{Name: name, ExcludedBy: vanished}
		if lineage[name] != "" {
			c = *t.column(name)
		} else if vanished != "" {
			d.log.Warnf("The new column %s of %s is excluded, since it may be %s under a new name", name, t.TableName, vanished)
		}
		if c.TypeOID != sent.DataType || c.TypeMod != sent.TypeModifier {
			c.TypeOID = sent.DataType
			c.TypeMod = sent.TypeModifier
			c.Wording = nil
			c.Enum = false
			if err := d.catalog.spellType(ctx, &c); err != nil {
				return err
			}
		}
		next.Columns = append(next.Columns, c)
	}
	for _, c := range t.Columns {
		if !c.streams(d.version) && next.column(c.Name) == nil {
			next.Columns = append(next.Columns, c)
			lineage[c.Name] = c.Name
		}
	}
	if renamed {
		next.TableName = event.TableName{Schema: w.Namespace, Table: w.RelationName}
	}
	d.evolve(t, next, lineage, evidence{inferred: true, rewrite: rewriteForDefault | rewriteForType})
	d.surveyDue.Store(true)
	return nil
}
