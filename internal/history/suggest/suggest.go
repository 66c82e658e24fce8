// Package suggest finds what a typed name means, or the nearest that exists.
package suggest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/xrash/smetrics"

	"github.com/varve-cdc/varve/internal/event"
)

// Unknown is the error for a name that is not among names.
func Unknown(what, typed string, names []string) error {
	if len(names) == 0 {
		return fmt.Errorf("there is no %s %q, nor any other yet", what, typed)
	}
	distance := func(name string) int {
		whole := strings.ToLower(name)
		bare := strings.ToLower(name[strings.Index(name, ".")+1:])
		return min(smetrics.WagnerFischer(strings.ToLower(typed), whole, 1, 1, 1), smetrics.WagnerFischer(strings.ToLower(typed), bare, 1, 1, 1))
	}
	nearest := slices.MinFunc(names, func(a, b string) int { return distance(a) - distance(b) })
	return fmt.Errorf("there is no %s %q. Did you mean %q?", what, typed, nearest)
}

// Table returns the index of the table that typed means: `schema.table`, or a
// bare name of the default schema or of just one table.
func Table(typed string, tables []event.TableName) (int, error) {
	names := make([]string, len(tables))
	var bare []int
	for i, t := range tables {
		names[i] = t.String()
		if t.Table == typed {
			bare = append(bare, i)
		}
	}
	for _, name := range []string{typed, strings.ReplaceAll(typed, `"`, ""), "public." + typed, "dbo." + typed} {
		if i := slices.Index(names, name); i >= 0 {
			return i, nil
		}
	}
	if len(bare) > 1 {
		return 0, fmt.Errorf("%q could be %s or %s. Give its schema", typed, names[bare[0]], names[bare[1]])
	}
	if len(bare) == 0 {
		return 0, Unknown("table", typed, names)
	}
	return bare[0], nil
}
