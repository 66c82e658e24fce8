package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/varve-cdc/varve/internal/source/life"
)

const withoutTriggers = "The event triggers are not installed, which takes a superuser, " +
	"so schema changes are inferred from the rows that follow them. " +
	"A renamed column looks like one dropped and one added, a new table gets a snapshot instead of its first changes, " +
	"and a USING clause, a renamed enum label or a partition attached with rows may go unnoticed"

// surveyor compares today's catalog with what the tracker knows, and repairs the set-up.
type surveyor struct {
	*tracker
	decoder *decoder
	// contended holds what its steps have met, by their purposes.
	contended map[string]*contention
}

// findings is what a survey has found.
type findings struct {
	// due means that the catalog must be read at a place in the stream, and needsPoint that this takes a slot's exact point.
	due, needsPoint bool
	// repaired means that the source's set-up was changed.
	repaired bool
	// postponed means that a lock kept the survey from some of its work.
	postponed bool
	// untold holds the tables of which the catalog says something that the
	// stream has not told, each with both sides of that.
	untold map[oid]string
	// vanished holds those of them that the catalog lacks.
	vanished map[oid]bool
}

// survey repairs the source's set-up, and looks for anything in today's catalog
// that the stream has not told. It waits for no lock: that would stop the stream.
func (sv *surveyor) survey(ctx context.Context) (findings, error) {
	first, err := sv.surveyOnce(ctx)
	if err != nil || first.due || len(first.untold) == 0 {
		return first, err
	}
	// The catalog is ahead of the stream while migrations run. Only a
	// difference that outlasts catching up is worth a point.
	if err := sv.decoder.catchUp(ctx); err != nil {
		return first, err
	}
	second, err := sv.surveyOnce(ctx)
	for id, difference := range second.untold {
		if first.untold[id] != difference {
			continue
		}
		t := sv.tables[id]
		second.due = true
		second.needsPoint = second.needsPoint || t != nil && (!t.Partial || second.vanished[id])
	}
	return second, err
}

func (sv *surveyor) surveyOnce(ctx context.Context) (findings, error) {
	found := findings{untold: map[oid]string{}, vanished: map[oid]bool{}}
	f, err := sv.catalog.facts(ctx)
	if err != nil {
		return found, err
	}
	if err := sv.checkIdentity(&sv.memory, f); err != nil {
		return found, err
	}
	if err := sv.catalog.checkOptions(f); err != nil {
		return found, err
	}
	if f.Triggers == "" && sv.baseline.Triggers == "" {
		sv.life.Mention(withoutTriggers)
	}
	today, err := sv.takeInventory(ctx, sv.catalog, sv.selection)
	if err != nil {
		return found, err
	}
	if err := sv.mentionHeirs(ctx, today); err != nil {
		return found, err
	}
	if err := sv.noteNewTables(ctx, today); err != nil {
		return found, err
	}
	// Each plan is the steps for one object, of which none may be taken before the one ahead of it.
	var plans [][]step
	objectsChanged := f.versions != sv.baseline.versions
	if objectsChanged {
		plans = append(plans, sv.catalog.planObjects(f))
	}
	plans = append(plans, sv.compareTables(f, today, &found)...)
	plans = append(plans, sv.planLeftTables(today)...)
	strays, err := sv.planStrayTables(ctx, today)
	if err != nil {
		return found, err
	}
	plans = append(plans, strays...)
	if err := sv.carryOut(ctx, plans, &found); err != nil {
		return found, err
	}
	if err := sv.watchSessions(ctx, today, &found); err != nil {
		return found, err
	}
	for _, id := range today.locked {
		// The triggers tell what happens to a followed table, so its lock does not matter.
		t := sv.tables[id]
		found.postponed = found.postponed || t == nil || t.Status != following || life.NeedsSnapshot(t) || f.Triggers == ""
	}
	// These concern every table, so they take a point at which none is locked.
	if objectsChanged || !sv.baseline.Settled {
		found.postponed = found.postponed || len(today.locked) > 0
		found.due = found.due || !found.postponed
		found.needsPoint = objectsChanged
	}
	return found, nil
}

func (sv *surveyor) compareTables(f *facts, today inventory, found *findings) (plans [][]step) {
	for _, now := range today.described {
		t := sv.tables[now.OID]
		if why := sv.refusal(now, f.Triggers != ""); (t == nil || t.Status == left) && why != "" && !now.published() {
			sv.life.Mention(fmt.Sprintf("%s is not followed: %s", now.TableName, why))
			continue
		}
		switch needed := sv.catalog.planTable(f, now); {
		case len(needed) > 0:
			plans = append(plans, needed)
		case t == nil:
			found.untold[now.OID] = now.outline(false)
		case t.Status != following || life.NeedsSnapshot(t) && now.published():
			found.due = true
		case t.outline(false) != now.outline(false):
			found.untold[now.OID] = t.outline(false) + now.outline(false)
		}
	}
	for _, t := range sv.tables {
		if _, exists := today.names[t.OID]; !exists && t.Status != left {
			found.untold[t.OID] = t.outline(false)
			found.vanished[t.OID] = true
		}
	}
	return plans
}

// planLeftTables unpublishes the tables that a new selection has left out.
func (sv *surveyor) planLeftTables(today inventory) (plans [][]step) {
	if sv.baseline.Settled {
		return nil
	}
	for _, t := range sv.tablesWhere(func(t *table) bool { return t.Status == left && !t.Resync && t.Membership != 0 }) {
		if name, exists := today.names[t.OID]; exists && !sv.selection.Selects(name) {
			plans = append(plans, sv.planRelease(&t.relation))
		}
	}
	return plans
}

// planStrayTables unpublishes excluded tables that have no history. The trigger
// publishes those that are created before it has learnt of their exclusion.
func (sv *surveyor) planStrayTables(ctx context.Context, today inventory) (plans [][]step, err error) {
	rows, err := sv.catalog.Rows(ctx, "SELECT m.prrelid FROM "+render("memberships", sv.catalog.scope()))
	for _, row := range rows {
		id := parseOID(row[0])
		name, eligible := today.names[id]
		if eligible && sv.tables[id] == nil && sv.selection.Excludes(name) {
			plans = append(plans, sv.planRelease(&relation{OID: id, TableName: name}))
		}
	}
	return plans, err
}

// planRelease unpublishes a table that is not followed. No history depends on that, so it is optional.
func (sv *surveyor) planRelease(t *relation) []step {
	unpublish := sv.catalog.unpublish(t)
	unpublish.optional = true
	return []step{unpublish}
}

// carryOut takes each plan as far as it gets without waiting long for a lock.
func (sv *surveyor) carryOut(ctx context.Context, plans [][]step, found *findings) error {
	if sv.manual {
		return sv.demand(slices.Concat(plans...))
	}
	for _, plan := range plans {
		err := sv.tryAll(ctx, plan)
		switch {
		case errors.Is(err, errLocked):
			found.postponed = true
		case err != nil:
			return err
		case slices.ContainsFunc(plan, func(s step) bool { return !s.optional }):
			found.due = true
			found.repaired = true
		}
	}
	return nil
}

func (sv *surveyor) tryAll(ctx context.Context, plan []step) error {
	for _, s := range plan {
		if sv.contended[s.purpose] == nil {
			sv.contended[s.purpose] = &contention{}
		}
		if err := sv.catalog.try(ctx, s, sv.contended[s.purpose]); err != nil {
			return err
		}
		delete(sv.contended, s.purpose)
	}
	return nil
}
