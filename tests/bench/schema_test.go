package bench

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/tests/internal/rig"
)

// partitionings are the two ways to add the partition <n>, each as a transaction.
var partitionings = [][2]string{
	{"PARTITION OF", "CREATE TABLE events_<n> PARTITION OF events FOR VALUES IN (<n>);\n"},
	{"create, then attach", "BEGIN; CREATE TABLE events_<n> (LIKE events INCLUDING ALL); ALTER TABLE events ATTACH PARTITION events_<n> FOR VALUES IN (<n>); COMMIT;\n"},
}

func repeated(statement string, from, count int) string {
	var sql strings.Builder
	for n := from; n < from+count; n++ {
		sql.WriteString(strings.ReplaceAll(statement, "<n>", fmt.Sprint(n)))
	}
	return sql.String()
}

// addPartitions returns the milliseconds that each of the partitions takes the application.
func addPartitions(b *testing.B, d bed, statement string, count int, followed bool) float64 {
	src, dst := d.reset(b)
	src.Run(b, "CREATE TABLE events (id int PRIMARY KEY, at timestamptz DEFAULT now(), note text) PARTITION BY LIST (id)")
	pipeline := rig.FromPostgres(b, src, rig.LogTo(dst))
	if followed {
		pipeline.Run(b)
	}
	// The first partition pays for the connection's plans, which would flatter the longer run.
	application := rig.Connect(b, src)
	defer application.Close()
	application.Run(b, "SET synchronous_commit = off")
	application.Run(b, repeated(statement, 0, 1))
	seconds := timed(func() {
		for n := 1; n <= count; n++ {
			application.Run(b, repeated(statement, n, 1))
		}
	})
	if followed {
		application.Run(b, fmt.Sprintf("INSERT INTO events (id) SELECT generate_series(0, %d)", count))
		pipeline.Run(b)
		require.Equal(b, []string{fmt.Sprint(count+1, "|0")}, dst.Rows(b, "SELECT count(*), (SELECT count(*) FROM history.change_log_ddl_shop) FROM history.events"))
	}
	return seconds * 1000 / float64(count)
}

func BenchmarkCreatingPartitions(b *testing.B) {
	d := newBed(b)
	var f figures
	for range rounds() {
		for _, way := range partitionings {
			added := map[int]float64{}
			for _, count := range []int{50, 500} {
				alone, followed := addPartitions(b, d, way[1], count, false), addPartitions(b, d, way[1], count, true)
				added[count] = followed - alone
				f.add(fmt.Sprintf("%s, %d: ms that varve adds to each", way[0], count), added[count])
				f.add(fmt.Sprintf("%s, %d: with varve / without", way[0], count), followed/alone)
			}
			f.add(way[0]+": added to each of 500 / of 50", added[500]/added[50])
		}
	}
	f.print(b)
}

// storedFor returns the bytes of state that a log holds after that many added columns in one transaction.
func storedFor(b *testing.B, d bed, columns int) float64 {
	src, dst := d.reset(b)
	src.Run(b, "CREATE TABLE wide (id int PRIMARY KEY); INSERT INTO wide VALUES (1);")
	pipeline := rig.FromPostgres(b, src, rig.LogTo(dst))
	pipeline.Run(b)
	src.Run(b, "BEGIN;"+repeated("ALTER TABLE wide ADD c<n> int DEFAULT <n>;", 1, columns)+"COMMIT;")
	pipeline.Run(b)
	pipeline.Command(b, "verify").Succeeds(b)
	return float64(dst.Int(b, "SELECT sum(length(value)) FROM history.change_log_state"))
}

func BenchmarkStoredState(b *testing.B) {
	d := newBed(b)
	var f figures
	for range rounds() {
		few, many := storedFor(b, d, 50), storedFor(b, d, 500)
		f.add("KiB after 500 added columns", many/1024)
		f.add("after 500 added columns / after 50", many/few)
	}
	f.print(b)
}
