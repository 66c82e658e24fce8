package bench

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/tests/internal/rig"
)

// latency commits a row each millisecond for ten seconds, and asks the target for
// its newest row as often. It returns the median and the 99th percentile, in ms.
func latency(b *testing.B, src, dst rig.PostgresDB, table string) (p50, p99 float64) {
	const rows = 10000
	write, read := connect(b, src), connect(b, dst)
	newest := func() int {
		id, err := strconv.Atoi(read("SELECT coalesce(max(id), -1) FROM " + table))
		require.NoError(b, err)
		return id
	}
	write("INSERT INTO orders (id) VALUES (0)")
	rig.Await(b, "the first row arrives", func() bool { return newest() == 0 })

	committed, done := make([]time.Time, rows+1), make(chan struct{})
	go func() {
		defer close(done)
		for start, id := time.Now(), 1; id <= rows; id++ {
			time.Sleep(time.Until(start.Add(time.Duration(id) * time.Millisecond)))
			write(fmt.Sprintf("INSERT INTO orders SELECT %s FROM (VALUES (%d)) v(g)", newRow, id))
			committed[id] = time.Now()
		}
	}()
	visible := make([]time.Time, 1, rows+1)
	for start := time.Now(); len(visible) <= rows; time.Sleep(time.Millisecond) {
		require.Less(b, time.Since(start), time.Minute, "the rows did not arrive")
		for id, now := newest(), time.Now(); len(visible) <= id; {
			visible = append(visible, now)
		}
	}
	<-done
	require.InDelta(b, 10, committed[rows].Sub(committed[1]).Seconds(), 0.5, "this machine cannot commit 1,000 times a second")
	require.Equal(b, src.Rows(b, digest+"orders"), dst.Rows(b, digest+table))
	delays := make([]float64, rows)
	for i := range delays {
		delays[i] = visible[i+1].Sub(committed[i+1]).Seconds() * 1000
	}
	slices.Sort(delays)
	return delays[rows/2], delays[rows*99/100]
}

// compareDelays measures one round, and returns the subscription's p99. reach gives the DSN by which both sides come to a database.
func (d bed) compareDelays(b *testing.B, f *figures, reach func(*testing.B, rig.Database) string) float64 {
	src, dst := d.reset(b)
	src.Run(b, orders)
	subscribe(b, src, dst, ", synchronous_commit = on")
	dst.Run(b, "ALTER SUBSCRIPTION peer CONNECTION '"+reach(b, src)+"'; ALTER SUBSCRIPTION peer ENABLE")
	theirMedian, theirs := latency(b, src, dst, "orders")

	src, dst = d.reset(b)
	src.Run(b, orders)
	pipeline := logBetween(b, src, dst, reach)
	pipeline.Run(b)
	process := pipeline.Follow(b)
	median, ours := latency(b, src, dst, "history.orders")
	process.Stop(b)
	f.add("the subscription's p50, ms", theirMedian)
	f.add("the subscription's p99, ms", theirs)
	f.add("changelog_sql's p50, ms", median)
	f.add("changelog_sql's p99, ms", ours)
	f.add("p99 / the subscription's", ours/theirs)
	return theirs
}

// delaysOfRelay is the floor for a program that stands between the servers.
func (d bed) delaysOfRelay(b *testing.B) (p50, p99 float64) {
	src, dst := d.reset(b)
	src.Run(b, orders+"CREATE PUBLICATION peer FOR TABLE orders;"+floorSlot)
	rig.FromPostgres(b, src, rig.LogTo(dst)).Run(b)
	defer startRelay(b, src, dst).Kill()
	return latency(b, src, dst, "history.orders")
}

func BenchmarkLatency(b *testing.B) {
	d := newBed(b)
	var f figures
	for range rounds() {
		theirs := d.compareDelays(b, &f, func(_ *testing.B, db rig.Database) string { return db.DSN() })
		median, p99 := d.delaysOfRelay(b)
		f.add("a bare relay's p50, ms", median)
		f.add("a bare relay's p99 / the subscription's", p99/theirs)
	}
	f.print(b)
}

// processorTime is what a running process has used. Linux counts it in hundredths of a second.
func processorTime(b *testing.B, process *rig.Process) (used time.Duration) {
	for _, field := range strings.Fields(rig.Read(b, fmt.Sprintf("/proc/%d/stat", process.PID())))[13:15] {
		ticks, err := strconv.Atoi(field)
		require.NoError(b, err)
		used += time.Duration(ticks) * 10 * time.Millisecond
	}
	return used
}

// The source is quiet, and then busy with a table that is not followed.
func BenchmarkIdle(b *testing.B) {
	const period = 20 * time.Second
	src, dst := newBed(b).reset(b)
	src.Run(b, orders+"CREATE SCHEMA other; CREATE TABLE other.t (id int);")
	pipeline := rig.FromPostgres(b, src, rig.LogTo(dst))
	pipeline.Run(b)
	process, write, read := pipeline.Follow(b), connect(b, src), connect(b, dst)
	// The server logs a record of its own 15 seconds after the last write.
	time.Sleep(25 * time.Second)
	var f figures
	for _, phase := range [][2]string{{"a quiet source", "SELECT 1"}, {"other tables written", "INSERT INTO other.t VALUES (1)"}} {
		before, tokens := processorTime(b, process), map[string]bool{}
		for start := time.Now(); time.Since(start) < period; time.Sleep(100 * time.Millisecond) {
			write(phase[1])
			tokens[read("SELECT token FROM history.change_log_position")] = true
		}
		f.add(phase[0]+": percent of a core", 100*float64(processorTime(b, process)-before)/float64(period))
		f.add(phase[0]+": checkpoints a minute", float64(len(tokens)-1)/period.Minutes())
	}
	process.Stop(b)
	f.print(b)
}
