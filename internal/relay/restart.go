package relay

import (
	"maps"
	"slices"

	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/schemadiff"
	"github.com/varve-cdc/varve/internal/selection"
)

func restart(name event.TableName, reason string) *event.Event {
	return schemadiff.Event(name, &event.Change{Type: event.Resync, Inferred: true, SQL: schemadiff.Comment(reason)})
}

// RestartAll breaks every history off, for events that begin it anew. What a
// table was selected and excluded as still holds.
func (r *Relay) RestartAll(reason string) {
	for _, name := range r.names() {
		r.tables[name].Definition = nil
		r.sendDDL(r.tables[name], restart(name, reason))
	}
}

// RestartStrays does the same for the tables that only an output which is behind
// still has, since they were renamed or dropped.
func RestartStrays(behind, lead delivery.Stored, s selection.Selection, reason string) (restarts []*event.Event, err error) {
	strays := maps.Clone(behind.Notes)
	maps.DeleteFunc(strays, func(key, _ string) bool { return lead.Notes[key] != "" })
	tables, err := tablesIn(strays)
	for _, t := range slices.DeleteFunc(tables, func(t *table) bool { return !t.isKeptBy(s) }) {
		e := restart(t.TableName, reason)
		e.TransactionID, restarts = lead.CompleteThrough, append(restarts, e)
	}
	return restarts, err
}
