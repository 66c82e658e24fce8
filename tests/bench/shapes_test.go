package bench

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/tests/internal/rig"
)

// 300 transactions each insert 1,000 rows: all into one table, or one into each of 1,000.
func BenchmarkManyTables(b *testing.B) {
	d := newBed(b)
	var f figures
	drain := func(tables int) (seconds, memory, floor float64) {
		src, dst := d.reset(b)
		src.Run(b, fmt.Sprintf("SELECT format('CREATE TABLE t%%s %s', g) FROM generate_series(1, %d) g \\gexec", columns, tables))
		pipeline := rig.FromPostgres(b, src, rig.LogTo(dst))
		pipeline.Run(b)
		src.Run(b, "CREATE PUBLICATION peer FOR ALL TABLES;"+floorSlot)
		var inserts, sources, logs []string
		for i := range 1000 {
			inserts = append(inserts, fmt.Sprintf("g := g + 1; INSERT INTO t%d SELECT %s;", i%tables+1, newRow))
		}
		src.Run(b, "DO $$ DECLARE g int := 0; BEGIN FOR i IN 1..300 LOOP "+strings.Join(inserts, "\n")+" COMMIT; END LOOP; END $$")
		seconds, memory = f.profile(b, fmt.Sprint("into ", tables), pipeline)
		for i := range tables {
			sources, logs = append(sources, fmt.Sprint(digest, "t", i+1)), append(logs, fmt.Sprint(digest, "history.t", i+1))
		}
		require.Equal(b, src.Rows(b, strings.Join(sources, ";")), dst.Rows(b, strings.Join(logs, ";")))
		floor = whileSending(b, src, readyLogs(b, dst, tables))
		require.Equal(b, 300000/tables, dst.Int(b, fmt.Sprint("SELECT count(*) FROM history.t", tables)))
		return seconds, memory, floor
	}
	for range rounds() {
		one, _, floorOfOne := drain(1)
		many, memory, floorOfMany := drain(1000)
		f.add("one table, seconds", one)
		f.add("1,000 tables / one", many/one)
		f.add("the floor of 1,000 tables / varve with one", floorOfMany/one)
		f.add("the floor of 1,000 tables / that of one", floorOfMany/floorOfOne)
		f.add("peak memory, MiB", memory)
	}
	f.print(b)
}

func BenchmarkLargeRows(b *testing.B) {
	d := newBed(b)
	var added, names, values []string
	for i := range 194 {
		kind := [][2]string{{"int", "g + 1"}, {"text", "'v' || g"}, {"numeric(12,2)", "g / 7.0"}}[i%3]
		added, names, values = append(added, fmt.Sprintf("ADD c%d %s", i, kind[0])), append(names, fmt.Sprint("c", i)), append(values, kind[1])
	}
	for _, shape := range []struct{ name, alter, more, rows string }{
		{"200 columns", strings.Join(added, ", "), strings.Join(names, ", "),
			"SELECT " + newRow + ", " + strings.Join(values, ", ") + " FROM generate_series(1, 50000) g"},
		{"1 MB values", "ADD body text", "body",
			"SELECT " + newRow + ", g || v FROM generate_series(1, 300) g, (SELECT string_agg(md5(i::text), '') v FROM generate_series(1, 31250) i) noise"},
	} {
		b.Run(shape.name, func(b *testing.B) {
			var f figures
			for range rounds() {
				src, dst := d.reset(b)
				alter := "ALTER TABLE orders " + shape.alter + ";"
				src.Run(b, orders+alter)
				pipeline := rig.FromPostgres(b, src, rig.LogTo(dst))
				pipeline.Run(b)
				peer := subscribe(b, src, dst, "")
				dst.Run(b, alter)
				src.Run(b, "INSERT INTO orders "+shape.rows+"; INSERT INTO mark.done VALUES (1);")
				theirs := peer.drain(b)
				ours, memory := run(b, pipeline)
				whole := strings.Replace(digest, "created", "created, "+shape.more, 1)
				for _, table := range []string{"orders", "history.orders"} {
					require.Equal(b, src.Rows(b, whole+"orders"), dst.Rows(b, whole+table))
				}
				f.add("changelog_sql / the subscription", ours/theirs)
				f.add("peak memory, MiB", memory)
			}
			f.print(b)
		})
	}
}
