package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/tests/internal/rig"
)

// Each shape of pipeline runs twice, so that it must also resume.
func TestUsersPipelinesGiveTheSameLogOrAreRefused(t *testing.T) {
	t.Parallel()
	drop := cfg{"drop": cfg{}}
	for name, shape := range map[string]struct {
		change  func(p *rig.Pipeline)
		refusal string
	}{
		"split": {change: func(p *rig.Pipeline) { p.Processors = []cfg{{"split": cfg{"size": 3}}} }},
		"reordered": {change: func(p *rig.Pipeline) {
			p.Processors = []cfg{{"group_by_value": cfg{"value": "${! random_int() % 3 }"}}}
		}},
		"many threads": {change: func(p *rig.Pipeline) {
			p.Top["pipeline"] = cfg{"threads": 8, "processors": []cfg{{"sleep": cfg{"duration": "${! random_int() % 50 }us"}}, {"mapping": "root = this"}}}
		}},
		"broker":   {change: func(p *rig.Pipeline) { p.Output = rig.Broker(drop, p.Output) }},
		"fallback": {change: func(p *rig.Pipeline) { p.Output = cfg{"fallback": []cfg{p.Output, drop}} }},
		"batching": {change: func(p *rig.Pipeline) {
			p.Output = cfg{"broker": cfg{"outputs": []cfg{p.Output}, "batching": cfg{"count": 1000, "period": "5ms"}}}
		}},
		"switch to a resource": {change: func(p *rig.Pipeline) {
			p.Output["label"] = "log"
			p.Top["output_resources"] = []cfg{p.Output}
			p.Output = cfg{"switch": cfg{"cases": []cfg{{"check": `this.op == "update"`, "output": cfg{"resource": "log"}}, {"output": cfg{"resource": "log"}}}}}
		}},
		"sequential broker": {change: func(p *rig.Pipeline) {
			p.Output = cfg{"broker": cfg{"pattern": "fan_out_sequential", "outputs": []cfg{drop, {"retry": cfg{"output": p.Output}}}}}
		}},
		"round robin": {refusal: "round_robin", change: func(p *rig.Pipeline) {
			p.Output = cfg{"broker": cfg{"pattern": "round_robin", "outputs": []cfg{p.Output, drop}}}
		}},
		"greedy with a resource": {refusal: "greedy", change: func(p *rig.Pipeline) {
			p.Output["label"] = "log"
			p.Top["output_resources"] = []cfg{p.Output}
			p.Output = cfg{"broker": cfg{"pattern": "greedy", "outputs": []cfg{drop, {"resource": "log"}}}}
		}},
		"as the fallback": {refusal: "fallback", change: func(p *rig.Pipeline) { p.Output = cfg{"fallback": []cfg{drop, p.Output}} }},
		"dead letters":    {refusal: "reject_errored", change: func(p *rig.Pipeline) { p.Output = cfg{"fallback": []cfg{{"reject_errored": p.Output}, drop}} }},
		"back pressure":   {refusal: "back_pressure", change: func(p *rig.Pipeline) { p.Output = cfg{"drop_on": cfg{"back_pressure": "1s", "output": p.Output}} }},
		"unused resource": {refusal: "nothing refers", change: func(p *rig.Pipeline) {
			p.Output["label"] = "log"
			p.Top["output_resources"], p.Output = []cfg{p.Output}, drop
		}},
		"buffer": {refusal: "buffer", change: func(p *rig.Pipeline) { p.Top["buffer"] = cfg{"memory": cfg{}} }},
		"slow buffer": {refusal: "buffer", change: func(p *rig.Pipeline) {
			p.Top["buffer"] = cfg{"memory": cfg{"batch_policy": cfg{"enabled": true, "period": "10m"}}}
		}},
		"one target twice": {refusal: "share one position", change: func(p *rig.Pipeline) { p.Output = rig.Broker(p.Output, maps.Clone(p.Output)) }},
		"net after expand": {refusal: "before cdc_expand", change: func(p *rig.Pipeline) { p.Processors = []cfg{{"cdc_expand": cfg{}}, {"cdc_net_changes": cfg{}}} }},
		"not an event":     {refusal: `"op" is missing`, change: func(p *rig.Pipeline) { p.Processors = []cfg{{"mapping": `root = this.without("op")`}} }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			src, log := rig.SharedPostgres(t).DB("src"), rig.NewSQLite(t)
			src.Run(t, "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t SELECT generate_series(1, 50), 0;")
			pipeline := rig.FromPostgres(t, src, rig.LogTo(log))
			pipeline.Input["batch"] = cfg{"changes": 20}
			if shape.change(pipeline); shape.refusal != "" {
				pipeline.Refused(t, shape.refusal)
				require.LessOrEqual(t, rig.Count(log, "SELECT count(*) FROM t"), 0)
				pipeline = rig.FromPostgres(t, src, rig.LogTo(log))
			}
			pipeline.Run(t)
			src.Run(t, strings.Repeat("UPDATE t SET n = n + 1 WHERE id < 8;", 20))
			pipeline.Run(t)
			rig.CheckReplay(t, src, "t", log, "t")
			require.Equal(t, 50+20*7*2, rig.Count(log, "SELECT max(sequence) FROM t"))
		})
	}
}

func TestASwitchGivesEachLogItsTables(t *testing.T) {
	t.Parallel()
	src, first, second := rig.SharedPostgres(t).DB("src"), rig.NewSQLite(t), rig.NewSQLite(t)
	src.Run(t, oneTable+"CREATE TABLE u (id int); INSERT INTO u VALUES (1), (2);")
	pipeline := rig.FromPostgres(t, src, cfg{"switch": cfg{"cases": []cfg{{"check": `this.table == "t"`, "output": rig.LogTo(first)}, {"output": rig.LogTo(second)}}}})
	for _, script := range []string{"SELECT", "UPDATE u SET id = id + 1", "ALTER TABLE t ADD n int; INSERT INTO t VALUES (2, 2); DELETE FROM u WHERE id = 2"} {
		src.Run(t, script)
		pipeline.Run(t)
	}
	rig.CheckReplay(t, src, "t", first, "t")
	rig.CheckReplay(t, src, "u", second, "u")
	require.NotContains(t, first.Columns(t, ""), "u")
	require.NotContains(t, second.Columns(t, ""), "t")
}

func TestAnchorsMayCrossTheConfigsSections(t *testing.T) {
	t.Parallel()
	log := rig.NewSQLite(t)
	_, path := fromFile(t, handWritten, nil)
	run := func(pattern string) *rig.Process {
		return rig.Start(t, nil, rig.Binary(t), "run", rig.Write(t, filepath.Join(t.TempDir(), "config.yaml"), fmt.Sprintf(`
input: {file_changes: {path: %q}}
pipeline: {processors: [{mapping: &same root = this}]}
output: {broker: {pattern: %s, outputs: [{drop: {}}, {changelog_sql: {dsn: %q}, processors: [{mapping: *same}]}]}}`, path, pattern, log.DSN())))
	}
	run("round_robin").Fails(t, "round_robin")
	run("fan_out").Succeeds(t)
	require.Equal(t, 4, rig.Count(log, "SELECT count(*) FROM t"))
}

func TestCommandsTakeResourceAndEnvironmentFilesAsRunDoes(t *testing.T) {
	t.Parallel()
	dir, log := t.TempDir(), rig.NewSQLite(t)
	resources := rig.Write(t, filepath.Join(dir, "resources.yaml"), `output_resources: [{label: log, changelog_sql: {dsn: "${LOG_DSN}"}}]`)
	environment := rig.Write(t, filepath.Join(dir, "environment"), "LOG_DSN="+log.DSN())
	pipeline, path := fromFile(t, handWritten, cfg{"resource": "log"})
	rig.Start(t, nil, rig.Binary(t), "run", "-r", resources, "-e", environment, pipeline.Config(t)).Succeeds(t)
	require.Contains(t, pipeline.Command(t, "check").Succeeds(t), "--resources")
	pipeline.Command(t, "history", "t").Fails(t, "--resources")
	pipeline.Command(t, "status", "-r", resources).Fails(t, "LOG_DSN")
	require.Len(t, answer(t, pipeline, "history", "t", "-r", resources, "-e", environment), 4)
	rig.Write(t, path, `{"op":"insert","table":"t","after":{"id":9}}`)
	pipeline.Command(t, "resync", "--resources", filepath.Join(dir, "r*.yaml"), "--env-file", environment).Succeeds(t)
	require.Equal(t, []string{"9"}, rig.Rows(t, log, "SELECT id FROM t"))
}

func TestStreamsModeKeepsTwoReplicationsApart(t *testing.T) {
	t.Parallel()
	src, dir := rig.SharedPostgres(t).DB("src"), t.TempDir()
	src.Run(t, oneTable+"CREATE TABLE u (id int); INSERT INTO u VALUES (1), (2);")
	logs := map[string]rig.SQLite{"t": rig.NewSQLite(t), "u": rig.NewSQLite(t)}
	for table, log := range logs {
		p := rig.FromPostgres(t, src, rig.LogTo(log))
		p.Input["name"], p.Input["tables"], p.Input["stop_at_end"], p.Top = table, []string{"public." + table}, false, nil
		require.NoError(t, os.Rename(p.Config(t), filepath.Join(dir, table+".yaml")))
	}
	process := rig.Start(t, nil, rig.Binary(t), "streams", "--set", "http.enabled=false", filepath.Join(dir, "t.yaml"), filepath.Join(dir, "u.yaml"))
	awaitRows(t, process, logs["t"], "t", 1)
	awaitRows(t, process, logs["u"], "u", 2)
	process.Stop(t)
	for table, log := range logs {
		require.Equal(t, []string{table}, rig.Rows(t, log, "SELECT replication FROM change_log_position"))
	}
}

func TestAReloadedConfigGoesOnWhereItWas(t *testing.T) {
	t.Parallel()
	src, log := rig.SharedPostgres(t).DB("src"), rig.NewSQLite(t)
	src.Run(t, oneTable)
	pipeline := rig.FromPostgres(t, src, rig.LogTo(log))
	pipeline.Input["stop_at_end"] = false
	path := pipeline.Config(t)
	process := rig.Start(t, nil, rig.Binary(t), "run", "--watcher", path)
	awaitRows(t, process, log, "t", 1)
	pipeline.Processors = []cfg{{"mutation": `root.after.reloaded = true`}}
	rig.Write(t, path, rig.Read(t, pipeline.Config(t)))
	process.Says(t, "Updated main config")
	src.Run(t, "INSERT INTO t VALUES (2)")
	awaitRows(t, process, log, "t", 2)
	require.Equal(t, []string{"1|NULL", "2|1"}, rig.Rows(t, log, "SELECT id, reloaded + 0 FROM t ORDER BY sequence"))
}

func TestOtherOutputsGetTheDocumentedEventsAndResume(t *testing.T) {
	t.Parallel()
	src := rig.SharedPostgres(t).DB("src")
	src.Run(t, `CREATE TABLE t (id bigint PRIMARY KEY, n numeric, f float8, b bytea, at timestamptz, local timestamp, j jsonb, a int[], secret text);
		INSERT INTO t VALUES (9223372036854775807, 1.50, 'NaN', '\x00ff', '2026-01-05 12:00:00.5+02', '2026-01-05 12:00', 'null', '{1,NULL}', 's3cret');`)
	pipeline := rig.FromPostgres(t, src, cfg{"stdout": cfg{}})
	pipeline.Input["exclude_columns"] = []string{"public.t.secret"}
	var events []map[string]json.RawMessage
	for _, sql := range []string{"", "UPDATE t SET f = 0.1; ALTER TABLE t RENAME n TO m;", ""} {
		src.Run(t, sql)
		process := pipeline.Command(t, "run")
		require.NotContains(t, process.Succeeds(t), "s3cret")
		for line := range strings.Lines(process.Stdout()) {
			events = append(events, nil)
			require.NoError(t, json.Unmarshal([]byte(line), &events[len(events)-1]))
		}
	}
	var ops, positions []string
	for _, e := range events {
		if ops = append(ops, string(e["op"])); e["position"] != nil {
			positions = append(positions, string(e["position"]))
		}
	}
	require.Equal(t, `"table" "insert" "table" "update" "ddl" "table"`, strings.Join(ops, " "))
	require.True(t, slices.IsSorted(positions) && len(slices.Compact(positions)) == 3)
	require.Equal(t, `{"id":9223372036854775807,"n":"1.50","f":"NaN","b":"AP8=","at":"2026-01-05T10:00:00.5Z","local":"2026-01-05T12:00:00","j":"null","a":[1,null]}`, string(events[1]["after"]))
	require.Equal(t, "true", string(events[1]["snapshot"]))
	require.ElementsMatch(t, strings.Fields("op source schema table key position txid transaction_id commit_time before after"), slices.Collect(maps.Keys(events[3])))
}

func TestAWindowClosesWhenItsPeriodIsOver(t *testing.T) {
	t.Parallel()
	src, log := rig.SharedPostgres(t).DB("src"), rig.NewSQLite(t)
	src.Run(t, oneTable)
	pipeline := rig.FromPostgres(t, src, rig.LogTo(log))
	pipeline.Input["batch"], pipeline.Processors = cfg{"period": "1s"}, []cfg{{"cdc_net_changes": cfg{}}}
	pipeline.Run(t)
	src.Run(t, "BEGIN; INSERT INTO t VALUES (2), (3); DELETE FROM t WHERE id = 3; COMMIT; SELECT pg_sleep(1.1); DELETE FROM t WHERE id = 2;")
	process := pipeline.Follow(t)
	awaitRows(t, process, log, "t", 3)
	src.Run(t, "INSERT INTO t VALUES (4)")
	awaitRows(t, process, log, "t", 4)
}

func TestATransactionThatFitsInABatchIsNotSplit(t *testing.T) {
	t.Parallel()
	src := rig.SharedPostgres(t).DB("src")
	src.Run(t, "CREATE TABLE t (id serial)")
	pipeline := rig.FromPostgres(t, src, cfg{"stdout": cfg{}})
	pipeline.Input["batch"] = cfg{"changes": 5, "period": "1h"}
	pipeline.Processors = []cfg{{"mapping": `root = if this.op == "insert" { this.transaction_id } else { deleted() }`}, {"archive": cfg{"format": "json_array"}}}
	pipeline.Run(t)
	src.Run(t, "SELECT format('INSERT INTO t SELECT FROM generate_series(1, %s)', n) FROM unnest('{3,3,2,5,7}'::int[]) n \\gexec")
	process := pipeline.Command(t, "run")
	process.Succeeds(t)
	require.Equal(t, "[1,1,1]\n[2,2,2,3,3]\n[4,4,4,4,4]\n[5,5,5,5,5]\n[5,5]\n", process.Stdout())
}
