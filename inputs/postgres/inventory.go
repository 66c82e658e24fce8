package postgres

import (
	"context"
	"fmt"
	"slices"

	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/source/selection"
)

// inventory is the source's tables at one moment.
type inventory struct {
	// names lists all tables.
	names map[oid]event.TableName
	// described holds those that are selected or followed, but for the locked ones.
	described []*relation
	locked    []oid
}

func (tr *tracker) takeInventory(ctx context.Context, c catalog, s selection.Selection) (found inventory, err error) {
	found.names, err = c.eligible(ctx)
	if err != nil {
		return found, err
	}
	var wanted []oid
	for id, name := range found.names {
		if t := tr.tables[id]; s.Selects(name) || t != nil && (t.Status != left || t.Resync) && tr.baseline.Server != "" && t.IsKept(s, t.TableName) {
			wanted = append(wanted, id)
		}
	}
	found.described, found.locked, err = c.describe(ctx, wanted...)
	return found, err
}

func (tr *tracker) mentionHeirs(ctx context.Context, today inventory) error {
	warnings, err := tr.catalog.unselectedHeirs(ctx, today)
	for _, warning := range warnings {
		tr.life.Mention(warning)
	}
	return err
}

// unselectedHeirs warns of tables that show rows which are not followed, since
// they are in an inheritance child, as with TimescaleDB's chunks.
func (c catalog) unselectedHeirs(ctx context.Context, today inventory) (warnings []string, err error) {
	rows, err := c.Rows(ctx, "SELECT inhparent, inhrelid FROM pg_inherits JOIN pg_class p ON p.oid = inhparent AND p.relkind = 'r' ORDER BY 1, 2")
	followed := map[oid]bool{}
	warned := map[oid]bool{}
	for _, t := range today.described {
		followed[t.OID] = true
	}
	for _, row := range rows {
		parent := parseOID(row[0])
		child := parseOID(row[1])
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
