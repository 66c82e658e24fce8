package relay

import (
	"maps"
	"slices"

	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/event/schemadiff"
	"github.com/varve-cdc/varve/internal/source/life"
	"github.com/varve-cdc/varve/internal/source/selection"
)

func restart(name event.TableName, reason string) *event.Event {
	change := schemadiff.Resync(reason, nil, nil)
	change.Inferred = true // No snapshot is promised.
	return schemadiff.Event(name, change)
}

// RestartAll breaks every history off, for events that begin it anew. They may
// lack the renames, so what was excluded through one stays excluded.
func (r *Relay) RestartAll(reason string) {
	for _, name := range r.names() {
		t := r.tables[name]
		t.Definition = nil
		if t.selected && !r.selection.Selects(life.Qualified(name)) {
			r.log.Warnf("%s is selected by its earlier name %s. If the events now lack that rename, add it to tables and resync again", name, t.SelectedAs)
		}
		r.sendDDL(t, restart(name, reason))
		r.forget(t)
		former := &table{TableName: name, Aliases: slices.Clone(t.Aliases), Excluded: t.Excluded}
		if t.SelectedAs != name && !slices.Contains(t.Aliases, life.Qualified(t.SelectedAs)) {
			former.Aliases = append(former.Aliases, life.Qualified(t.SelectedAs))
		}
		if len(former.Aliases)+len(former.Excluded) > 0 {
			r.former[name] = former
			r.feed.Note(formerNote+event.Marshal(name), event.Marshal(former))
		}
	}
}

func (r *Relay) newTable(name event.TableName) *table {
	t := &table{TableName: name, Record: life.Record{SelectedAs: name}}
	if former := r.former[name]; former != nil {
		t.Aliases, t.Excluded = former.Aliases, maps.Clone(former.Excluded)
	}
	return t
}

// RestartStrays breaks off the histories that only an output which is behind
// still has: their tables were renamed, dropped or restarted since.
func RestartStrays(behind, lead delivery.Stored, s selection.Selection, reason string) (restarts []*event.Event, err error) {
	tables, err := tablesIn(behind.Notes, tableNote)
	for _, t := range tables {
		if lead.Notes[t.note()] == "" && t.IsKept(s, t.TableName) {
			e := restart(t.TableName, reason)
			e.TransactionID = lead.CompleteThrough
			restarts = append(restarts, e)
		}
	}
	return restarts, err
}
