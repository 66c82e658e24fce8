package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/tests/internal/rig"
)

func manual(t *testing.T, page string) string { return rig.Read(t, filepath.Join(rig.Root(), page)) }

func blocks(text, language string) (found []string) {
	for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(text, -1) {
		found = append(found, block[1])
	}
	return found
}

func TestTheManualsWorkedHistoriesAreWhatVarveStores(t *testing.T) {
	t.Parallel()
	page := manual(t, "docs/ddl.md")
	for _, policy := range policies {
		src, log := rig.SharedPostgres(t).DB("src"), rig.NewSQLite(t)
		create, rest, _ := strings.Cut(blocks(page, "sql")[0], "\n")
		pipeline := rig.FromPostgres(t, src, cfg{"changelog_sql": cfg{"dsn": log.DSN(), "columns": []string{"optype"}}})
		pipeline.Processors = []cfg{{"cdc_evolve": cfg{"policy": policy}}}
		for _, sql := range []string{create, rest} {
			src.Run(t, sql)
			pipeline.Run(t)
		}
		var shown []string
		tables := log.Columns(t, "")
		for _, name := range slices.Sorted(maps.Keys(tables)) {
			if !strings.HasPrefix(name, "change_log") {
				shown = append(shown, fmt.Sprintf("%s: %s\n  %s\n", name, strings.Join(tables[name], "|"), strings.Join(rig.Rows(t, log, "SELECT * FROM "+name), "\n  ")))
			}
		}
		require.Contains(t, page, "`"+policy+"`:\n\n```\n"+strings.Join(shown, "")+"```")
	}
}

func TestTheManualsExamplesWork(t *testing.T) {
	t.Parallel()
	pages, err := filepath.Glob(filepath.Join(rig.Root(), "docs", "*.md"))
	require.NoError(t, err)
	suites := ""
	for _, pattern := range []string{"tests/*/*_test.go", "internal/*/*_test.go", "internal/*/*/*_test.go", "tests/cases/*.txt"} {
		files, _ := filepath.Glob(filepath.Join(rig.Root(), pattern))
		for _, file := range files {
			suites += rig.Read(t, file)
		}
	}
	for _, page := range append(pages, filepath.Join(rig.Root(), "README.md")) {
		text := rig.Read(t, page)
		for _, example := range blocks(text, "yaml") {
			path := rig.Write(t, filepath.Join(t.TempDir(), "example.yaml"), example)
			if strings.Contains(example, "changelog_iceberg") {
				rig.Start(t, configEnv, rig.LakeBinary(t), "lint", "--skip-env-var-check", path).Succeeds(t)
				continue
			}
			if inProject(t, configEnv, "lint", path).Succeeds(t); strings.Contains(example, "\ntests:") {
				inProject(t, configEnv, "test", path).Succeeds(t)
			}
		}
		for _, cited := range regexp.MustCompile("`(Test[A-Z]\\w+)`|case “([^”]+)”").FindAllStringSubmatch(text, -1) {
			require.True(t, strings.Contains(suites, "func "+cited[1]+"(t") || strings.Contains(suites, "=== "+cited[2]+"\n"), "%s cites %s", page, cited[0])
		}
		for _, link := range regexp.MustCompile(`\]\(([^):#]+)[#)]`).FindAllStringSubmatch(text, -1) {
			_, err := os.Stat(filepath.Join(filepath.Dir(page), link[1]))
			require.NoError(t, err, page)
		}
	}
	demo := []string{"DEMO_DB=" + filepath.Join(t.TempDir(), "demo.db")}
	inProject(t, demo, "run", "config/demo.yaml").Succeeds(t)
	require.Contains(t, manual(t, "README.md"), inProject(t, demo, "history", "config/demo.yaml", "customers").Succeeds(t))
}

type field struct {
	Name, Type, Kind, Description string
	Default                       json.RawMessage
	Optional                      bool `json:"is_optional"`
	Children                      []field
}

func (f field) rows(prefix string) (rows string) {
	kind, otherwise := f.Type, "required"
	if f.Kind == "array" {
		kind = "list of " + kind
	}
	if f.Default != nil {
		otherwise = "`" + strings.NewReplacer(`\u003c`, "<", `\u003e`, ">").Replace(string(f.Default)) + "`"
	} else if f.Optional || f.Children != nil {
		otherwise = ""
	}
	if f.Name == "tls" {
		return "| `" + prefix + "tls` | object | | Benthos's TLS settings. |\n"
	}
	rows = fmt.Sprintf("| `%s` | %s | %s | %s |\n", prefix+f.Name, kind, otherwise, strings.Join(strings.Fields(f.Description), " "))
	for _, child := range f.Children {
		rows += child.rows(prefix + f.Name + ".")
	}
	return rows
}

func TestTheComponentReferenceIsCurrent(t *testing.T) {
	t.Parallel()
	type component struct {
		Name, Type, Summary, Description string
		Config                           field
	}
	var all struct{ Inputs, Processors, Outputs []component }
	require.NoError(t, json.Unmarshal([]byte(rig.Start(t, nil, rig.LakeBinary(t), "list", "--format", "json-full").Succeeds(t)), &all))
	page := "# Components\n\n`make docs` generates this page from the components' specs.\n"
	for _, c := range slices.Concat(all.Inputs, all.Processors, all.Outputs) {
		if regexp.MustCompile(`_changes$|^cdc_|^changelog_|^copy_sql$`).MatchString(c.Name) {
			page += fmt.Sprintf("\n## `%s` (%s)\n\n%s\n\n| Field | Type | Default | Meaning |\n|---|---|---|---|\n", c.Name, c.Type, strings.TrimSpace(c.Summary+" "+c.Description))
			for _, f := range c.Config.Children {
				page += f.rows("")
			}
		}
	}
	if os.Getenv("VARVE_UPDATE") != "" {
		rig.Write(t, filepath.Join(rig.Root(), "docs", "components.md"), page)
	}
	require.Equal(t, page, manual(t, "docs/components.md"), "run `make docs`")
}

func TestTheManualsCommandsWork(t *testing.T) {
	t.Parallel()
	for _, page := range []string{"README.md", "docs/getting-started.md"} {
		cluster := rig.SharedPostgres(t)
		src, dst := cluster.DB("src"), cluster.DB("dst")
		src.Run(t, "CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders VALUES (7);")
		env, ran := []string{"SOURCE_DSN=" + src.DSN(), "TARGET_DSN=" + dst.DSN()}, 0
		var running []*rig.Process
		for line := range strings.Lines(strings.Join(blocks(manual(t, page), "sh"), "")) {
			command, ours := strings.CutPrefix(line, "bin/varve ")
			if !ours {
				continue
			}
			verb := strings.Fields(command)[0]
			if ran++; verb == "remove" {
				running[0].Stop(t)
			} else if verb == "ui" {
				command = "ui --address 127.0.0.1:0" + command[2:]
			} else if verb == "run" {
				command = "run --set http.enabled=false" + command[3:]
			}
			process := rig.In(t, rig.Root(), env, "sh", "-c", `exec "$0" `+command, rig.Binary(t))
			switch verb {
			case "run":
				awaitRows(t, process, dst, "orders", 1)
				running = append(running, process)
			case "ui":
				process.Says(t, "Open http://")
				require.NotContains(t, process.Output(), ":4196/")
			default:
				process.Succeeds(t)
			}
		}
		require.Greater(t, ran, 3)
	}
}
