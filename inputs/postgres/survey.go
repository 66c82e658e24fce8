package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/source/selection"
)

const withoutTriggers = "The event triggers are not installed, which takes a superuser, so schema changes are inferred from the rows that follow them. " +
	"A renamed column looks like one dropped and one added, a new table gets a snapshot instead of its first changes, " +
	"and a USING clause, a renamed enum label or a partition attached with rows may go unnoticed"

// inventory is the source's tables at one moment.
type inventory struct {
	// names lists all tables.
	names map[oid]event.TableName
	// described holds those that are selected or followed, but for the locked ones.
	described []*relation
	locked    []oid
}

func (r *run) takeInventory(ctx context.Context, c catalog, s selection.Selection) (found inventory, err error) {
	if found.names, err = c.eligible(ctx); err != nil {
		return found, err
	}
	var wanted []oid
	for id, name := range found.names {
		if t := r.tables[id]; s.Selects(name) || t != nil && (t.Status != left || t.Resync) && r.baseline.Server != "" && s.Keeps(t.TableName, t.SelectedAs) {
			wanted = append(wanted, id)
		}
	}
	found.described, found.locked, err = c.describe(ctx, wanted...)
	return found, err
}

// findings is what a survey has found.
type findings struct {
	// due means that a snapshot point is needed, where the catalog and the stream agree exactly.
	due bool
	// postponed means that a lock kept the survey from some of its work.
	postponed bool
	// untold holds the tables of which the catalog says something that the
	// stream has not told, each with both sides of that.
	untold map[oid]string
}

// survey repairs the source's set-up, and looks for anything in today's catalog
// that the stream has not told. It waits for no lock: that would stop the stream.
func (r *run) survey(ctx context.Context) (findings, error) {
	first, err := r.surveyOnce(ctx)
	if err != nil || first.due || len(first.untold) == 0 {
		return first, err
	}
	// The catalog is ahead of the stream while migrations run. Only a
	// difference that outlasts catching up is worth a point.
	if err := r.catchUp(ctx); err != nil {
		return first, err
	}
	second, err := r.surveyOnce(ctx)
	for id, difference := range second.untold {
		second.due = second.due || first.untold[id] == difference
	}
	return second, err
}

func (r *run) surveyOnce(ctx context.Context) (findings, error) {
	found := findings{untold: map[oid]string{}}
	f, err := r.catalog.facts(ctx)
	if err != nil {
		return found, err
	}
	if err := r.checkIdentity(&r.memory, f); err != nil {
		return found, err
	}
	if err := r.catalog.checkOptions(f); err != nil {
		return found, err
	}
	if f.Triggers == "" && r.baseline.Triggers == "" {
		r.out.Mention(withoutTriggers)
	}
	today, err := r.takeInventory(ctx, r.catalog, r.selection)
	if err != nil {
		return found, err
	}
	if err := r.mentionHeirs(ctx, today); err != nil {
		return found, err
	}
	// Each plan is the steps for one object, of which none may be taken before the one ahead of it.
	var plans [][]step
	objectsChanged := f.versions != r.baseline.versions
	if objectsChanged {
		plans = append(plans, r.catalog.planObjects(f))
	}
	plans = append(plans, r.compareTables(f, today, &found)...)
	plans = append(plans, r.planLeftTables(today)...)
	strays, err := r.planStrayTables(ctx, today)
	if err != nil {
		return found, err
	}
	plans = append(plans, strays...)
	if err := r.carryOut(ctx, plans, &found); err != nil {
		return found, err
	}
	for _, id := range today.locked {
		// The triggers tell what happens to a followed table, so its lock does not matter.
		t := r.tables[id]
		found.postponed = found.postponed || t == nil || t.Status != following || t.Resync || f.Triggers == ""
	}
	// These concern every table, so they take a point at which none is locked.
	if objectsChanged || !r.baseline.Settled {
		found.postponed = found.postponed || len(today.locked) > 0
		found.due = found.due || !found.postponed
	}
	return found, nil
}

func (r *run) compareTables(f *facts, today inventory, found *findings) (plans [][]step) {
	for _, now := range today.described {
		t := r.tables[now.OID]
		if why := r.refusal(now, f.Triggers != ""); (t == nil || t.Status == left) && why != "" && !now.published() {
			r.out.Mention(fmt.Sprintf("%s is not followed: %s", now.TableName, why))
			continue
		}
		switch needed := r.catalog.planTable(f, now); {
		case len(needed) > 0:
			plans = append(plans, needed)
		case t == nil:
			found.untold[now.OID] = now.outline(false)
		case t.Status != following || t.Resync && now.published():
			found.due = true
		case t.outline(false) != now.outline(false):
			found.untold[now.OID] = t.outline(false) + now.outline(false)
		}
	}
	for _, t := range r.tables {
		if _, exists := today.names[t.OID]; !exists && t.Status != left {
			found.untold[t.OID] = t.outline(false)
		}
	}
	return plans
}

// planLeftTables unpublishes the tables that a new selection has left out.
func (r *run) planLeftTables(today inventory) (plans [][]step) {
	if r.baseline.Settled {
		return nil
	}
	for _, t := range r.tablesWhere(func(t *table) bool { return t.Status == left && !t.Resync && t.Membership != 0 }) {
		if name, exists := today.names[t.OID]; exists && !r.selection.Selects(name) {
			unpublish := r.catalog.unpublish(&t.relation)
			unpublish.optional = true
			plans = append(plans, []step{unpublish})
		}
	}
	return plans
}

// planStrayTables unpublishes excluded tables that have no history. The trigger
// publishes those that are created before it has learnt of their exclusion.
func (r *run) planStrayTables(ctx context.Context, today inventory) (plans [][]step, err error) {
	rows, err := r.catalog.Rows(ctx, "SELECT m.prrelid FROM "+render("memberships", r.catalog.scope()))
	for _, row := range rows {
		id := parseOID(row[0])
		name, eligible := today.names[id]
		if eligible && r.tables[id] == nil && r.selection.Excludes(name) {
			unpublish := r.catalog.unpublish(&relation{OID: id, TableName: name})
			unpublish.optional = true
			plans = append(plans, []step{unpublish})
		}
	}
	return plans, err
}

// carryOut takes each plan as far as it gets without waiting long for a lock.
func (r *run) carryOut(ctx context.Context, plans [][]step, found *findings) error {
	if r.manual {
		return r.demand(slices.Concat(plans...))
	}
	for _, plan := range plans {
		err := r.tryAll(ctx, plan)
		switch {
		case errors.Is(err, errLocked):
			found.postponed = true
		case err != nil:
			return err
		case slices.ContainsFunc(plan, func(s step) bool { return !s.optional }):
			found.due = true
		}
	}
	return nil
}

func (r *run) tryAll(ctx context.Context, plan []step) error {
	for _, s := range plan {
		if r.contended[s.purpose] == nil {
			r.contended[s.purpose] = &contention{}
		}
		if err := r.catalog.try(ctx, s, r.contended[s.purpose]); err != nil {
			return err
		}
		delete(r.contended, s.purpose)
	}
	return nil
}

func (r *run) mentionHeirs(ctx context.Context, today inventory) error {
	warnings, err := r.catalog.unselectedHeirs(ctx, today)
	for _, warning := range warnings {
		r.out.Mention(warning)
	}
	return err
}

// unselectedHeirs warns of tables that show rows which are not followed, since
// they are in an inheritance child, as with TimescaleDB's chunks.
func (c catalog) unselectedHeirs(ctx context.Context, today inventory) (warnings []string, err error) {
	rows, err := c.Rows(ctx, "SELECT inhparent, inhrelid FROM pg_inherits JOIN pg_class p ON p.oid = inhparent AND p.relkind = 'r' ORDER BY 1, 2")
	followed, warned := map[oid]bool{}, map[oid]bool{}
	for _, t := range today.described {
		followed[t.OID] = true
	}
	for _, row := range rows {
		parent, child := parseOID(row[0]), parseOID(row[1])
		name, eligible := today.names[child]
		if !followed[parent] || warned[parent] || !eligible || followed[child] || slices.Contains(today.locked, child) || c.selection.Excludes(name) {
			continue
		}
		warned[parent] = true
		warnings = append(warnings, fmt.Sprintf("%s shows the rows of inheritance children that are not followed, such as %s. "+
			"Add those to tables, or to exclude_tables if that is meant", today.names[parent], name))
	}
	return warnings, err
}
