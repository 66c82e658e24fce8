package spill_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/internal/event/spill"
)

func TestOrderIsThatOfAStableSort(t *testing.T) {
	for _, runBytes := range []int{100, 5000, 0} {
		random, sorter := rand.New(rand.NewPCG(1, 1)), spill.Sorter{RunBytes: runBytes}
		var want, got [][2]string
		for i := range 1000 {
			want = append(want, [2]string{strings.Repeat("k", random.IntN(9)), fmt.Sprint(i)})
			require.NoError(t, sorter.Add([]byte(want[i][0]), []byte(want[i][1])))
		}
		require.NoError(t, sorter.Each(func(key, value []byte) error {
			got = append(got, [2]string{string(key), string(value)})
			return nil
		}))
		sorter.Close()
		slices.SortStableFunc(want, func(a, b [2]string) int { return strings.Compare(a[0], b[0]) })
		require.Equal(t, want, got)
	}
}
