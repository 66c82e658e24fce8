package postgres

import (
	"slices"

	"github.com/varve-cdc/varve/internal/source/life"

	"github.com/varve-cdc/varve/internal/event"
)

// reconcile acts on the catalog as it is at the cursor, and returns the tables
// that need a snapshot there.
func (tr *tracker) reconcile(f *facts, found inventory) (unread []*table) {
	objectsChanged := f.versions != tr.baseline.versions
	sawAll := len(found.locked) == 0
	if objectsChanged && !sawAll {
		return nil // What has happened to our objects concerns every table.
	}
	blind := tr.baseline.Triggers != "" && f.Triggers != tr.baseline.Triggers
	if blind {
		tr.log.Warn("The event triggers were disabled, dropped or changed for a time. Schema changes of that time are inferred")
	}
	altered := f.PublicationVersion != tr.baseline.PublicationVersion || tr.baseline.Pool != "" && f.PoolVersion != tr.baseline.PoolVersion

	// Names are freed before they are taken: first by drops, then by renames.
	tr.dropVanished(found)
	for _, now := range found.described {
		t := tr.tables[now.OID]
		if t == nil || t.Status != following {
			continue
		}
		tr.reconcileFollowed(t, now, blind)
		if altered && t.Status == following {
			tr.diverge(t, "the publication "+tr.object+" was altered, so changes may be missing")
		}
	}
	unread = tr.takeOnAll(found.described)

	if objectsChanged || !tr.baseline.Settled && sawAll {
		tr.baseline.versions = f.versions
		tr.baseline.Settled = true
		tr.keepBaseline()
	}
	return unread
}

func (tr *tracker) dropVanished(found inventory) {
	exists := map[oid]bool{}
	for _, now := range found.described {
		exists[now.OID] = true
	}
	for _, id := range found.locked {
		exists[id] = true
	}
	for _, t := range tr.Tables() {
		if !exists[t.OID] && t.Status != left {
			tr.drop(t, true)
		}
	}
}

// takeOnAll starts the histories that can start, and returns the tables that need a snapshot for that.
func (tr *tracker) takeOnAll(described []*relation) (unread []*table) {
	for _, now := range described {
		t := tr.tables[now.OID]
		isUpToDate := t != nil && t.Status == following && !t.Resync
		if isUpToDate || tr.selection.Excludes(now.TableName) {
			continue
		}
		isReady := now.published() && !slices.ContainsFunc(now.Leaves, func(l leaf) bool { return l.Wants != "" })
		switch {
		case isReady:
			t = tr.takeOn(t, now)
			if t.Status == waiting {
				unread = append(unread, t)
			}
		case t != nil && t.Status == waiting:
			tr.leave(t)
		}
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
