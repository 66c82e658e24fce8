package logformat

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/internal/event"
)

func versionOf(number int, columns []event.Column) *Version {
	v := &Version{Number: number, Definition: &event.Table{Columns: slices.Clone(columns)}, Fields: map[string]int{}}
	for _, c := range columns {
		v.Fields[c.Name] = len(c.Default)
		if c.NotNull {
			v.Definition.Constraints = append(v.Definition.Constraints, event.Constraint{Name: c.Name, Kind: event.Check})
		}
	}
	return v
}

func TestAVersionComesBackFromItsEdit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	columns := []event.Column{{Name: "id"}}
	previous := versionOf(1, columns)
	for number := 2; number < 500; number++ {
		for range random.IntN(3) {
			switch at := random.IntN(len(columns)); random.IntN(4) {
			case 0:
				columns[at].Default += "x"
			case 1:
				columns = slices.Delete(columns, at, min(at+1, len(columns)-1))
			default:
				columns = slices.Insert(columns, at, event.Column{Name: fmt.Sprint("c", random.Int()), NotNull: random.IntN(2) == 0})
			}
		}
		next := versionOf(number, columns)
		if random.IntN(20) == 0 {
			next.Definition = nil
		}
		var stored storedVersion
		require.NoError(t, json.Unmarshal([]byte(event.Marshal(next.after(previous))), &stored))
		restored, err := stored.whole(previous)
		require.NoError(t, err)
		require.Equal(t, event.Marshal(next), event.Marshal(restored))
		previous = restored
	}
}

func TestAnAddedColumnIsStoredWithoutTheOthers(t *testing.T) {
	var columns []event.Column
	for i := range 300 {
		columns = append(columns, event.Column{Name: fmt.Sprint("old", i)})
	}
	stored := versionOf(2, append(columns, event.Column{Name: "new"})).after(versionOf(1, columns))
	require.NotContains(t, event.Marshal(stored), "old")

	_, err := stored.whole(versionOf(1, columns[:5]))
	require.ErrorContains(t, err, "does not follow")
	_, err = stored.whole(nil)
	require.ErrorContains(t, err, "does not follow")
}
