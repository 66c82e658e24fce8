// Package evolve plans what a schema change does to a change log. Plans are
// dialect-neutral; the output carries them out and numbers the backups.
package evolve

import "github.com/varve-cdc/varve/internal/event"

// Policy says how much of a log's earlier shape is kept.
type Policy string

// The policies.
const (
	SameTable Policy = "schema_evolution_in_same_change_log_table"
	NewTable  Policy = "schema_evolution_with_new_table"
	Apply     Policy = "log_and_apply_ddl"
)

// Policies lists them, the default first.
var Policies = []Policy{SameTable, NewTable, Apply}

// The tags in the names of backups.
const (
	ColumnAdded   = "COLUMNADDED"
	ColumnRenamed = "COLUMNRENAMED"
	ColumnDropped = "COLUMNDROPPED"
	ColumnAltered = "COLUMNALTERED"
	Renamed       = "RENAMED"
	Dropped       = "DROPPED"
	Truncated     = "TRUNCATED"
	Resynced      = "RESYNCED"
	// Full is for a log that has reached the target's limits.
	Full = "FULL"
)

// Of returns an event's plan, which is the default policy's if it has none.
func Of(e *event.Event) []event.Step {
	if e.Plan != nil {
		return e.Plan
	}
	return Plan(SameTable, e.Change)
}

// Plan returns the steps for a change. It is empty for one that is only recorded.
func Plan(p Policy, c *event.Change) []event.Step {
	if c.Inferred && p == Apply && (c.Type == event.DropColumn || c.Type == event.DropTable) {
		p = SameTable
	}
	type steps = []event.Step
	on := func(action event.Action) event.Step { return event.Step{Action: action, Column: c.Column} }
	backUp := func(tag string) event.Step {
		return event.Step{Action: event.DoBackUpColumn, Column: c.Column, Tag: tag}
	}
	successor := func(tag string) steps {
		return steps{{Action: event.DoBackUpTable, Tag: tag}, {Action: event.DoCreateTable}}
	}
	// pick takes the plans in the order of the manual's table.
	pick := func(apply, sameTable, newTable steps) steps {
		return append(steps{}, map[Policy]steps{Apply: apply, SameTable: sameTable, NewTable: newTable}[p]...)
	}
	before, _ := c.Before.Column(c.Column)
	after, _ := c.After.Column(c.Column)

	switch t := c.Type; {
	case t == event.CreateTable:
		return steps{{Action: event.DoCreateTable}}
	case t == event.AddColumn:
		return pick(steps{on(event.DoAddColumn)}, steps{on(event.DoAddColumn)}, successor(ColumnAdded))
	case t == event.RenameColumn:
		return pick(steps{{Action: event.DoRenameColumn, Column: c.Column, To: c.NewColumn}},
			steps{backUp(ColumnRenamed), {Action: event.DoAddColumn, Column: c.NewColumn}}, successor(ColumnRenamed))
	case t == event.DropColumn:
		return pick(steps{on(event.DoDropColumn)}, steps{backUp(ColumnDropped)}, successor(ColumnDropped))
	case c.Retypes():
		return pick(steps{on(event.DoCastColumn)}, steps{backUp(ColumnAltered), on(event.DoAddColumn)}, successor(ColumnAltered))
	case t == event.AlterColumn && before.NotNull && !after.NotNull:
		return pick(steps{on(event.DoDropNotNull)}, steps{on(event.DoDropNotNull)}, successor(ColumnAltered))
	case t == event.AlterColumn && after.NotNull && !before.NotNull:
		return pick(steps{on(event.DoSetNotNull)}, nil, successor(ColumnAltered))
	case t == event.RenameTable:
		return pick(steps{{Action: event.DoRenameTable}}, successor(Renamed), successor(Renamed))
	case t == event.DropTable:
		kept := steps{{Action: event.DoBackUpTable, Tag: Dropped}}
		return pick(steps{{Action: event.DoDropTable}}, kept, kept)
	case t == event.TruncateTable:
		return pick(nil, successor(Truncated), successor(Truncated))
	case c.Restarts():
		return steps{{Action: event.DoBackUpTable, Tag: Resynced}}
	case t == event.Resync:
		return pick(nil, successor(Resynced), successor(Resynced))
	}
	return steps{}
}
