package postgres

import (
	"cmp"
	"maps"
	"slices"

	"github.com/varve-cdc/varve/internal/event"
)

// keep takes a table's new state into use, and has it stored with the current window.
func (r *run) keep(t *table) {
	t.shape = nil
	r.tables[t.OID] = t
	r.unsaved[t.OID] = true
	r.index(t)
}

func (r *run) forget(t *table) {
	r.unindex(t)
	delete(r.tables, t.OID)
	r.unsaved[t.OID] = true
}

// saveTables puts the changed records into the window. It comes before each
// point at which a window may end, so that a transaction that changes one table
// many times writes its record once.
func (r *run) saveTables() {
	if len(r.unsaved) == 0 {
		return
	}
	for _, id := range slices.Sorted(maps.Keys(r.unsaved)) {
		record := ""
		if t := r.tables[id]; t != nil {
			record = event.Marshal(t)
		}
		r.out.Note(tableNote+formatOID(id), record)
	}
	clear(r.unsaved)
	// The records may hold what an earlier release would misread.
	if r.baseline.Format < formatVersion {
		r.keepBaseline()
	}
}

func (r *run) keepBaseline() {
	r.baseline.Format = formatVersion
	r.out.Note(baselineNote, event.Marshal(r.baseline))
}

func (r *run) index(t *table) {
	if t.Status == following {
		r.Started, r.byLeaf[t.OID] = true, t
		for _, l := range t.Leaves {
			r.byLeaf[l.OID] = t
		}
	}
	r.feed.ShowDiverged(t.TableName, t.Diverged != "")
}

func (r *run) unindex(t *table) {
	delete(r.byLeaf, t.OID)
	for _, l := range t.Leaves {
		delete(r.byLeaf, l.OID)
	}
}

// tablesWhere lists tables in the order of their OIDs, as every replay must.
func (m *memory) tablesWhere(wanted func(*table) bool) (tables []*table) {
	for _, t := range m.tables {
		if wanted(t) {
			tables = append(tables, t)
		}
	}
	slices.SortFunc(tables, func(a, b *table) int { return cmp.Compare(a.OID, b.OID) })
	return tables
}

func isFollowing(t *table) bool { return t.Status == following }
