package postgres

import (
	"slices"

	"github.com/varve-cdc/varve/internal/source/life"

	"github.com/varve-cdc/varve/internal/event"
)

// reconcile acts on the catalog as it is at the cursor, and returns the tables
// that need a snapshot there.
func (tr *tracker) reconcile(f *facts, found inventory) (unread []*table) {
	if f.versions != tr.baseline.versions && len(found.locked) > 0 {
		return nil // What has happened to our objects concerns every table.
	}
	described := found.described
	at := map[oid]*relation{}
	for _, now := range described {
		at[now.OID] = now
	}
	altered := f.PublicationVersion != tr.baseline.PublicationVersion || tr.baseline.Pool != "" && f.PoolVersion != tr.baseline.PoolVersion
	blind := tr.baseline.Triggers != "" && f.Triggers != tr.baseline.Triggers
	if blind {
		tr.log.Warn("The event triggers were disabled, dropped or changed for a time. Schema changes of that time are inferred")
	}
	for _, t := range tr.tablesWhere(func(t *table) bool {
		return at[t.OID] == nil && t.Status != left && !slices.Contains(found.locked, t.OID)
	}) {
		tr.drop(t, true)
	}
	for _, now := range described {
		if t := tr.tables[now.OID]; t != nil && t.Status == following {
			tr.reconcileFollowed(t, now, blind)
			if altered && t.Status == following {
				tr.diverge(t, "the publication "+tr.object+" was altered, so changes may be missing")
			}
		}
	}
	for _, now := range described {
		t := tr.tables[now.OID]
		if t != nil && t.Status == following && !t.Resync || tr.selection.Excludes(now.TableName) {
			continue
		}
		if now.published() && !slices.ContainsFunc(now.Leaves, func(l leaf) bool { return l.Wants != "" }) {
			t = tr.takeOn(t, now)
			if t.Status == waiting {
				unread = append(unread, t)
			}
		} else if t != nil && t.Status == waiting {
			tr.leave(t)
		}
	}
	if f.versions != tr.baseline.versions || !tr.baseline.Settled && len(found.locked) == 0 {
		tr.baseline.versions = f.versions
		tr.baseline.Settled = true
		tr.keepBaseline()
	}
	return unread
}

func (tr *tracker) reconcileFollowed(t *table, now *relation, blind bool) {
	rewritten := slices.ContainsFunc(now.Leaves, func(l leaf) bool {
		old := t.leaf(l.OID)
		return old != nil && old.Filled && old.File != l.File
	})
	if t.outline(false) != now.outline(false) {
		seen := evidence{inferred: true}
		if rewritten {
			seen.rewrite = rewriteForDefault | rewriteForType
		}
		tr.evolve(t, now.clone(), t.lineageOf(now), seen)
	}
	if blind && rewritten && t.Diverged == "" && t.Status == following {
		tr.diverge(t, "it was rewritten, perhaps while the event triggers were not in force")
	}
}

// takeOn starts a table's history, or starts it again, at the cursor.
func (tr *tracker) takeOn(t *table, now *relation) *table {
	switch {
	case t == nil:
		tr.vacate(now.TableName, now.OID)
		t = &table{Status: waiting, Record: life.Record{SelectedAs: now.TableName}}
	case t.TableName != now.TableName:
		tr.rename(t, now.TableName, true)
	}
	broken := t.Status != waiting
	var before *event.Table
	if broken {
		before = tr.shapeOf(t).Table
	}
	tr.unindex(t)
	t.exclude(now, t.lineageOf(now), tr.selection)
	t.relation = *now
	t.Status = waiting
	t.Resync = t.Resync || broken
	t.Diverged = ""
	if !tr.settings.Snapshot && !t.Resync {
		t.Status = following
	} else {
		t.startExtents()
	}
	tr.Keep(t)
	if broken {
		tr.life.Restart(t, before, "the history starts again with a new snapshot")
	}
	tr.mentionUnstreamed(t)
	tr.life.Announce(t, t.Status == waiting)
	return t
}
