package e2e

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/tests/internal/rig"
)

const twoTables = `{"op":"insert","table":"t","key":["id"],"after":{"id":1,"v":"a"}}
{"op":"insert","table":"u","key":["id"],"after":{"id":9,"v":"z"}}
{"op":"update","table":"t","key":["id"],"before":{"id":1,"v":"a"},"after":{"id":1,"v":"b"}}
`

var logOfT = []string{"INSERT|a", "UPDATE_BEFORE|a", "UPDATE_AFTER|b"}

const readLogOfT = "SELECT optype, v FROM t ORDER BY sequence"

// byTable sends the table t to one output, and the rest to the other.
func byTable(t, rest cfg) cfg {
	return cfg{"switch": cfg{"cases": []cfg{{"check": `this.table == "t"`, "output": t}, {"output": rest}}}}
}

func TestARetryAroundASwitchStoresNothingTwice(t *testing.T) {
	t.Parallel()
	for name, around := range map[string]func(cfg) cfg{
		"retry":   func(output cfg) cfg { return cfg{"retry": cfg{"output": output}} },
		"fan_out": func(output cfg) cfg { return rig.Broker(output, cfg{"drop": cfg{}}) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// A file stands where the other output needs a folder, until that output has failed.
			obstacle := rig.Write(t, filepath.Join(t.TempDir(), "later"), "")
			log := rig.NewSQLite(t)
			expanded := rig.LogTo(log)
			expanded["processors"] = []cfg{{"cdc_expand": cfg{}}, {"split": cfg{}}}
			pipeline, _ := fromFile(t, twoTables, around(byTable(expanded, cfg{"file": cfg{"path": filepath.Join(obstacle, "u.jsonl")}})))
			pipeline.Input["stop_at_end"] = true
			process := pipeline.Command(t, "run")
			process.Says(t, "not a directory")
			require.NoError(t, os.Remove(obstacle))
			process.Succeeds(t)
			require.Equal(t, logOfT, rig.Rows(t, log, readLogOfT))
		})
	}
}

func TestReorderingAfterExpansionKeepsAnUpdatesHalvesInOrder(t *testing.T) {
	t.Parallel()
	log := rig.NewSQLite(t)
	pipeline, _ := fromFile(t, twoTables, rig.LogTo(log))
	pipeline.Processors = []cfg{{"cdc_expand": cfg{}}, {"group_by": []cfg{{"check": `this.op == "update_after"`}}}}
	pipeline.Run(t)
	require.Equal(t, logOfT, rig.Rows(t, log, readLogOfT))
}

// In streams mode nothing of ours sees the config, so the plugins must find the buffer by themselves.
func TestASlowBufferIsRefusedAtOnceInStreamsMode(t *testing.T) {
	t.Parallel()
	dir, log := t.TempDir(), rig.NewSQLite(t)
	stream := rig.Write(t, filepath.Join(dir, "shop.yaml"), `
input: {file_changes: {stop_at_end: false, path: "`+rig.Write(t, filepath.Join(dir, "changes.jsonl"), twoTables)+`"}}
buffer: {memory: {batch_policy: {enabled: true, period: 1h}}}
output: {changelog_sql: {dsn: "`+log.DSN()+`"}}`)
	rig.Start(t, nil, rig.Binary(t), "streams", "--set", "http.enabled=false", stream).Fails(t, "Remove the buffer")
	require.LessOrEqual(t, rig.Count(log, "SELECT count(*) FROM change_log_position WHERE complete_through > 0"), 0)
}

func TestAnExcludedColumnThatIsNamedLikeAPrefixStaysOut(t *testing.T) {
	t.Parallel()
	for _, column := range []string{"after_tax", "before_tax"} {
		log := rig.NewSQLite(t)
		line := `{"op":"update","table":"t","key":["id"],"row":{"before_id":1,"before_` + column + `":"secret","after_id":1,"after_` + column + `":"secret"}}`
		pipeline, _ := fromFile(t, line, rig.LogTo(log))
		pipeline.Input["exclude_columns"] = []string{"public.t." + column}
		pipeline.Run(t)
		rows := rig.Rows(t, log, "SELECT * FROM t")
		require.Len(t, rows, 1)
		require.NotContains(t, rows[0], "secret")
	}
}

func TestTheCommandsReadAPipelineAsRunDoes(t *testing.T) {
	t.Parallel()
	src, first, second := rig.SharedPostgres(t).DB("src"), rig.NewSQLite(t), rig.NewSQLite(t)
	src.Run(t, "CREATE TABLE t (id int PRIMARY KEY, v text); CREATE TABLE u (LIKE t INCLUDING ALL); INSERT INTO t VALUES (1, 'a'); INSERT INTO u VALUES (9, 'z');")
	masked := cfg{"changelog_sql": cfg{"dsn": "${SECOND|base64decode}"}, "processors": []cfg{{"mutation": `if this.after != null { root.after.v = "***" }`}}}
	pipeline := rig.FromPostgres(t, src, byTable(rig.LogTo(first), masked))
	pipeline.Env = []string{"SECOND=" + base64.StdEncoding.EncodeToString([]byte(second.DSN()))}
	pipeline.Run(t)

	asOf := pipeline.Command(t, "asof", "u", "--at", "last", "--format", "json")
	asOf.Succeeds(t)
	require.JSONEq(t, `{"id": 9, "v": "***"}`, asOf.Stdout())
	pipeline.Command(t, "verify").Succeeds(t)

	// The second output's mask is no excuse for the first.
	rig.Rows(t, first, "UPDATE t SET v = 'tampered' RETURNING id")
	pipeline.Command(t, "verify").Fails(t, "values differ")
}

func TestRowsThatAMappingMakesOfOneAreAllStored(t *testing.T) {
	t.Parallel()
	for name, around := range map[string]func(cfg) cfg{
		"alone":       func(output cfg) cfg { return output },
		"in a broker": func(output cfg) cfg { return rig.Broker(cfg{"drop": cfg{}}, output) },
		"in a switch": func(output cfg) cfg { return byTable(output, cfg{"drop": cfg{}}) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			log := rig.NewSQLite(t)
			pipeline, _ := fromFile(t, `{"op":"insert","table":"t","after":{"v":"a,a,b"}}`, around(rig.LogTo(log)))
			pipeline.Processors = []cfg{
				{"mapping": `root = this.after.v.split(",").map_each(item -> {"op": "insert", "table": "t", "after": {"v": item}})`},
				{"unarchive": cfg{"format": "json_array"}},
				{"split": cfg{}},
			}
			pipeline.Run(t)
			require.Equal(t, []string{"INSERT|a", "INSERT|a", "INSERT|b"}, rig.Rows(t, log, readLogOfT))
		})
	}
}

func TestVerifyDoesNotExcuseATableThatNothingRoutesAway(t *testing.T) {
	t.Parallel()
	src, first, second := rig.SharedPostgres(t).DB("src"), rig.NewSQLite(t), rig.NewSQLite(t)
	src.Run(t, "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (1);")
	pipeline := rig.FromPostgres(t, src, byTable(rig.LogTo(first), rig.LogTo(second)))
	pipeline.Run(t)
	require.Contains(t, pipeline.Command(t, "verify").Succeeds(t), "public.u has never reached")
	pipeline.Output = rig.Broker(rig.LogTo(first), rig.LogTo(second))
	pipeline.Command(t, "verify").Fails(t, "public.u")
}
