package postgres

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"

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

func (r *run) parseNote(ctx context.Context, raw string) (n note, err error) {
	text, err := r.catalog.text.approximate(ctx, raw)
	if err != nil {
		return n, err
	}
	if err := json.Unmarshal([]byte(text), &n); err != nil {
		return n, fmt.Errorf("a row of %s.notes is not one that our trigger writes: %w", r.triggerSchema, err)
	}
	if n.Table != nil {
		n.Root = n.Table.OID
	}
	return n, nil
}

// readNote acts on a note, unless an earlier session has.
func (r *run) readNote(ctx context.Context, raw string, isNew bool) error {
	n, err := r.parseNote(ctx, raw)
	if err != nil {
		return err
	}
	if n.Rows != "" {
		r.tx.born = bornRows{table: n.Root, prefix: n.Rows, inUTF8: n.Table != nil}
	}
	if !isNew {
		r.recallEvidence(n)
		return nil
	}
	if n.Format >= 2 && r.baseline.PoolSince == 0 {
		return r.switchToPool(ctx)
	}
	if err := r.roomForNote(ctx); err != nil {
		return err
	}
	r.moveToMessage()
	r.gatherEvidence(n)
	r.dropObjects(n.Dropped)
	r.noteUnpublished(n.Unpublished)
	r.renameSchema(n.Members, n.Schema)
	if n.Root != 0 {
		r.redefine(n)
	}
	return nil
}

// finishNotes comes at a transaction's end.
func (r *run) finishNotes() {
	for _, id := range slices.Sorted(maps.Keys(r.tx.rewrites)) {
		t, changesValues := r.byLeaf[id], r.tx.rewrites[id].rewrite&(rewriteForDefault|rewriteForType) != 0
		if t != nil && t.filled() && changesValues {
			r.diverge(t, "it was rewritten by a statement that the event trigger could not describe")
			r.surveyDue.Store(true)
		}
	}
	r.releaseHeld()
}

func (r *run) noteUnpublished(names []event.TableName) {
	for _, name := range names {
		for _, t := range r.tablesWhere(func(t *table) bool { return t.TableName == name && t.Status == following && t.published() }) {
			t.Membership = 0
			r.diverge(t, r.unpublishedReason(""))
			r.surveyDue.Store(true)
		}
	}
}

func (r *run) renameSchema(members []oid, schema string) {
	for _, id := range members {
		t := r.tables[id]
		if t == nil || t.Status != following {
			r.surveyDue.Store(true)
		} else if t.Schema != schema {
			next := t.clone()
			next.Schema = schema
			r.evolve(t, next, t.lineageOf(next), evidence{})
		}
	}
}

// redefine follows a note on one table.
func (r *run) redefine(n note) {
	t := r.tables[n.Root]
	switch {
	case t == nil && n.Born:
		r.takeOnNewborn(n.applyTo(&relation{}), n)
	case t == nil || t.Status != following:
		r.surveyDue.Store(true)
	case n.Stale && n.Table != nil:
		r.spendEvidence(n)
		r.surveyDue.Store(true)
	default:
		next := n.applyTo(&t.relation)
		r.absorbPartitions(next)
		// A detached partition is a table that may be selected, and an unfit one must leave the publication.
		if n.Stale || next.Unfit != t.Unfit || slices.ContainsFunc(t.Leaves, func(l leaf) bool { return next.leaf(l.OID) == nil }) {
			r.surveyDue.Store(true)
		}
		seen := r.tx.rewrites[t.OID]
		r.spendEvidence(n)
		r.evolve(t, next, t.lineageOf(next), seen)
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
func (r *run) takeOnNewborn(born *relation, n note) {
	// The trigger leaves a table that it could follow unpublished only if no publication was free.
	missed := n.Table == nil && born.Membership == 0 && born.Unfit == ""
	if !r.baseline.Selection.Selects(born.TableName) || !born.published() && !missed {
		r.surveyDue.Store(true)
		return
	}
	r.vacate(born.TableName, born.OID)
	t := &table{Status: following, SelectedAs: born.TableName}
	t.exclude(born, nil, r.baseline.Selection)
	t.relation = *born
	t.startExtents()
	r.keep(t)
	r.mentionUnstreamed(t)
	r.mentionObstacles(t)
	r.sendCreation(t)
	if n.Table != nil {
		// A window that format 1 stored in one output must be repeated alike for another.
		r.releaseHeld()
	}
	if missed {
		t.Resync = true
		r.diverge(t, "it could not be published when it was created, so its changes are missing until its snapshot")
	}
}

func (r *run) mentionObstacles(t *table) {
	for _, l := range t.Leaves {
		if l.Obstacle != "" && !r.keepIdentity {
			r.out.Mention(fmt.Sprintf("%s is followed without whole before-images: REPLICA IDENTITY FULL would fail its writes, because %s", t.TableName, l.Obstacle))
		}
	}
}

// absorbPartitions ends the history of tables that have become partitions.
func (r *run) absorbPartitions(root *relation) {
	for _, l := range root.Leaves {
		t := r.byLeaf[l.OID]
		switch {
		case t == nil || t.OID == root.OID:
		case r.isHeld(t):
			r.discardHeld(t)
			r.forget(t)
		default:
			r.drop(t, true)
		}
	}
}

func (r *run) dropObjects(dropped []oid) {
	if len(dropped) == 0 {
		return
	}
	for _, id := range dropped {
		if t := r.tables[id]; t != nil && t.Status == following {
			r.drop(t, false)
		}
	}
	isDropped := func(id oid) bool { _, found := slices.BinarySearch(dropped, id); return found }
	droppedLeaf := func(l leaf) bool { return isDropped(l.OID) }
	droppedIndex := func(k constraint) bool { return isDropped(k.OID) }
	for _, t := range r.tablesWhere(func(t *table) bool {
		return t.Status == following && (slices.ContainsFunc(t.Leaves, droppedLeaf) || slices.ContainsFunc(t.UniqueIndexes, droppedIndex))
	}) {
		next := t.clone()
		next.Leaves, next.UniqueIndexes = slices.DeleteFunc(next.Leaves, droppedLeaf), slices.DeleteFunc(next.UniqueIndexes, droppedIndex)
		r.evolve(t, next, t.lineageOf(next), evidence{})
	}
}

// truncate handles a TRUNCATE of the leaves with these OIDs.
func (r *run) truncate(leaves []oid) {
	var done []*table
	for _, id := range leaves {
		t := r.byLeaf[id]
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
			def := r.shapeOf(t).Table
			r.sendDDL(t, &event.Change{Type: event.TruncateTable, Before: def, After: def})
		} else if emptied != "" {
			r.diverge(t, "the partition "+emptied+" was truncated, and may have had rows in it")
		}
		r.keep(t)
	}
}
