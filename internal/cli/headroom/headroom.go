// Package headroom keeps a large heap from doubling between collections.
//
// A fixed memory limit would do so too, but would have the collector run without
// a pause for anyone whose values or batches need more than that.
package headroom

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// garbage is how much may gather beside a heap of one to two times that size.
	garbage = 48 << 20
	// A smaller heap may double, as is usual in Go. A larger one may grow by half.
	usualPercent, leastPercent = 100, 50
)

// Limit works until the process ends. It leaves the collector alone if GOGC is set.
func Limit() { adjust(usualPercent) }

// adjust calls itself again after the next collection.
func adjust(present int) {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	percent := usualPercent
	if size := live[0].Value.Uint64(); size > garbage {
		percent = max(leastPercent, int(100*garbage/size))
	}
	if percent != present {
		debug.SetGCPercent(percent)
	}
	// An object with a pointer shares its memory with no other, and so is collected at once.
	runtime.AddCleanup(new(*byte), adjust, percent)
}
