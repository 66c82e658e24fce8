// Package bench measures varve beside its peers, on the same servers and
// backlogs in one run. Every result is checked before it counts.
package bench

import (
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/tests/internal/rig"
)

func TestMain(m *testing.M) {
	relayIfAsked()
	rig.Main(m)
}

type cfg = rig.Map

// rounds is how often each comparison is repeated.
func rounds() int { return rig.Setting("VARVE_ROUNDS", 5) }

// bed is a source and a target cluster, with fsync on.
type bed struct{ source, target *rig.Postgres }

func newBed(b *testing.B) bed {
	settings := []string{"max_wal_size=16GB", "checkpoint_timeout=1h", "shared_buffers=1GB", "autovacuum=off", "max_locks_per_transaction=512",
		"wal_retrieve_retry_interval=10ms", "max_replication_slots=20"}
	return bed{rig.NewPostgres(b, settings...), rig.NewPostgres(b, settings...)}
}

// reset gives empty databases.
func (d bed) reset(b *testing.B) (src, dst rig.PostgresDB) {
	// Linux starts a child's peak memory at its parent's, so that is put back.
	debug.FreeOSMemory()
	require.NoError(b, os.WriteFile("/proc/self/clear_refs", []byte("5"), 0))
	for _, cluster := range []*rig.Postgres{d.target, d.source} {
		cluster.DB("dst").Run(b, `SELECT format('ALTER SUBSCRIPTION %1$I DISABLE; ALTER SUBSCRIPTION %1$I SET (slot_name = NONE); DROP SUBSCRIPTION %1$I', subname) FROM pg_subscription \gexec`)
		cluster.DB("postgres").Run(b, `SELECT pg_terminate_backend(active_pid, 5000) FROM pg_replication_slots WHERE active; SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots;
			DROP DATABASE src (FORCE); DROP DATABASE dst (FORCE); CREATE DATABASE src; CREATE DATABASE dst; CHECKPOINT;`)
	}
	return d.source.DB("src"), d.target.DB("dst")
}

func timed(work func()) float64 {
	start := time.Now()
	work()
	return time.Since(start).Seconds()
}

// run times a whole varve process, and returns its peak memory in MiB too.
func run(b *testing.B, pipeline *rig.Pipeline) (seconds, memory float64) {
	process, seconds := runProcess(b, pipeline)
	return seconds, peakMemory(process)
}

func runProcess(b *testing.B, pipeline *rig.Pipeline) (process *rig.Process, seconds float64) {
	seconds = timed(func() {
		process = pipeline.Command(b, "run")
		process.Succeeds(b)
	})
	return process, seconds
}

// peakMemory is in MiB.
func peakMemory(process *rig.Process) float64 {
	bytes, _ := process.Usage()
	return float64(bytes) / (1 << 20)
}

// inTurn does all of the work, and lets another go first in each round.
func inTurn(round int, work ...func()) {
	for i := range work {
		work[(round+i)%len(work)]()
	}
}

// figures collects a benchmark's measurements, to print each with its spread.
type figures struct {
	names  []string
	values map[string][]float64
}

func (f *figures) add(name string, value float64) {
	if f.values == nil {
		f.values = map[string][]float64{}
	}
	if f.values[name] == nil {
		f.names = append(f.names, name)
	}
	f.values[name] = append(f.values[name], value)
}

func (f *figures) print(b *testing.B) {
	require.NotEmpty(b, f.names)
	b.ReportMetric(0, "ns/op")
	fmt.Printf("\n%s: median (least to most)\n", strings.TrimPrefix(b.Name(), "Benchmark"))
	for _, name := range f.names {
		v := slices.Sorted(slices.Values(f.values[name]))
		fmt.Printf("  %-62s %8.2f  (%.2f to %.2f)\n", name, v[len(v)/2], v[0], v[len(v)-1])
	}
}
