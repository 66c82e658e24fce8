package postgres

import (
	"slices"

	"github.com/varve-cdc/varve/internal/event/schemadiff"

	"github.com/varve-cdc/varve/internal/source/life"

	"github.com/varve-cdc/varve/internal/event"
)

// reconcile acts on the catalog as it is at the cursor, and returns the tables
// that need a snapshot there. Those that are small are not read in parts.
func (tr *tracker) reconcile(f *facts, found inventory, small map[oid]bool) (unread []*table) {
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
	unread = tr.takeOnAll(found.described, small)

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

// takeOnAll starts the histories that can start, and returns the tables that must be read at one point for that.
func (tr *tracker) takeOnAll(described []*relation, small map[oid]bool) (unread []*table) {
	for _, now := range described {
		t := tr.tables[now.OID]
		if !tr.isToBeTakenOn(now) {
			continue
		}
		switch {
		case now.isReady():
			t = tr.takeOn(t, now, small[now.OID])
			if life.NeedsSnapshot(t) {
				unread = append(unread, t)
			}
		case t != nil && t.Status == waiting:
			tr.leave(t)
		}
	}
	return unread
}

func (tr *tracker) isToBeTakenOn(now *relation) bool {
	t := tr.tables[now.OID]
	isUpToDate := t != nil && t.Status == following && !life.NeedsSnapshot(t)
	return !isUpToDate && !tr.selection.Excludes(now.TableName)
}

// isReady reports whether the table is set up for a history to start.
func (r *relation) isReady() bool {
	return r.published() && !slices.ContainsFunc(r.Leaves, func(l leaf) bool { return l.Wants != "" })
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
func (tr *tracker) takeOn(t *table, now *relation, isSmall bool) *table {
	switch {
	case t == nil:
		tr.vacate(now.TableName, now.OID)
		t = &table{Status: waiting, Record: life.Record{SelectedAs: now.TableName}}
		tr.inheritHiding(now)
	case t.TableName != now.TableName:
		tr.rename(t, now.TableName, true)
	}
	hasHistory := t.Status != waiting
	var before *event.Table
	if hasHistory {
		before = tr.shapeOf(t).Table
	}
	t.Resync = t.Resync || t.Status == left
	takesSnapshot := tr.takesSnapshot(t)
	tr.unindex(t)
	lineage := t.lineageOf(now)
	t.exclude(now, lineage, tr.selection)
	tr.life.Masks.Inherit(now.TableName, now.TableName, lineage)
	if t.IsPrivate() {
		t.passFilled(now)
	}
	t.relation = *now
	t.Status = following
	t.shape = nil
	tr.mentionUnstreamed(t)
	inParts := tr.canReadInParts(t) && (hasHistory || !isSmall)
	switch {
	case hasHistory:
		tr.restart(t, before, "the history starts again with a new snapshot")
	case !takesSnapshot:
	case inParts || t.Resync:
		// An earlier release has sent its RESYNC already.
		t.Resync = false
		t.Partial = true
		t.startExtents()
	default:
		t.Status = waiting
		t.startExtents()
	}
	tr.Keep(t)
	tr.life.Announce(t, takesSnapshot)
	if takesSnapshot && inParts {
		tr.beginParts(t)
	}
	return t
}

// passFilled is for a snapshot that leaves other outputs with their rows. A leaf's size is
// read after the cursor, so it may seem empty only because of a DROP or TRUNCATE that is yet to come.
func (t *table) passFilled(now *relation) {
	for i := range now.Leaves {
		l := &now.Leaves[i]
		if old := t.leaf(l.OID); old != nil && old.Filled {
			l.Filled = true
		}
	}
}

// inheritHiding has a detached partition hide what its table hides.
func (tr *tracker) inheritHiding(now *relation) {
	if len(tr.selection.Hiding()) == 0 {
		return // This spares a look at every table, for each new one.
	}
	for _, root := range tr.tablesWhere(func(t *table) bool { return slices.Contains(t.Detached, now.OID) || t.leaf(now.OID) != nil }) {
		lineage := schemadiff.Lineage{}
		for _, c := range root.Columns {
			if own := now.column(c.Name); own != nil {
				own.ExcludedBy = c.ExcludedBy
				lineage[c.Name] = c.Name
			}
		}
		tr.life.Masks.Inherit(now.TableName, root.TableName, lineage)
	}
}

// takesSnapshot reports whether a table that is taken on gets one. t is nil for one that is new.
func (tr *tracker) takesSnapshot(t *table) bool {
	return tr.settings.Snapshot || t != nil && (t.Status != waiting || t.Resync)
}

// restart breaks a followed table's history off, or its unfinished snapshot.
func (tr *tracker) restart(t *table, before *event.Table, reason string) {
	tr.dropReading(t)
	tr.life.Restart(t, before, reason)
	// Outputs that the snapshot is not for have rows that it has yet to measure.
	if t.Audience == 0 {
		t.startExtents()
	}
	tr.Keep(t)
}
