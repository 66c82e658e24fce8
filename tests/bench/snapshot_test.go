package bench

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/tests/internal/rig"
)

func BenchmarkSnapshot(b *testing.B) {
	d := newBed(b)
	// That release read a table in one go, and could not resume.
	inOneGo := rig.Tool(b, "VARVE_FORMAT_1_BIN")
	var f figures
	for round := range rounds() {
		var src, dst rig.PostgresDB
		// The checkpoint keeps the writing of the table itself out of the time.
		take := func(program string, rows int) (seconds, memory float64) {
			src, dst = d.reset(b)
			src.Run(b, orders+insertRows(rows)+"VACUUM ANALYZE orders; CHECKPOINT;")
			pipeline := rig.FromPostgres(b, src, rig.LogTo(dst))
			pipeline.Program = program
			seconds, memory = run(b, pipeline)
			checkLog(b, src, dst, "history.orders", rows)
			return seconds, memory
		}
		small, _ := take("", 200000)
		// They take turns at going first.
		var released float64
		if round%2 == 0 {
			released, _ = take(inOneGo, 2000000)
		}
		ours, memory := take("", 2000000)
		if round%2 == 1 {
			released, _ = take(inOneGo, 2000000)
		}
		dst.Run(b, "CREATE TABLE peer (LIKE history.orders INCLUDING ALL); ALTER TABLE peer ALTER sequence ADD GENERATED ALWAYS AS IDENTITY (CACHE 10000); CHECKPOINT;")
		theirs := timed(func() {
			rig.Start(b, nil, "sh", "-c", `"$0" "$1" -c "COPY orders TO STDOUT" | "$0" "$2" -c "COPY peer (id, customer, amount, status, note, created) FROM STDIN"`,
				d.source.Program("psql"), src.DSN(), dst.DSN()).Succeeds(b)
		})
		require.Equal(b, src.Rows(b, digest+"orders"), dst.Rows(b, digest+"peer"))
		dst.Run(b, "CREATE TABLE relayed (LIKE history.orders INCLUDING ALL); CHECKPOINT;")
		relayed := timed(func() { relayParts(b, src, dst, "relayed", 2000000) })
		require.Equal(b, src.Rows(b, digest+"orders"), dst.Rows(b, digest+"relayed"))
		loadLog := d.readyLog(b, dst, "history.orders")
		dst.Run(b, "CHECKPOINT")
		floor := timed(func() {
			reader := rig.Start(b, nil, d.source.Program("psql"), src.DSN(), "-o", os.DevNull, "-c", "COPY orders TO STDOUT")
			dst.Run(b, loadLog)
			reader.Succeeds(b)
		})
		f.add("COPY TO piped into COPY FROM, 2 million rows, seconds", theirs)
		f.add("the snapshot / that", ours/theirs)
		f.add("its floor / that", floor/theirs)
		f.add("a bare relay of its parts / that", relayed/theirs)
		f.add("the snapshot / one read in one go", ours/released)
		f.add("cost per row at ten times the table", ours/10/small)
		f.add("peak memory, MiB", memory)
	}
	f.print(b)
}

const bigOrders = "CREATE TABLE big (LIKE orders INCLUDING ALL); INSERT INTO big TABLE orders; TRUNCATE orders; VACUUM ANALYZE big;"

// delaysDuring commits a row to orders each 10 ms until the process ends its snapshot of big, and returns their delays in ms, in order.
func delaysDuring(b *testing.B, process *rig.Process, src, dst rig.PostgresDB) (delays []float64) {
	write, read := connect(b, src), connect(b, dst)
	var committed []time.Time
	for isDone := false; !isDone || len(delays) < len(committed); time.Sleep(10 * time.Millisecond) {
		process.Alive(b)
		isDone = strings.Contains(process.Output(), "Snapshot of public.big read")
		if !isDone {
			write(fmt.Sprintf("INSERT INTO orders SELECT %s FROM (VALUES (%d)) v(g)", newRow, len(committed)+1))
			committed = append(committed, time.Now())
		}
		newest, err := strconv.Atoi(read("SELECT coalesce(max(id), 0) FROM history.orders"))
		require.NoError(b, err)
		for len(delays) < newest {
			delays = append(delays, time.Since(committed[len(delays)]).Seconds()*1000)
		}
	}
	slices.Sort(delays)
	return delays
}

func BenchmarkBesideASnapshot(b *testing.B) {
	const rows = 2000000
	d := newBed(b)
	var f figures
	for range rounds() {
		src, dst := d.reset(b)
		src.Run(b, orders+insertRows(rows)+bigOrders)
		pipeline := rig.FromPostgres(b, src, rig.LogTo(dst))
		pipeline.Input["tables"] = []string{"public.orders"}
		pipeline.Run(b)
		pipeline.Input["tables"] = []string{"public.*"}
		process := pipeline.Follow(b)
		delays := delaysDuring(b, process, src, dst)
		process.Stop(b)
		checkLog(b, src, dst, "history.orders", len(delays))
		require.Equal(b, src.Rows(b, digest+"big"), dst.Rows(b, digest+"history.big"))
		f.add("another table's p50 delay, ms", delays[len(delays)/2])
		f.add("its p99 delay, ms", delays[len(delays)*99/100])
	}
	f.print(b)
}

// Nearly all keys are touched before a part has read them. The second run starts with them stored.
func BenchmarkBulkUpdateAmidASnapshot(b *testing.B) {
	const rows = 2000000
	d := newBed(b)
	var f figures
	for range rounds() {
		src, dst := d.reset(b)
		src.Run(b, orders+insertRows(rows))
		pipeline := rig.FromPostgres(b, src, rig.LogTo(dst))
		pipeline.Input["snapshot_rate"] = 1000
		process := pipeline.Follow(b)
		process.Says(b, "rows so far")
		src.Run(b, "UPDATE orders SET customer = customer + 1")
		read := connect(b, dst)
		for read("SELECT coalesce(max(sequence), 0) >= 2.99 * "+strconv.Itoa(rows)+" FROM history.orders") != "t" {
			process.Alive(b)
			time.Sleep(200 * time.Millisecond)
		}
		process.Stop(b)
		during, _ := process.Usage()
		delete(pipeline.Input, "snapshot_rate")
		_, resumed := run(b, pipeline)
		require.Equal(b, 3*rows, dst.Int(b, "SELECT count(*) FROM history.orders"))
		require.Equal(b, src.Rows(b, digest+"orders"), dst.Rows(b, digest+"(SELECT * FROM history.orders WHERE optype = 'UPDATE_AFTER') updated"))
		f.add("peak memory during the update, MiB", float64(during)/(1<<20))
		f.add("peak memory after a restart, MiB", resumed)
	}
	f.print(b)
}
