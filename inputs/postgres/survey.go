package postgres

import (
	"context"
	"fmt"
	"slices"

	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/schemadiff"
	"github.com/varve-cdc/varve/internal/selection"
)

const withoutTriggers = "The event triggers are not installed, which takes a superuser, so schema changes are inferred from the rows that follow them. " +
	"A renamed column looks like one dropped and one added, a new table gets a snapshot instead of its first changes, " +
	"and a USING clause, a renamed enum label or a partition attached with rows may go unnoticed"

// candidates lists all tables, and describes those that are selected or followed.
func (r *run) candidates(ctx context.Context, c catalog, s selection.Selection) (map[oid]event.TableName, []*relation, error) {
	names, err := c.eligible(ctx)
	if err != nil {
		return nil, nil, err
	}
	var wanted []oid
	for id, name := range names {
		if t := r.tables[id]; s.Selects(name) || t != nil && (t.Status != left || t.Resync) && r.baseline.Server != "" && s.Keeps(t.TableName, t.SelectedAs) {
			wanted = append(wanted, id)
		}
	}
	described, err := c.describe(ctx, wanted...)
	return names, described, err
}

// survey repairs the source's set-up, and reports whether today's catalog holds
// anything that the stream has not told. Acting on that takes a snapshot point,
// where the catalog and the stream agree exactly.
func (r *run) survey(ctx context.Context) (due bool, err error) {
	f, err := r.catalog.facts(ctx)
	if err != nil {
		return false, err
	}
	if err := r.checkIdentity(&r.memory, f); err != nil {
		return false, err
	}
	if err := r.catalog.checkOptions(f); err != nil {
		return false, err
	}
	var steps []step
	if f.versions != r.baseline.versions {
		steps, due = r.catalog.planObjects(f), true
	}
	if f.Triggers == "" && r.baseline.Triggers == "" {
		r.out.Mention(withoutTriggers)
	}
	names, today, err := r.candidates(ctx, r.catalog, r.selection)
	if err != nil {
		return false, err
	}
	for _, now := range today {
		t := r.tables[now.OID]
		if why := r.refusal(now, f.Triggers != ""); (t == nil || t.Status == left) && why != "" && (now.Unfit != "" || !now.published()) {
			r.out.Mention(fmt.Sprintf("%s is not followed: %s", now.TableName, why))
			continue
		}
		needed := r.planTable(now)
		steps = append(steps, needed...)
		due = due || len(needed) > 0 || t == nil || t.Status != following || t.Resync && now.published() || t.outline(false) != now.outline(false)
	}
	for _, t := range r.tables {
		_, exists := names[t.OID]
		due = due || !exists && t.Status != left
		if t.Status == left && !t.Resync && !r.baseline.Settled && t.published() && exists && !r.selection.Selects(names[t.OID]) {
			unpublish := r.unpublish(t.ident())
			unpublish.optional = true
			steps, t.Membership = append(steps, unpublish), 0
		}
	}
	return due || !r.baseline.Settled, r.catalog.apply(ctx, steps)
}

// reconcile acts on the catalog as it is at the cursor, and returns the tables
// that need a snapshot there.
func (r *run) reconcile(f *facts, described []*relation) (unread []*table) {
	at := map[oid]*relation{}
	for _, now := range described {
		at[now.OID] = now
	}
	blind := r.baseline.Triggers != "" && f.Triggers != r.baseline.Triggers
	if blind {
		r.log.Warn("The event triggers were disabled, dropped or changed for a time. Schema changes of that time are inferred")
	}
	for _, t := range r.tablesWhere(func(t *table) bool { return at[t.OID] == nil && t.Status != left }) {
		r.drop(t, true)
	}
	for _, now := range described {
		if t := r.tables[now.OID]; t != nil && t.Status == following {
			r.reconcileFollowed(t, now, blind)
			if f.PublicationVersion != r.baseline.PublicationVersion && t.Status == following {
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
	if f.versions != r.baseline.versions || !r.baseline.Settled {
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
	}
	r.keep(t)
	if broken {
		r.out.DDL(t.TableName, &event.Change{Type: event.Resync, SQL: schemadiff.Comment("the history starts again with a new snapshot"), Before: before, After: r.shapeOf(t).Table})
	}
	r.mentionUnstreamed(t)
	r.announce(t, t.Status == waiting)
	return t
}
