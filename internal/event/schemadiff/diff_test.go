package schemadiff

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/internal/event"
)

// A replay must send the same events at the same positions.
func TestColumnsThatTradeNamesAlwaysGiveTheSameChanges(t *testing.T) {
	before, after := &event.Table{Columns: []event.Column{{Name: "a"}, {Name: "b"}}}, &event.Table{Columns: []event.Column{{Name: "b"}, {Name: "a"}}}
	for range 100 {
		var steps []string
		for _, c := range Diff(before, after, Lineage{"b": "a", "a": "b"}) {
			steps = append(steps, string(c.Type)+" "+c.Column)
		}
		require.Equal(t, []string{"DROP_COLUMN a", "RENAME_COLUMN b", "ADD_COLUMN b"}, steps)
	}
}
