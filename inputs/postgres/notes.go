package postgres

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/varve-cdc/varve/internal/event"
)

// note is a row that our event trigger wrote. See trigger.sql.
type note struct {
	Table *relation `json:"table"`
	// Born means that the statement created Table. Rows is then the prefix of
	// the logical messages that carry the rows it was created with.
	Born bool   `json:"born"`
	Rows string `json:"rows"`
	// Stale means that Table was described from an outdated snapshot.
	Stale bool `json:"stale"`

	Dropped     []oid             `json:"dropped"`
	Unpublished []event.TableName `json:"unpublished"`

	Rewritten oid  `json:"rewritten"`
	Reason    int  `json:"reason"`
	Using     bool `json:"using"`
}

func (r *run) readNote(text string, replayed bool) error {
	var n note
	if err := json.Unmarshal([]byte(text), &n); err != nil {
		return fmt.Errorf("a row of %s.notes is not one that our trigger writes: %w", r.triggerSchema, err)
	}
	if n.Rows != "" {
		r.tx.bornPrefix, r.tx.born = n.Rows, n.Table.OID
	}
	if replayed {
		return nil
	}
	if t := r.byLeaf[n.Rewritten]; t != nil {
		if r.tx.rewrites == nil {
			r.tx.rewrites = map[oid]evidence{}
		}
		seen := r.tx.rewrites[t.OID]
		r.tx.rewrites[t.OID] = evidence{rewrite: seen.rewrite | n.Reason, using: seen.using || n.Using}
	}
	r.dropObjects(n.Dropped)
	for _, name := range n.Unpublished {
		for _, t := range r.tables {
			if t.TableName == name && t.Status == following && t.published() {
				t.Membership = 0
				r.diverge(t, r.unpublishedReason(""))
				r.surveyDue.Store(true)
			}
		}
	}
	if n.Table != nil {
		r.redefine(n)
	}
	return nil
}

func (r *run) redefine(n note) {
	next := n.Table
	switch t := r.tables[next.OID]; {
	case t != nil && t.Status == following && !n.Stale:
		r.absorbPartitions(next)
		if slices.ContainsFunc(t.Leaves, func(l leaf) bool { return next.leaf(l.OID) == nil }) {
			r.surveyDue.Store(true) // A detached partition is a table that may be selected.
		}
		seen := r.tx.rewrites[t.OID]
		delete(r.tx.rewrites, t.OID)
		r.evolve(t, next, t.lineageOf(next), seen)
	case t == nil && n.Born && next.published() && r.baseline.Selection.Selects(next.TableName):
		r.vacate(next.TableName, next.OID)
		t = &table{Status: following, SelectedAs: next.TableName}
		t.exclude(next, nil, r.baseline.Selection)
		t.relation = *next
		r.keep(t)
		r.mentionUnstreamed(t)
		r.out.DDL(t.TableName, &event.Change{Type: event.CreateTable, After: r.shapeOf(t).Table})
	default:
		r.surveyDue.Store(true)
	}
}

// absorbPartitions ends the history of tables that have become partitions.
func (r *run) absorbPartitions(root *relation) {
	for _, l := range root.Leaves {
		if t := r.byLeaf[l.OID]; t != nil && t.OID != root.OID {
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
			r.out.DDL(t.TableName, &event.Change{Type: event.TruncateTable, Before: def, After: def})
		} else if emptied != "" {
			r.diverge(t, "the partition "+emptied+" was truncated, and may have had rows in it")
		}
		r.keep(t)
	}
}
