package postgres

import (
	"slices"

	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/event/schemadiff"
)

// reconcile acts on the catalog as it is at the cursor, and returns the tables
// that need a snapshot there.
func (r *run) reconcile(f *facts, found inventory) (unread []*table) {
	if f.versions != r.baseline.versions && len(found.locked) > 0 {
		return nil // What has happened to our objects concerns every table.
	}
	described := found.described
	at := map[oid]*relation{}
	for _, now := range described {
		at[now.OID] = now
	}
	altered := f.PublicationVersion != r.baseline.PublicationVersion || r.baseline.Pool != "" && f.PoolVersion != r.baseline.PoolVersion
	blind := r.baseline.Triggers != "" && f.Triggers != r.baseline.Triggers
	if blind {
		r.log.Warn("The event triggers were disabled, dropped or changed for a time. Schema changes of that time are inferred")
	}
	for _, t := range r.tablesWhere(func(t *table) bool {
		return at[t.OID] == nil && t.Status != left && !slices.Contains(found.locked, t.OID)
	}) {
		r.drop(t, true)
	}
	for _, now := range described {
		if t := r.tables[now.OID]; t != nil && t.Status == following {
			r.reconcileFollowed(t, now, blind)
			if altered && t.Status == following {
				r.diverge(t, "the publication "+r.object+" was altered, so changes may be missing")
			}
		}
	}
	for _, now := range described {
		t := r.tables[now.OID]
		if t != nil && t.Status == following && !t.Resync || r.selection.Excludes(now.TableName) {
			continue
		}
		if now.published() && !slices.ContainsFunc(now.Leaves, func(l leaf) bool { return l.Wants != "" }) {
			if t = r.takeOn(t, now); t.Status == waiting {
				unread = append(unread, t)
			}
		} else if t != nil && t.Status == waiting {
			r.leave(t)
		}
	}
	if f.versions != r.baseline.versions || !r.baseline.Settled && len(found.locked) == 0 {
		r.baseline.versions, r.baseline.Settled = f.versions, true
		r.keepBaseline()
	}
	return unread
}

func (r *run) reconcileFollowed(t *table, now *relation, blind bool) {
	rewritten := slices.ContainsFunc(now.Leaves, func(l leaf) bool {
		old := t.leaf(l.OID)
		return old != nil && old.Filled && old.File != l.File
	})
	if t.outline(false) != now.outline(false) {
		seen := evidence{inferred: true}
		if rewritten {
			seen.rewrite = rewriteForDefault | rewriteForType
		}
		r.evolve(t, now.clone(), t.lineageOf(now), seen)
	}
	if blind && rewritten && t.Diverged == "" && t.Status == following {
		r.diverge(t, "it was rewritten, perhaps while the event triggers were not in force")
	}
}

// takeOn starts a table's history, or starts it again, at the cursor.
func (r *run) takeOn(t *table, now *relation) *table {
	switch {
	case t == nil:
		r.vacate(now.TableName, now.OID)
		t = &table{Status: waiting, SelectedAs: now.TableName}
	case t.TableName != now.TableName:
		r.rename(t, now.TableName, true)
	}
	broken := t.Status != waiting
	var before *event.Table
	if broken {
		before = r.shapeOf(t).Table
	}
	r.unindex(t)
	t.exclude(now, t.lineageOf(now), r.selection)
	t.relation, t.Status, t.Resync, t.Diverged = *now, waiting, t.Resync || broken, ""
	if !r.settings.Snapshot && !t.Resync {
		t.Status = following
	} else {
		t.startExtents()
	}
	r.keep(t)
	if broken {
		r.sendDDL(t, &event.Change{Type: event.Resync, SQL: schemadiff.Comment("the history starts again with a new snapshot"), Before: before, After: r.shapeOf(t).Table})
	}
	r.mentionUnstreamed(t)
	r.announce(t, t.Status == waiting)
	return t
}
