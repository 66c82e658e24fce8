package e2e

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/tests/internal/rig"
)

// varve leaves out the work that a config shows to be unseen. A user must not be able to tell.

func TestAProcessorRunsWhereverTheConfigHasIt(t *testing.T) {
	t.Parallel()
	const hide = `root.after.name = if this.after != null { "hidden" }`
	processors := []cfg{{"mutation": hide}}
	// A template may take the name of one of varve's own components.
	template := func(t *testing.T, name, kind, mapping string) []string {
		text := "name: " + name + "\ntype: " + kind + "\nmapping: |\n  root.processors = [{\"mutation\": \"\"\"" + hide + "\"\"\"}]\n  " + mapping
		return []string{"-t", rig.Write(t, filepath.Join(t.TempDir(), "template.yaml"), text)}
	}
	for name, place := range map[string]func(t *testing.T, p *rig.Pipeline, log rig.SQLite) (flags []string){
		"input": func(_ *testing.T, p *rig.Pipeline, _ rig.SQLite) []string {
			p.Top["input"] = cfg{p.Kind: p.Input, "processors": processors}
			return nil
		},
		"output": func(_ *testing.T, p *rig.Pipeline, _ rig.SQLite) []string {
			p.Output["processors"] = processors
			return nil
		},
		"a flag": func(*testing.T, *rig.Pipeline, rig.SQLite) []string {
			return []string{"--set", "pipeline.processors.-.mutation=" + hide}
		},
		"another file": func(t *testing.T, p *rig.Pipeline, _ rig.SQLite) []string {
			p.Processors = []cfg{{"resource": "hide"}}
			return []string{"-r", rig.Write(t, filepath.Join(t.TempDir(), "resources.yaml"), "processor_resources: [{label: hide, mutation: '"+hide+"'}]")}
		},
		"an input's template": func(t *testing.T, p *rig.Pipeline, _ rig.SQLite) []string {
			p.Top["input"] = cfg{"kafka_changes": cfg{}}
			return template(t, "kafka_changes", "input", `root.file_changes.path = "`+p.Input["path"].(string)+`"`)
		},
		"an output's template": func(t *testing.T, p *rig.Pipeline, log rig.SQLite) []string {
			p.Output = cfg{"copy_sql": cfg{}}
			return template(t, "copy_sql", "output", `root.changelog_sql.dsn = "`+log.DSN()+`"`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			log := rig.NewSQLite(t)
			pipeline, _ := fromFile(t, handWritten, rig.LogTo(log))
			command := append([]string{"run"}, place(t, pipeline, log)...)
			rig.Start(t, nil, rig.Binary(t), append(command, pipeline.Config(t))...).Succeeds(t)
			require.Equal(t, []string{"hidden", "é", "hidden", "b"}, rig.Rows(t, log, "SELECT name FROM t ORDER BY sequence"))
		})
	}
}

func TestAMappingThatAsksForTheTextGetsItInTheDocumentedOrder(t *testing.T) {
	t.Parallel()
	const mapping = "root = this\n" + `root.after.start = if this.op == "insert" { content().string().slice(0, 14) }`
	inFile := rig.Write(t, filepath.Join(t.TempDir(), "start.blobl"), mapping)
	for _, text := range []string{mapping, `from "` + inFile + `"`} {
		log := rig.NewSQLite(t)
		pipeline, _ := fromFile(t, handWritten, rig.LogTo(log))
		pipeline.Processors = []cfg{{"mapping": text}}
		pipeline.Run(t)
		require.Equal(t, []string{`{"op":"insert"`}, rig.Rows(t, log, "SELECT start FROM t WHERE sequence = 1"))
	}
}

// Behind a noop, each event has a message with its JSON.
func TestEachShortcutGivesTheLogAndTheCountsOfTheLongWay(t *testing.T) {
	t.Parallel()
	cluster := rig.SharedPostgres(t)
	src, dst := cluster.DB("src"), cluster.DB("dst")
	src.Run(t, "CREATE TABLE usual "+commonTypes+"; CREATE TABLE nested (id int PRIMARY KEY DEFERRABLE, z int[], a text)")
	ways := map[string][]cfg{
		"long":      {{"noop": cfg{}}},
		"direct":    nil,
		"untouched": {{"mapping": `meta table = this.table`}},
		"copied":    {{"mapping": `root = this`}},
	}
	pipelines := map[string]*rig.Pipeline{}
	for name, processors := range ways {
		pipelines[name] = rig.FromPostgres(t, src, cfg{"changelog_sql": cfg{"dsn": dst.DSN(), "schema": name, "run_id": "shop", "views": false}})
		pipelines[name].Input["name"], pipelines[name].Processors = name, processors
		pipelines[name].Run(t)
	}
	src.Run(t, "INSERT INTO usual "+randomRows+` WHERE g <= 50; UPDATE usual SET b = NOT b WHERE id < 11; DELETE FROM usual WHERE id > 45;
		INSERT INTO nested VALUES (1, '{1,NULL}', ''), (2, NULL, NULL); UPDATE nested SET id = 3 - id`)
	// Each run begins with the definitions of the two tables.
	const events = "71"
	counted := regexp.MustCompile(`(?m)^(input_received|output_sent)\{.*\} ` + events + `$`)
	for name, pipeline := range pipelines {
		metrics := pipeline.ServeMetrics(t)
		process := pipeline.Follow(t)
		process.Until(t, name+" has counted each event", func() bool { return len(counted.FindAllString(metrics(), -1)) == 2 })
		process.Stop(t)
	}
	for name := range ways {
		require.Equal(t, rig.Dump(t, dst, "long"), rig.Dump(t, dst, name), name)
	}
	require.Equal(t, 75, dst.Int(t, "SELECT count(*) FROM long.usual"))
}

func TestBatchBytesHoldsWhereNoJSONIsMade(t *testing.T) {
	t.Parallel()
	log := rig.NewSQLite(t)
	row := `{"op":"insert","table":"t","txid":"1","after":{"text":"` + strings.Repeat("x", 10000) + `"}}` + "\n"
	pipeline, _ := fromFile(t, strings.Repeat(row, 100), rig.LogTo(log))
	pipeline.Input["batch"] = cfg{"bytes": 100000}
	pipeline.Run(t)
	require.GreaterOrEqual(t, rig.Count(log, "SELECT checkpoint ->> 'serial' FROM change_log_position"), 10)
}
