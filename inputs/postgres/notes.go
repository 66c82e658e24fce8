package postgres

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/varve-cdc/varve/internal/source/life"

	"github.com/varve-cdc/varve/internal/event"
)

// note is a row that our event trigger wrote; see trigger.sql. Its JSON is a
// stored format, since a backlog may hold the notes of any earlier release.
type note struct {
	// Format is zero in format 1.
	Format int `json:"format"`

	// Root is the table that a statement has changed, or one of whose partitions.
	// The note has only what the statement may have changed of it.
	Root       oid       `json:"root"`
	Definition *relation `json:"definition"`
	Leaves     []leaf    `json:"leaves"`
	// Detached holds relations that are no partitions of it any more, among others that never were.
	Detached []oid `json:"detached"`
	// Wordings holds columns' Wording by their numbers, after a change to a type.
	Wordings map[string]map[string]string `json:"wordings"`
	// Table is how format 1 gives all of the above: whole.
	Table *relation `json:"table"`

	// Born means that the statement created the table. Rows is then the prefix
	// of the logical messages that carry the rows it was created with.
	Born bool   `json:"born"`
	Rows string `json:"rows"`
	// Stale means that the transaction's snapshot was too old to describe the table.
	Stale bool `json:"stale"`
	// Names then holds the names of the columns that it changed, by their numbers. A dropped one has none.
	Names map[string]string `json:"names"`

	Dropped     []oid             `json:"dropped"`
	Unpublished []event.TableName `json:"unpublished"`

	// Schema is the new name of the schema that Members are in.
	Schema  string `json:"schema"`
	Members []oid  `json:"members"`

	// Rewritten is a leaf that is about to be rewritten. The rest becomes evidence.
	Rewritten oid               `json:"rewritten"`
	Reason    int               `json:"reason"`
	Missing   map[string]string `json:"missing"`
	conversions
	// Query is a digest of the query string. Searched means that an earlier note has its conversions.
	Query    string `json:"query"`
	Searched bool   `json:"searched"`
}

func (d *decoder) parseNote(ctx context.Context, raw string) (n note, err error) {
	text, err := d.catalog.text.approximate(ctx, raw)
	if err != nil {
		return n, err
	}
	if err := json.Unmarshal([]byte(text), &n); err != nil {
		return n, fmt.Errorf("a row of %s.notes is not one that our trigger writes: %w", d.triggerSchema, err)
	}
	if n.Table != nil {
		n.Root = n.Table.OID
	}
	return n, nil
}

// readNote acts on a note, unless an earlier session has.
func (d *decoder) readNote(ctx context.Context, raw string, isNew bool) error {
	n, err := d.parseNote(ctx, raw)
	if err != nil {
		return err
	}
	if n.Rows != "" {
		d.tx.born = bornRows{table: n.Root, prefix: n.Rows, inUTF8: n.Table != nil}
	}
	if !isNew {
		d.recallEvidence(n)
		return nil
	}
	if n.Format >= 2 && d.baseline.PoolSince == 0 {
		return d.switchToPool(ctx)
	}
	if err := d.roomForNote(ctx); err != nil {
		return err
	}
	d.moveToMessage()
	d.gatherEvidence(n)
	d.dropObjects(n.Dropped)
	d.noteUnpublished(n.Unpublished)
	d.renameSchema(n.Members, n.Schema)
	if n.Root != 0 {
		d.redefine(n)
	}
	return nil
}

// finishNotes comes at a transaction's end.
func (tr *tracker) finishNotes() {
	for _, id := range slices.Sorted(maps.Keys(tr.tx.rewrites)) {
		t, changesValues := tr.byLeaf[id], tr.tx.rewrites[id].rewrite&(rewriteForDefault|rewriteForType) != 0
		if t != nil && t.filled() && changesValues {
			tr.diverge(t, "it was rewritten by a statement that the event trigger could not describe")
			tr.surveyDue.Store(true)
		}
	}
	tr.releaseHeld()
}

func (tr *tracker) noteUnpublished(names []event.TableName) {
	for _, name := range names {
		for _, t := range tr.tablesWhere(func(t *table) bool { return t.TableName == name && t.Status == following && t.published() }) {
			t.Membership = 0
			tr.diverge(t, tr.unpublishedReason(""))
			tr.surveyDue.Store(true)
		}
	}
}

func (tr *tracker) renameSchema(members []oid, schema string) {
	for _, id := range members {
		t := tr.tables[id]
		if t == nil || t.Status != following {
			tr.surveyDue.Store(true)
		} else if t.Schema != schema {
			next := t.clone()
			next.Schema = schema
			tr.evolve(t, next, t.lineageOf(next), evidence{})
		}
	}
}

// redefine follows a note on one table.
func (tr *tracker) redefine(n note) {
	t := tr.tables[n.Root]
	switch {
	case t == nil && n.Born:
		tr.takeOnNewborn(n.applyTo(&relation{}), n)
	case t == nil || t.Status != following:
		tr.surveyDue.Store(true)
	case n.Stale && n.Table != nil:
		tr.spendEvidence(n)
		tr.surveyDue.Store(true)
	default:
		next := n.applyTo(&t.relation)
		tr.absorbPartitions(next)
		// A detached partition is a table that may be selected, and an unfit one must leave the publication.
		if n.Stale || next.Unfit != t.Unfit || slices.ContainsFunc(t.Leaves, func(l leaf) bool { return next.leaf(l.OID) == nil }) {
			tr.surveyDue.Store(true)
		}
		seen := tr.tx.rewrites[t.OID]
		tr.spendEvidence(n)
		tr.evolve(t, next, t.lineageOf(next), seen)
	}
}

// applyTo returns a table as the note leaves it.
func (n *note) applyTo(known *relation) *relation {
	if n.Table != nil {
		n.Table.inherit(known)
		return n.Table
	}
	next := known.clone()
	if n.Definition != nil {
		n.Definition.Leaves = next.Leaves
		next = n.Definition
		next.inherit(known)
	}
	detached := slices.Sorted(slices.Values(n.Detached))
	next.Leaves = slices.DeleteFunc(next.Leaves, func(l leaf) bool {
		_, found := slices.BinarySearch(detached, l.OID)
		return found
	})
	for _, l := range n.Leaves {
		next.putLeaf(l)
	}
	next.judgeFitness()
	for i := range next.Columns {
		if wording, ok := n.Wordings[strconv.Itoa(next.Columns[i].Num)]; ok {
			next.Columns[i].Wording = wording
		}
		if name, ok := n.Names[strconv.Itoa(next.Columns[i].Num)]; ok {
			next.Columns[i].Name = name
		}
	}
	next.Columns = slices.DeleteFunc(next.Columns, func(c column) bool { return c.Name == "" })
	return next
}

// inherit fills in what a note may lack of columns that were known before it.
func (r *relation) inherit(known *relation) {
	for i := range r.Columns {
		c := &r.Columns[i]
		old := known.earlier(*c)
		if old == nil || old.TypeOID != c.TypeOID {
			continue
		}
		if c.Delimiter == "" {
			c.Delimiter = old.Delimiter
		}
		if c.Missing == "" && r.Partitioned {
			c.Missing = old.Missing
		}
	}
}

// takeOnNewborn starts the history of a table that a statement has just created.
func (tr *tracker) takeOnNewborn(born *relation, n note) {
	// The trigger leaves a table that it could follow unpublished only if no publication was free.
	missed := n.Table == nil && born.Membership == 0 && born.Unfit == ""
	if !tr.baseline.Selection.Selects(born.TableName) || !born.published() && !missed {
		tr.surveyDue.Store(true)
		return
	}
	tr.vacate(born.TableName, born.OID)
	t := &table{Status: following, Record: life.Record{SelectedAs: born.TableName}}
	t.exclude(born, nil, tr.baseline.Selection)
	t.relation = *born
	t.startExtents()
	tr.Keep(t)
	tr.mentionUnstreamed(t)
	tr.mentionObstacles(t)
	tr.sendCreation(t)
	if n.Table != nil {
		// A window that format 1 stored in one output must be repeated alike for another.
		tr.releaseHeld()
	}
	if missed {
		t.Resync = true
		tr.diverge(t, "it could not be published when it was created, so its changes are missing until its snapshot")
	}
}

func (tr *tracker) mentionObstacles(t *table) {
	for _, l := range t.Leaves {
		if l.Obstacle != "" && !tr.keepIdentity {
			tr.life.Mention(fmt.Sprintf("%s is followed without whole before-images: REPLICA IDENTITY FULL would fail its writes, because %s", t.TableName, l.Obstacle))
		}
	}
}

// absorbPartitions ends the history of tables that have become partitions.
func (tr *tracker) absorbPartitions(root *relation) {
	for _, l := range root.Leaves {
		t := tr.byLeaf[l.OID]
		switch {
		case t == nil || t.OID == root.OID:
		case tr.isHeld(t):
			tr.discardHeld(t)
			tr.forget(t)
		default:
			tr.drop(t, true)
		}
	}
}

func (tr *tracker) dropObjects(dropped []oid) {
	if len(dropped) == 0 {
		return
	}
	for _, id := range dropped {
		if t := tr.tables[id]; t != nil && t.Status == following {
			tr.drop(t, false)
		}
	}
	isDropped := func(id oid) bool { _, found := slices.BinarySearch(dropped, id); return found }
	droppedLeaf := func(l leaf) bool { return isDropped(l.OID) }
	droppedIndex := func(k constraint) bool { return isDropped(k.OID) }
	for _, t := range tr.tablesWhere(func(t *table) bool {
		return t.Status == following && (slices.ContainsFunc(t.Leaves, droppedLeaf) || slices.ContainsFunc(t.UniqueIndexes, droppedIndex))
	}) {
		next := t.clone()
		next.Leaves, next.UniqueIndexes = slices.DeleteFunc(next.Leaves, droppedLeaf), slices.DeleteFunc(next.UniqueIndexes, droppedIndex)
		tr.evolve(t, next, t.lineageOf(next), evidence{})
	}
}

// truncate handles a TRUNCATE of the leaves with these OIDs.
func (tr *tracker) truncate(leaves []oid) {
	var done []*table
	for _, id := range leaves {
		t := tr.byLeaf[id]
		if t == nil || slices.Contains(done, t) {
			continue
		}
		done = append(done, t)
		whole, emptied := true, ""
		for i := range t.Leaves {
			l := &t.Leaves[i]
			if !slices.Contains(leaves, l.OID) && !slices.Contains(leaves, t.OID) {
				whole = false
				continue
			}
			if l.Filled {
				emptied = l.Name
			}
			l.Filled, l.File = false, 0
		}
		if whole {
			def := tr.shapeOf(t).Table
			tr.sendDDL(t, &event.Change{Type: event.TruncateTable, Before: def, After: def})
		} else if emptied != "" {
			tr.diverge(t, "the partition "+emptied+" was truncated, and may have had rows in it")
		}
		tr.Keep(t)
	}
}
