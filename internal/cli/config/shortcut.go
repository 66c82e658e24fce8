package config

import (
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/varve-cdc/varve/internal/benthos"
)

// mayReadBytes matches Bloblang that asks for a message's raw text, or that has a part in another file.
var mayReadBytes = regexp.MustCompile(`\bcontent\s*\(|\b(import|from)\s*"`)

// templatesFlag matches the flag that loads templates. One may take the name of a component of ours, and hide processors behind it.
var templatesFlag = regexp.MustCompile(`^--?t(emplates)?(=|$)`)

// shortcut goes only by what is plain to see: one input and one output of ours, with at most mappings between them.
func (c *Config) shortcut(parsed *service.ParsedConfig) benthos.Shortcut {
	if slices.ContainsFunc(os.Args, templatesFlag.MatchString) {
		return benthos.NoShortcut
	}
	input, output := c.top("input"), c.top("output")
	if input == nil || output == nil || !isOurs(output) || !c.showsWholePipeline(parsed) {
		return benthos.NoShortcut
	}
	if _, isOurInput := benthos.Origins[input.Name]; !isOurInput {
		return benthos.NoShortcut
	}
	processors := c.All(Processor)
	if len(processors) == 0 {
		return benthos.Envelope
	}
	for _, processor := range processors {
		var text string
		if !processor.IsMapping() || Decode(processor, &text) != nil || mayReadBytes.MatchString(text) {
			return benthos.NoShortcut
		}
	}
	return benthos.DocumentsOnly
}

// showsWholePipeline counts the processors a second way, since FromParsed leaves out what it cannot read.
func (c *Config) showsWholePipeline(parsed *service.ParsedConfig) bool {
	processors, err := parsed.FieldAnyList("pipeline", "processors")
	shown := 0
	for _, component := range c.Components {
		if strings.HasPrefix(component.Path, "pipeline.") {
			shown++
		}
	}
	return err == nil && shown == len(processors)
}
