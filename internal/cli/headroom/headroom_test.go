package headroom_test

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/internal/cli/headroom"
)

// allowedGrowth is the size at which the runtime means to collect next, divided by that of the heap.
func allowedGrowth() float64 {
	runtime.GC()
	samples := []metrics.Sample{{Name: "/gc/heap/goal:bytes"}, {Name: "/gc/heap/live:bytes"}}
	metrics.Read(samples)
	return float64(samples[0].Value.Uint64()) / float64(samples[1].Value.Uint64())
}

func requireGrowth(t *testing.T, heapMiB int, want float64) {
	heap := make([]byte, heapMiB<<20)
	defer runtime.KeepAlive(heap)
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.InDelta(t, want, allowedGrowth(), 0.05)
	}, time.Minute, time.Millisecond, "with %d MiB", heapMiB)
}

func TestOnlyALargeHeapIsCollectedSoonerAndOnlyWithoutGOGC(t *testing.T) {
	t.Setenv("GOGC", "300")
	debug.SetGCPercent(300)
	headroom.Limit()
	for range 5 {
		requireGrowth(t, 300, 4)
	}

	t.Setenv("GOGC", "")
	debug.SetGCPercent(100)
	headroom.Limit()
	requireGrowth(t, 20, 2)
	requireGrowth(t, 300, 1.5)
	requireGrowth(t, 80, 1.6)
	requireGrowth(t, 20, 2)
}
