package relay

import (
	"fmt"
	"slices"
	"strings"

	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/source/life"
	"github.com/varve-cdc/varve/internal/source/selection"
)

// Unmatched is column exclusions that no event has matched. A misspelt one
// would let its column into the history, and a stream has no catalog to ask.
type Unmatched []selection.Pattern

// NewExclusions lists those that no earlier run had.
func (r *Relay) NewExclusions() Unmatched {
	return slices.DeleteFunc(slices.Clone(r.selection.ExcludeColumns), func(p selection.Pattern) bool { return r.stored.HasExclusion(p.String()) })
}

// Without takes out those that match a column of the event.
func (u Unmatched) Without(e *event.Event) Unmatched {
	name := life.Qualified(e.TableName)
	columns := columnsOf(e)
	return slices.DeleteFunc(u, func(p selection.Pattern) bool {
		return slices.ContainsFunc(columns, func(column string) bool { return p.Matches(name.Schema, name.Table, column) })
	})
}

// Refusal is nil if none is left.
func (u Unmatched) Refusal() error {
	if len(u) == 0 {
		return nil
	}
	return fmt.Errorf("%s in exclude_columns matches no column. Check its spelling and letter case, or remove it", u[0])
}

func columnsOf(e *event.Event) []string {
	if e.Definition != nil {
		return e.Definition.Names()
	} else if e.Change != nil && e.Change.After != nil {
		return e.Change.After.Names()
	}
	columns := slices.Concat(e.Before.Names, e.After.Names, e.Row.Names)
	for _, name := range e.Row.Names {
		columns = append(columns, bare(name))
	}
	return columns
}

// bare is a field's column, if it is from a row in the layout columns.
func bare(field string) string {
	// Only one prefix is the layout's: before_after_tax is the column after_tax.
	if column, found := strings.CutPrefix(field, "before_"); found {
		return column
	}
	return strings.TrimPrefix(field, "after_")
}

// CheckExclusionsCanMatch refuses a new exclusion that names a table which is not selected.
func (r *Relay) CheckExclusionsCanMatch() error {
	for _, p := range r.NewExclusions() {
		if name, isOne := p.Table(); isOne && !r.selection.Selects(name) && !r.selection.Excludes(name) && !r.Knows(name) &&
			len(r.searched(Unmatched{p})) > 0 {
			return fmt.Errorf("%s in exclude_columns names a table that is not among tables. Check its spelling and letter case, or remove it", p)
		}
	}
	return nil
}

// checkExclusions refuses, at a table's first event, an exclusion that names
// the table and none of its columns. Later would be too late.
func (r *Relay) checkExclusions(e *event.Event) error {
	if len(columnsOf(e)) == 0 {
		return nil
	}
	ofTable := slices.DeleteFunc(slices.Clone(r.selection.ExcludeColumns), func(p selection.Pattern) bool {
		name, isOne := p.Table()
		return !isOne || name != life.Qualified(e.TableName)
	})
	return r.searched(Unmatched(ofTable).Without(e)).Refusal()
}

func (r *Relay) searched(u Unmatched) Unmatched {
	if len(u) == 0 || r.Search == nil {
		return u
	}
	return r.Search(u)
}
