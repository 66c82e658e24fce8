package lake

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/tests/internal/rig"
)

// Each has a PostgreSQL type, Iceberg's, and values.
var types = [][]string{
	{"boolean", "boolean", "true", "false"},
	{"smallint", "int", "-32768", "32767"},
	{"integer", "int", "-2147483648", "2147483647"},
	{"bigint", "long", "-9223372036854775808", "9223372036854775807"},
	{"real", "float", "0.1", "NaN", "-Infinity"},
	{"double precision", "double", "0.1", "1e-300", "Infinity"},
	{"numeric(12,2)", "decimal(12, 2)", "-0.05", "9999999999.99", "0"},
	{"numeric(5,0)", "decimal(5, 0)", "-99999"},
	{"numeric(38,10)", "decimal(38, 10)", "-9999999999999999999999999999.9999999999", "0.0000000001"},
	{"numeric(40,2)", "string", "12345678901234567890123456789012345678.90"},
	{"numeric", "string", "1.500", "NaN"},
	{"text", "string", "", "tab\tquote'\\ é 🙂"},
	{"varchar(9)", "string", "a"},
	{"bytea", "binary", `\x`, `\x00ff80`},
	{"date", "date", "1969-12-31", "2026-02-28"},
	{"time", "time", "00:00:00", "23:59:59.999999"},
	{"timestamp", "timestamp", "1969-12-31 23:59:59.999999", "2026-01-05 10:00:00"},
	{"timestamptz", "timestamptz", "1900-01-01 00:00:00+00", "2026-01-05 10:00:00.123456+05:30"},
	{"uuid", "uuid", "00112233-4455-6677-8899-aabbccddeeff"},
	{"jsonb", "string", `{"a": [1, null]}`, "null"},
	{"interval", "string", "1 day 02:00:00"},
	{"inet", "string", "192.0.2.1/24"},
	{"integer[]", "list<int>", "{1,NULL,3}", "{}"},
	{"text[]", "list<string>", `{"a,b","",NULL}`},
	{"numeric(4,1)[]", "list<decimal(4, 1)>", "{-1.5}"},
	{"timestamptz[]", "list<timestamptz>", `{"2026-01-05 10:00:00+00"}`},
}

func TestEveryTypeIsKeptExactly(t *testing.T) {
	onEachCatalog(t, func(t *testing.T, lake *rig.Lake) {
		w := newTwins(t, lake)
		want := map[string]string{"id": "int", "sequence": "long", "optype": "string", "transaction_id": "long", "commit_timestamp": "timestamptz"}
		columns, rows := "id int PRIMARY KEY", [3]string{"1", "2", "3"}
		var lists []string
		for i, kind := range types {
			name := fmt.Sprint("c", i)
			want[name] = kind[1]
			columns += ", " + name + " " + kind[0]
			for row := range rows {
				rows[row] += ", '" + strings.ReplaceAll(kind[2+row%(len(kind)-2)], "'", "''") + "'"
			}
			if strings.HasSuffix(kind[0], "[]") {
				lists = append(lists, name+" = '{}'")
			}
		}
		w.play("CREATE TABLE t ("+columns+")", "INSERT INTO t VALUES ("+strings.Join(rows[:], "), (")+"); UPDATE t SET id = 4 WHERE id = 2; INSERT INTO t (id) VALUES (5)")
		require.Equal(t, want, lake.Describe(t, "t").Types)
		w.agree("pyiceberg")
		w.answerAlike("history t")
		w.toLake.Command(t, "verify").Succeeds(t)
		// ClickHouse has no NULL for a list.
		w.dst.Run(t, "UPDATE history.t SET "+strings.Join(lists, ", ")+" WHERE id = 5")
		w.agree("clickhouse")
	})
}

// Each line is a transaction. Commits fall between the scripts, so that changes meet both stored and waiting rows.
var migrations = []string{
	`CREATE TABLE t (id int PRIMARY KEY, a text NOT NULL, b int, m numeric(5,1)); CREATE TABLE u (id int PRIMARY KEY); CREATE TABLE v (id int PRIMARY KEY, w date)`,
	`INSERT INTO t VALUES (1, 'one', 1, 1.5), (2, 'two', 2, 2.5); INSERT INTO u VALUES (1); INSERT INTO v VALUES (7, '2026-01-05');
	ALTER TABLE t ADD c text DEFAULT 'c';
	UPDATE t SET c = 'changed' WHERE id = 1;`,
	`ALTER TABLE t RENAME a TO z;
	ALTER TABLE t ADD a int;
	INSERT INTO t VALUES (3, 'three', 3, 3.5, 'c', 3);
	ALTER TABLE t ALTER b TYPE bigint, ALTER m TYPE numeric(20,1), ALTER z DROP NOT NULL;
	INSERT INTO t VALUES (4, NULL, 4000000000, 1234567890123456789.5);
	BEGIN; ALTER TABLE u RENAME TO x; ALTER TABLE v RENAME TO u; ALTER TABLE x RENAME TO v; INSERT INTO u VALUES (8); INSERT INTO v VALUES (2); COMMIT;`,
	`ALTER TABLE t DROP c;
	DELETE FROM t WHERE id = 2;
	TRUNCATE u;
	INSERT INTO u VALUES (9);
	DROP TABLE v;
	CREATE TABLE v (other text); INSERT INTO v VALUES ('new');`,
}

func TestEnginesAndCommandsAgreeWithTheSQLLogThroughEveryDDL(t *testing.T) {
	t.Parallel()
	for _, policy := range []string{"schema_evolution_in_same_change_log_table", "schema_evolution_with_new_table", "log_and_apply_ddl"} {
		t.Run(policy, func(t *testing.T) {
			onEachCatalog(t, func(t *testing.T, lake *rig.Lake) {
				w := newTwins(t, lake, cfg{"cdc_evolve": cfg{"policy": policy}})
				w.play(migrations...)
				w.agree("pyiceberg", "clickhouse")
				for _, command := range []string{"history t", "history t --key id=1", "history u", "asof t --at 3", "asof t --at last", "net t --from first --to 3", "transactions", "show --transaction 5"} {
					require.NotEmpty(t, w.answerAlike(command), command)
				}
				w.toLake.Command(t, "verify").Succeeds(t)
			})
		})
	}
}

func TestATypeThatIcebergCannotWidenGetsABackupColumn(t *testing.T) {
	t.Parallel()
	w := newTwins(t, rig.NewFolderLake(t), cfg{"cdc_evolve": cfg{"policy": "log_and_apply_ddl"}})
	printed := w.play("CREATE TABLE t (id int PRIMARY KEY, n bigint, unused bigint)", "INSERT INTO t VALUES (1, 1)",
		"ALTER TABLE t ALTER n TYPE text, ALTER unused TYPE text; INSERT INTO t VALUES (2, 'two', 'used')")
	require.Contains(t, printed, "backed up")
	for _, engine := range []string{"pyiceberg", "clickhouse"} {
		rows := w.lake.Mirror(t, engine, w.src.Cluster).Rows(t, "SELECT id, n_columnaltered_1, n, unused FROM history.t ORDER BY sequence")
		require.Equal(t, []string{"1|1|NULL|NULL", "2|NULL|two|used"}, rows)
	}
	w.answerAlike("asof t --at last")
}

func TestInferredColumnsWidenAndRowsArePartitionedByDay(t *testing.T) {
	t.Parallel()
	lake := rig.NewFolderLake(t)
	var events, days []string
	for i, value := range []string{"null", "1", "1.5", `"text"`, "7", "8", "9"} {
		days = append(days, fmt.Sprint("2026-01-0", i+1))
		events = append(events, fmt.Sprintf(`{"op":"insert","table":"t","key":["id"],"commit_time":"%sT23:59:59.999999Z","after":{"id":%d,"v":%s}}`, days[i], i, value))
	}
	pipeline := fromFile(t, lake, events...)
	lake.Fields["commit_interval"] = "1h"
	pipeline.Run(t)
	described := lake.Describe(t, "t")
	require.Equal(t, days, described.Days)
	require.Equal(t, len(days), described.Files)
	require.Equal(t, "id,v\n0,\n1,1\n2,1.5\n3,text\n4,7\n5,8\n6,9\n", lastRows(t, pipeline, "t"))
}

func TestOddNamesAreKeptOrMadePlain(t *testing.T) {
	onEachCatalog(t, func(t *testing.T, lake *rig.Lake) {
		w := newTwins(t, lake)
		w.play(`CREATE TABLE "Order Items" (id int PRIMARY KEY, "a.b c" int, "Name" text, name text, _file int, commit_timestamp_day int,
			"a b" int, a_x20b int, tags text[], "tags.element" int); CREATE TABLE "order items" (id int)`,
			`INSERT INTO "Order Items" VALUES (1, 2, 'upper', 'lower', 3, 4, 5, 6, '{}', 7); INSERT INTO "order items" VALUES (5)`)
		mirror := lake.Mirror(t, "pyiceberg", w.src.Cluster)
		table := map[bool]string{false: `"Order Items"`, true: "order_items"}[lake.Gate != nil]
		require.Equal(t, []string{"2|upper|3|4"}, mirror.Rows(t, `SELECT "a.b c", "Name", _file_source, commit_timestamp_day_source FROM history.`+table))
		require.Contains(t, lastRows(t, w.toLake, "Order Items"), "1,2,upper,lower,3,4,5,6,[],7")
		w.toLake.Command(t, "verify").Succeeds(t)
	})
}

func TestAnotherEngineMayCompactALog(t *testing.T) {
	onEachCatalog(t, func(t *testing.T, lake *rig.Lake) {
		w := newTwins(t, lake)
		w.play("CREATE TABLE t (id int PRIMARY KEY, n int)", "INSERT INTO t SELECT g, 0 FROM generate_series(1, 1500) g; UPDATE t SET n = 1 WHERE id % 2 = 0")
		process := w.toLake.Follow(t)
		for _, table := range []string{"t", "change_log_state_shop", "change_log_position"} {
			lake.Peer(t, "compact", table)
		}
		before := lake.Version("t")
		w.src.Run(t, "DELETE FROM t WHERE id % 3 = 0")
		process.Until(t, "it commits", func() bool { return lake.Version("t") != before })
		process.Stop(t)
		w.play("UPDATE t SET n = 2 WHERE id < 10")
		w.agree("pyiceberg")
		w.answerAlike("history t")
		w.answerAlike("history t --key id=4")
		w.toLake.Command(t, "verify").Succeeds(t)
	})
}

func TestTheManualsQueriesRunInClickHouse(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	demo := func(args ...string) string {
		return rig.In(t, rig.Root(), []string{"DEMO_LAKE=" + dir}, append([]string{rig.LakeBinary(t)}, args...)...).Succeeds(t)
	}
	demo("run", "resources/iceberg-demo.yaml")
	require.Contains(t, rig.Read(t, filepath.Join(rig.Root(), "README.md")), demo("history", "resources/iceberg-demo.yaml", "customers"))

	lake := rig.NewFolderLake(t)
	maps.Copy(lake.Direct, cfg{"catalog": "sqlite:" + dir + "/catalog.db", "warehouse": dir})
	queries := []string{"query"}
	for _, block := range regexp.MustCompile("(?s)```sql\n(.*?)```").FindAllStringSubmatch(rig.Read(t, filepath.Join(rig.Root(), "docs", "iceberg.md")), -1) {
		queries = append(queries, block[1])
	}
	asOf := "1\tAcme\tpro\n2\tGlobex\tfree\n"
	versions := "1\tfree\t2026-01-05 09:00:00.000000\t2026-01-06 14:00:00.000000\n" +
		"1\tpro\t2026-01-06 14:00:00.000000\t2026-01-07 11:15:00.000000\n" +
		"1\tpro\t2026-01-07 11:15:00.000000\t\\N\n" +
		"2\tfree\t2026-01-05 09:30:00.000000\t2026-01-08 16:45:00.000000\n"
	require.Equal(t, asOf+"\n"+versions+"\n", lake.Peer(t, queries...))
}

func TestOldSnapshotsExpireAndNoRowGoesWithThem(t *testing.T) {
	onEachCatalog(t, func(t *testing.T, lake *rig.Lake) {
		const commits = 55
		lake.Fields["commit_interval"] = "1ms"
		pipeline := fromFile(t, lake)
		file, err := os.OpenFile(pipeline.Input["path"].(string), os.O_APPEND|os.O_WRONLY, 0)
		require.NoError(t, err)
		defer file.Close()
		process := pipeline.Follow(t)
		for id := range commits {
			before := lake.Version("change_log_position")
			fmt.Fprintln(file, insert("t", id))
			process.Until(t, "it commits", func() bool { return lake.Version("change_log_position") != before })
		}
		process.Stop(t)
		require.Less(t, lake.Describe(t, "t").Snapshots, 40)
		require.Equal(t, []string{fmt.Sprint(commits)}, lake.Mirror(t, "pyiceberg", rig.SharedPostgres(t)).Rows(t, "SELECT count(DISTINCT id) FROM history.t"))
		require.Equal(t, 1+commits, strings.Count(lastRows(t, pipeline, "t"), "\n"))
	})
}
