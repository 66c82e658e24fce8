package config_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	_ "github.com/redpanda-data/benthos/v4/public/components/io"
	_ "github.com/redpanda-data/benthos/v4/public/components/pure"
	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/internal/cli/config"
	_ "github.com/varve-cdc/varve/plugins"
)

func read(t *testing.T, text string) *config.Config {
	path := filepath.Join(t.TempDir(), "pipeline.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	c, err := config.Read(path, nil)
	require.NoError(t, err)
	return c
}

const anchored = `# Anchors, resources and variables, as people write them.
output:
  broker:
    outputs:
      - changelog_sql: &log {dsn: "${FIRST|base64decode}", run_id: "${RUN:one}"}
        processors: &masks [{mapping: &mask "root.mask = 1"}]
      - resource: second
input:
  file_changes: {path: "changes${SUFFIX}"}
  processors: [{mapping: "root.input = 1"}]
pipeline:
  processors: [{resource: shared}, {try: *masks}]
processor_resources:
  - {label: shared, mapping: "root.shared = 1"}
  - {label: unused, mapping: *mask}
output_resources:
  - label: second
    changelog_sql: {<<: *log, dsn: "sqlite:second.db"}
`

func TestEachOutputHasItsOwnFieldsAndProcessors(t *testing.T) {
	t.Setenv("FIRST", "c3FsaXRlOmZpcnN0LmRi")
	for name, text := range map[string]string{"clean": anchored, "BOM and CRLF": "\ufeff" + strings.ReplaceAll(anchored, "\n", "\r\n")} {
		t.Run(name, func(t *testing.T) {
			c := read(t, text)
			found := map[string]string{}
			for _, output := range c.All(config.Output) {
				if output.Name != "changelog_sql" {
					continue
				}
				var fields map[string]string
				require.NoError(t, config.Decode(output, &fields))
				story := fields["run_id"]
				for _, processor := range c.ProcessorsBefore(output) {
					var mapping string
					if processor.Name == "mapping" && config.Decode(processor, &mapping) == nil {
						story += " " + strings.TrimSuffix(strings.TrimPrefix(mapping, "root."), " = 1")
					}
				}
				found[fields["dsn"]] = story
			}
			require.Equal(t, map[string]string{"sqlite:first.db": "one input shared mask mask", "sqlite:second.db": "one input shared mask"}, found)
			require.Equal(t, []string{"SUFFIX"}, c.Unset)
			require.NoError(t, c.CheckRoutes())
		})
	}
}

func TestRoutesThatLeaveHolesAreRefused(t *testing.T) {
	const log = `{changelog_sql: {dsn: "sqlite:log.db"}}`
	for text, refusal := range map[string]string{
		`{buffer: {memory: {}}, output: ` + log + `}`: "Remove the buffer",
		`{buffer: {memory: {}}, output: {drop: {}}}`:  "",
		`output: {drop_on: {error: true, output: {broker: {pattern: fan_out_sequential_fail_fast, outputs: [{reject: no}, ` + log + `]}}}}`: "skips a varve output",
		`output: {broker: {pattern: fan_out_fail_fast, outputs: [{drop_on: {error: true, output: {reject: no}}}, ` + log + `]}}`:            "",
	} {
		err := read(t, text).CheckRoutes()
		if refusal == "" {
			require.NoError(t, err, text)
		} else {
			require.ErrorContains(t, err, refusal, text)
		}
	}
}

func TestTextThatLooksLikeANumberOrADateStaysText(t *testing.T) {
	c := read(t, `input: {file_changes: {name: 007, path: 2024-01-01}}`)
	var fields map[string]string
	require.NoError(t, config.Decode(c.All(config.Input)[0], &fields))
	require.Equal(t, map[string]string{"name": "007", "path": "2024-01-01"}, fields)
}
