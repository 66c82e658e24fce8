// Package cases runs the histories in this folder's text files. See README.md.
package cases

import (
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/tests/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

type step struct {
	verb, rest string
	body       []string
}

type history struct {
	name  string
	steps []step
}

func parse(text string) (histories []history) {
	for line := range strings.SplitSeq(text, "\n") {
		if name, ok := strings.CutPrefix(line, "=== "); ok {
			histories = append(histories, history{name: name})
			continue
		}
		if line == "" || line[0] == '#' {
			continue
		}
		h := &histories[len(histories)-1]
		if head, ok := strings.CutPrefix(line, "--- "); ok {
			verb, rest, _ := strings.Cut(head, " ")
			h.steps = append(h.steps, step{verb: verb, rest: rest, body: []string{}})
		} else {
			h.steps[len(h.steps)-1].body = append(h.steps[len(h.steps)-1].body, line)
		}
	}
	return histories
}

func TestCases(t *testing.T) {
	files, err := filepath.Glob("*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	version := 0
	t.Run("server", func(t *testing.T) { version = rig.SharedPostgres(t).Version(t) })
	if version == 0 {
		version = rig.SharedPostgres(t).Version(t)
	}
	for _, file := range files {
		for _, h := range parse(rig.Read(t, file)) {
			for _, target := range []string{"postgres", "sqlite"} {
				if h.appliesTo(target, version) && (runsAll || !isRepetition(file, h, target)) {
					t.Run(strings.TrimSuffix(file, ".txt")+"/"+h.name+"/"+target, func(t *testing.T) {
						t.Parallel()
						play(t, h, target)
					})
				}
			}
		}
	}
}

// With VARVE_ALL=1, the cases that are about the source run into both targets too.
var runsAll = rig.Setting("VARVE_ALL", 0) == 1

// isRepetition reports whether a case is about the source, and runs into PostgreSQL as well.
func isRepetition(file string, h history, target string) bool {
	aboutTheSource := []string{"encodings.txt", "gaps.txt", "harmless.txt", "routine.txt", "setup.txt", "who.txt"}
	needsSQLite := h.steps[0].verb == "needs" && strings.Contains(h.steps[0].rest, "sqlite")
	return target == "sqlite" && !needsSQLite && slices.Contains(aboutTheSource, file)
}

func (h history) appliesTo(target string, version int) bool {
	if h.steps[0].verb != "needs" {
		return true
	}
	return !slices.ContainsFunc(strings.Fields(h.steps[0].rest), func(need string) bool {
		bound, err := strconv.Atoi(strings.TrimLeft(need, "<>="))
		return err != nil && need != target || err == nil && version < bound != (need[0] == '<')
	})
}

type player struct {
	*testing.T
	cluster  *rig.Postgres
	sqlite   string
	settings map[string]string
	printed  string
	// files is the folder of those that commands write and read.
	files string
	seals []string
	// scripts is what has been run at the source so far.
	scripts []string
	// hasErased means that a SQLite file must not even have the bytes of what is gone.
	hasErased bool
}

func play(t *testing.T, h history, target string) {
	p := &player{T: t, cluster: rig.SharedPostgres(t), settings: map[string]string{"tables": "public.*", "output": "changelog_sql", "source_db": "src", "target_db": "dst", "user": "postgres"}}
	p.files = t.TempDir()
	if target == "sqlite" {
		p.sqlite = t.TempDir()
	}
	var current step
	defer func() {
		if t.Failed() {
			t.Logf("at the step: --- %s %s\nvarve last printed:\n%s", current.verb, current.rest, p.printed)
		}
	}()
	if sealsAll && h.isUnedited() {
		p.settings["seal"] = "true"
	}
	for _, current = range h.steps {
		p.take(current)
		if sealsAll && h.isUnedited() && current.verb == "run" {
			p.checkSeals()
			if strings.Contains(p.printed, "Another type would change how the sealed history") {
				return // The log has a backup that the later steps do not expect.
			}
		}
	}
}

// With VARVE_SEAL=1, each case is also sealed after each run, and must stay true to all of its seals.
var sealsAll = rig.Setting("VARVE_SEAL", 0) == 1

func (h history) isUnedited() bool {
	return !slices.ContainsFunc(h.steps, func(s step) bool {
		return s.verb == "target" || s.verb == "saves" || strings.Contains(s.rest, "_db=") || strings.Contains(s.rest, "schema=") || strings.Contains(s.rest, "name=")
	})
}

func (p *player) checkSeals() {
	printed := p.printed
	taking := p.command("seal")
	if taking.Wait(p) != 0 {
		require.Regexp(p, "holds no log|no changelog_sql", taking.Output())
	} else {
		p.seals = append(p.seals, rig.Write(p, filepath.Join(p.files, fmt.Sprint(len(p.seals), ".seal")), taking.Stdout()))
	}
	for i := 0; i < len(p.seals) && strings.Contains(p.settings["output"], "changelog_sql"); i++ {
		p.command("verify", "--seal", p.seals[i]).Succeeds(p)
	}
	p.printed = printed
}

func (p *player) source() rig.PostgresDB { return p.cluster.DB(p.settings["source_db"]) }

func (p *player) target() rig.Database {
	if p.sqlite != "" {
		return rig.SQLite{Path: filepath.Join(p.sqlite, p.settings["target_db"]+".db")}
	}
	return p.cluster.DB(p.settings["target_db"])
}

// copyTarget differs from target on SQLite, which has no schemas to keep a log
// and a copy apart.
func (p *player) copyTarget() rig.Database {
	if p.sqlite != "" && strings.Contains(p.settings["output"], "+") {
		return rig.SQLite{Path: filepath.Join(p.sqlite, "copy.db")}
	}
	return p.target()
}

func (p *player) pipeline() *rig.Pipeline {
	var outputs []rig.Map
	for kind := range strings.SplitSeq(p.settings["output"], "+") {
		fields := rig.Map{"dsn": p.target().DSN()}
		if kind == "copy_sql" {
			fields["dsn"] = p.copyTarget().DSN()
		}
		p.fill(fields, "schema", "columns", "run_id", "metadata_cleanup", "views")
		if kind == "changelog_sql" {
			p.fill(fields, "seal", "retention")
		}
		outputs = append(outputs, rig.Map{kind: fields})
	}
	source := p.source()
	source.User = p.settings["user"]
	pipeline := rig.FromPostgres(p, source, outputs[0])
	if len(outputs) > 1 {
		pipeline.Output = rig.Broker(outputs...)
	}
	p.fill(pipeline.Input, "tables", "exclude_tables", "exclude_columns", "snapshot", "setup", "replica_identity", "on_divergence", "on_table_error", "name",
		"mask_columns", "mask_key", "record_sessions", "context_prefixes")
	batch := rig.Map{}
	if pipeline.Input["batch"] = batch; p.settings["batch"] != "" {
		batch["changes"] = json.Number(p.settings["batch"])
	}
	if p.settings["row_filter"] != "" {
		batch["period"] = "1h"
	}
	for _, processor := range [][2]string{{"mapping", "mutation"}, {"row_filter", "cdc_net_changes"}, {"policy", "cdc_evolve"}, {"layout", "cdc_expand"}, {"split", "split"}} {
		var config any = rig.Map{processor[0]: p.settings[processor[0]]}
		switch value := p.settings[processor[0]]; {
		case value == "":
			continue
		case processor[0] == "mapping":
			config = value
		case processor[0] == "split":
			config = rig.Map{"size": json.Number(value)}
		}
		pipeline.Processors = append(pipeline.Processors, rig.Map{processor[1]: config})
	}
	return pipeline
}

func (p *player) fill(fields rig.Map, names ...string) {
	for _, name := range names {
		switch value := p.settings[name]; {
		case value == "":
		case strings.HasSuffix(name, "tables") || strings.HasSuffix(name, "columns") || strings.HasSuffix(name, "prefixes"):
			fields[name] = strings.Split(value, ",")
		case value == "true" || value == "false":
			fields[name] = value == "true"
		default:
			fields[name] = value
		}
	}
}

var word = regexp.MustCompile(`'[^']*'|\S+`)

func words(text string) []string {
	found := word.FindAllString(text, -1)
	for i := range found {
		found[i] = strings.Trim(found[i], "'")
	}
	return found
}

func (p *player) command(args ...string) *rig.Process {
	for i, arg := range args {
		if name, isFile := strings.CutPrefix(arg, "@"); isFile {
			args[i] = filepath.Join(p.files, name)
		}
	}
	process := p.pipeline().Command(p, args[0], args[1:]...)
	process.Wait(p)
	p.printed = process.Output()
	p.hasErased = args[0] == "erase" || p.hasErased && args[0] != "prune"
	return process
}

func (p *player) take(s step) {
	sql := strings.Join(s.body, "\n")
	table, stored, renamed := strings.Cut(s.rest, " in ")
	if !renamed {
		stored = table
	}
	switch s.verb {
	case "needs":
	case "set", "run":
		for _, setting := range words(s.rest) {
			name, value, _ := strings.Cut(setting, "=")
			p.settings[name] = value
		}
		if s.verb == "run" {
			p.command("run").Succeeds(p)
		}
	case "refused":
		p.command("run").Fails(p, s.rest)
	case "command":
		p.command(words(s.rest)...).Succeeds(p)
	case "fails":
		p.command(words(s.rest)...).Fails(p, s.body...)
	case "saves":
		args := words(s.rest)
		process := p.command(args[1:]...)
		process.Succeeds(p)
		rig.Write(p, filepath.Join(p.files, args[0]), process.Stdout())
	case "nowhere":
		require.NotContains(p, p.everything(), s.rest)
	case "varve":
		p.compareRows(s.body, p.command(append(words(s.rest), "--format", "json")...))
	case "applies":
		process := p.command(words(s.rest)...)
		process.Succeeds(p)
		p.source().Run(p, process.Stdout())
	case "errs":
		_, err := p.target().Try(s.rest)
		require.ErrorContains(p, err, sql)
	case "says":
		require.Contains(p, p.printed, s.rest)
	case "omits":
		require.NotContains(p, p.printed, s.rest)
	case "dba":
		p.source().Run(p, p.printed[regexp.MustCompile(`(?m)^-- `).FindStringIndex(p.printed)[0]:])
	case "source":
		p.source().Run(p, sql)
		p.scripts = append(p.scripts, sql)
	case "admin":
		p.cluster.DB("postgres").Run(p, sql)
	case "together":
		p.together(s.body)
	case "dumps":
		p.cluster.Tool(p, "pg_dump", "--role="+s.rest, p.source().DSN())
	case "restores":
		p.restore(s.rest)
	case "target":
		rig.Rows(p, p.target(), sql)
	case "expect":
		require.Equal(p, s.body, rig.Rows(p, p.target(), s.rest))
	case "finds":
		require.Equal(p, s.body, p.source().Rows(p, s.rest))
	case "logs":
		require.Equal(p, s.body, p.logs())
	case "ddl", "breaks":
		columns, filter := "description", "<= 15"
		if s.verb == "breaks" {
			columns, filter = "description, ddl_object", "> 15"
		}
		require.Equal(p, s.body, rig.Rows(p, p.target(), "SELECT "+columns+" FROM history.change_log_ddl_shop "+
			"JOIN history.change_log_ddl_type_to_description USING (ddl_type) WHERE ddl_type "+filter+" ORDER BY sequence_id"))
	case "replays":
		rig.CheckReplay(p, p.source(), table, p.target(), stored)
	case "copies":
		rig.CheckCopy(p, p.source(), table, p.copyTarget(), stored)
	default:
		p.Fatalf("unknown step %q", s.verb)
	}
}

// everything is all that the target holds: a dump, or the bytes of its files.
func (p *player) everything() (all string) {
	if p.sqlite == "" {
		return p.cluster.Tool(p, "pg_dump", p.target().DSN())
	}
	if !p.hasErased {
		return fmt.Sprint(rig.Dump(p, p.target(), "history"), rig.Rows(p, p.target(), "SELECT * FROM change_log_state"))
	}
	files, err := filepath.Glob(filepath.Join(p.sqlite, "*"))
	require.NoError(p, err)
	for _, file := range files {
		all += rig.Read(p, file)
	}
	return all
}

// together plays statements on several connections, at the source and in a twin without varve.
func (p *player) together(lines []string) {
	p.cluster.DB("postgres").Run(p, "DROP DATABASE IF EXISTS twin (FORCE); CREATE DATABASE twin;")
	twin := p.cluster.DB("twin")
	for _, script := range p.scripts {
		twin.Run(p, script)
	}
	var turns []rig.Turn
	for _, line := range lines {
		client, sql, _ := strings.Cut(line, ": ")
		turns = append(turns, rig.Turn{Client: client, SQL: sql})
	}
	require.Equal(p, rig.Play(p, twin, turns), rig.Play(p, p.source(), turns))
}

// restore loads a dump of the source into a new database of the same server.
func (p *player) restore(name string) {
	dump := p.cluster.Tool(p, "pg_dump", p.source().DSN())
	p.cluster.DB("postgres").Run(p, "CREATE DATABASE "+name)
	p.cluster.DB(name).Run(p, dump)
}

func (p *player) logs() []string {
	logs, tables := []string{}, p.target().Columns(p, "history")
	for _, name := range slices.Sorted(maps.Keys(tables)) {
		if columns := tables[name]; slices.Contains(columns, "optype") {
			columns = slices.DeleteFunc(columns, func(c string) bool {
				return slices.Contains([]string{"sequence", "optype", "transaction_id", "commit_timestamp"}, c)
			})
			slices.Sort(columns)
			logs = append(logs, name+": "+strings.Join(columns, " "))
		}
	}
	return logs
}

// compareRows cuts each row down to the keys that its expected row names.
func (p *player) compareRows(expected []string, process *rig.Process) {
	process.Succeeds(p)
	lines := slices.Collect(strings.Lines(process.Stdout()))
	require.Len(p, lines, len(expected))
	for i, line := range lines {
		var want, got map[string]json.RawMessage
		require.NoError(p, json.Unmarshal([]byte(expected[i]), &want))
		require.NoError(p, json.Unmarshal([]byte(line), &got))
		for name, value := range want {
			if got[name] == nil {
				got[name] = json.RawMessage(`"(absent)"`)
			}
			require.Equal(p, string(value), string(got[name]), "%s of row %d: %s", name, i+1, line)
		}
	}
}
