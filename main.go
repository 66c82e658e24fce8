// Command varve is Benthos's command line with varve's plugins and commands.
package main

import (
	"runtime"
	"runtime/debug"
	"slices"
	_ "time/tzdata" // A container or Windows may lack the zones.

	_ "github.com/redpanda-data/benthos/v4/public/components/io"
	_ "github.com/redpanda-data/benthos/v4/public/components/pure"
	"github.com/redpanda-data/benthos/v4/public/service"

	_ "github.com/varve-cdc/varve/internal/benthos/prometheus"
	"github.com/varve-cdc/varve/internal/cli/ballast"
	"github.com/varve-cdc/varve/internal/cli/commands"
	"github.com/varve-cdc/varve/internal/cli/config"
	"github.com/varve-cdc/varve/internal/cli/earlystop"
	"github.com/varve-cdc/varve/internal/cli/headroom"
	_ "github.com/varve-cdc/varve/plugins"
)

// The linker sets these in a release.
var version, built = "dev", "unknown"

func main() {
	defer runtime.KeepAlive(ballast.Weight)
	headroom.Limit()
	if info, ok := debug.ReadBuildInfo(); ok && version == "dev" && info.Main.Version != "(devel)" {
		version = info.Main.Version // `go install` records it.
	}
	options := []service.CLIOptFunc{
		service.CLIOptSetBinaryName("varve"),
		service.CLIOptSetProductName("varve"),
		service.CLIOptSetVersion(version, built),
		service.CLIOptSetDocumentationURL("https://github.com/varve-cdc/varve/tree/main/docs"),
		service.CLIOptSetDefaultConfigPaths("varve.yaml", "/etc/varve/varve.yaml"),
		service.CLIOptOnConfigParse(config.CheckBeforeRun),
		service.CLIOptSetMainSchemaFrom(func() *service.ConfigSchema {
			schema := service.GlobalEnvironment().FullConfigSchema(version, built)
			schema.SetFieldDefault("127.0.0.1:4195", "http", "address")
			schema.SetFieldDefault(map[string]any{"prometheus": map[string]any{}}, "metrics")
			schema.SetFieldDefault(map[string]any{"@service": "varve"}, "logger", "static_fields")
			return schema
		}),
	}
	commands.UseOwnHelp()
	commands.CLIOptions = slices.Clone(options)
	for _, command := range commands.All() {
		options = append(options, service.CLIOptAddCommand(command))
	}
	signals := earlystop.New()
	service.RunCLI(signals, append(options, signals.Options()...)...)
}
