package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/varve-cdc/varve/internal/fault"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/varve-cdc/varve/internal/benthos"
	"github.com/varve-cdc/varve/internal/delivery"
)

// An output cannot tell a message that went astray from one that was filtered.
// So only the config shows the routes that would leave holes in a log.

// CheckBeforeRun is CheckRoutes for a config that Benthos is about to run. It also tells the input what only the config shows.
func CheckBeforeRun(parsed *service.ParsedConfig) error {
	c, err := FromParsed(parsed)
	if err != nil {
		return fault.Spelled(err, fault.Config)
	}
	benthos.WatchMappings(c.mappings())
	benthos.AllowShortcut(c.shortcut(parsed))
	return fault.Spelled(c.CheckRoutes(), fault.PipelineShape)
}

// CheckRoutes refuses a config that would keep changes from an output of ours.
func (c *Config) CheckRoutes() error {
	main := c.top("output")
	if buffer := c.top("buffer"); buffer != nil && buffer.Name != "none" && c.leadToOurs(main) {
		return delivery.ErrAcknowledgedEarly
	}
	reached := c.reach(main)
	for _, output := range reached {
		if err := c.checkOutput(output); err != nil {
			return err
		}
	}
	// Streams, and resources from other files, may refer to any resource.
	if main == nil || c.unresolved() != "" {
		return nil
	}
	for _, resource := range c.Components {
		if isOurs(resource) && !slices.Contains(reached, resource) {
			return fmt.Errorf("nothing refers to the output resource %s, whose position would advance without the changes. Use it, or remove it",
				resource.Label)
		}
	}
	return nil
}

// CheckResolved reports an output resource that the config refers to and lacks.
func (c *Config) CheckResolved() error {
	if label := c.unresolved(); label != "" {
		return fmt.Errorf("the output resource %s is not in the config. Give its file with --resources", label)
	}
	return nil
}

func (c *Config) unresolved() (label string) {
	for _, output := range c.reach(c.top("output")) {
		if output.resourceLabel() != "" && c.resolve(output) == nil {
			return output.resourceLabel()
		}
	}
	return ""
}

// routing is the fields of a broker and of a drop_on that decide where messages go.
type routing struct {
	Pattern      string
	BackPressure string `yaml:"back_pressure"`
}

func routingOf(output *Component) (r routing) {
	if output.Name == "broker" || output.Name == "drop_on" {
		_ = Decode(output, &r) // Benthos has linted it.
	}
	return r
}

func (c *Config) checkOutput(output *Component) error {
	if !c.leadToOurs(output) {
		return nil
	}
	r := routingOf(output)
	branches := c.next(output)
	hasFallback := output.Name == "fallback" && len(branches) > 1
	switch {
	case (r.Pattern == "round_robin" || r.Pattern == "greedy") && len(branches) > 1:
		return fmt.Errorf("a broker with the pattern %s gives each output only some of the changes. Use fan_out, or a switch by table", r.Pattern)
	case hasFallback && c.leadToOurs(branches[1:]...):
		return errors.New("a varve output after the first place of a fallback gets only what others refuse. Put it first, or use a broker")
	case r.BackPressure != "":
		return errors.New("drop_on with back_pressure drops changes while a varve output is busy. Remove it")
	case hasFallback || output.Name == "drop_on":
		return c.checkForgiven(output)
	}
	return nil
}

// checkForgiven looks inside an output that turns a refusal into an acknowledgement.
func (c *Config) checkForgiven(forgiver *Component) error {
	for _, output := range c.reach(forgiver) {
		pattern := routingOf(output).Pattern
		switch {
		case !c.leadToOurs(output):
		case output.Name == "reject_errored":
			return errors.New("reject_errored inside a fallback or a drop_on skips the changes that a processor failed on, " +
				"at which a varve output must stop. Remove it")
		case strings.HasSuffix(pattern, "_fail_fast") && len(c.next(output)) > 1:
			return fmt.Errorf("a broker with the pattern %s, inside a fallback or a drop_on, skips a varve output when another one fails. "+
				"Put the fallback or the drop_on around that other output", pattern)
		}
	}
	return nil
}

func isOurs(output *Component) bool {
	_, found := benthos.Targets[output.Name]
	return found && output.Type == Output
}

func (c *Config) leadToOurs(start ...*Component) bool {
	return slices.ContainsFunc(c.reach(start...), isOurs)
}
