package commands

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"

	"github.com/varve-cdc/varve/internal/benthos"
)

// routes is how a config leads messages to its outputs. An output cannot tell a
// message that went astray from one that was filtered, so only the config shows
// the shapes that would leave holes in a log.
type routes struct {
	main      *route
	resources map[string]*route
}

// route is an output's config, as far as it leads to other outputs.
type route struct {
	Label    string
	Resource string
	Broker   struct {
		Pattern string
		Outputs []*route
	}
	Switch   struct{ Cases []struct{ Output *route } }
	Fallback []*route
	Retry    struct{ Output *route }
	Dynamic  struct{ Outputs map[string]*route }
	DropOn   struct {
		BackPressure string `yaml:"back_pressure"`
		Output       *route
	} `yaml:"drop_on"`
	RejectErrored *route               `yaml:"reject_errored"`
	Others        map[string]yaml.Node `yaml:",inline"`
}

// CheckRoutes refuses a config that would keep changes from an output of ours.
// Benthos calls it before a run.
func CheckRoutes(conf *service.ParsedConfig) error {
	all := routes{resources: map[string]*route{}}
	if output, err := conf.FieldAny("output"); err == nil {
		all.main = routeIn(output)
	}
	resources, _ := conf.FieldAny("output_resources") // A config may have none.
	list, _ := resources.([]any)
	for _, resource := range list {
		r := routeIn(resource)
		all.resources[r.Label] = r
	}
	return all.check()
}

// routeIn decodes the node itself, whose aliases may point to any part of the config.
func routeIn(field any) *route {
	r := &route{}
	if node, ok := field.(*yaml.Node); ok {
		_ = node.Decode(r) // Benthos has linted it, and what fits is decoded.
	}
	return r
}

func routesOf(configs ...*yaml.Node) routes {
	all := routes{resources: map[string]*route{}}
	for _, node := range configs {
		var config struct {
			Output    *route
			Resources []*route `yaml:"output_resources"`
		}
		_ = node.Decode(&config) // Benthos has linted it, and what fits is decoded.
		if all.main == nil {
			all.main = config.Output
		}
		for _, r := range config.Resources {
			if r != nil {
				all.resources[r.Label] = r
			}
		}
	}
	return all
}

// from lists the routes that messages can take from the given ones on, those included.
func (all routes) from(start ...*route) (reached []*route) {
	for next := slices.Clone(start); len(next) > 0; next = next[1:] {
		r := next[0]
		if r == nil || slices.Contains(reached, r) {
			continue
		}
		reached = append(reached, r)
		next = slices.Concat(next, r.Broker.Outputs, r.Fallback, slices.Collect(maps.Values(r.Dynamic.Outputs)), []*route{r.Retry.Output, r.DropOn.Output, r.RejectErrored})
		for _, c := range r.Switch.Cases {
			next = append(next, c.Output)
		}
		if r.Resource != "" {
			next = append(next, all.resources[r.Resource])
		}
	}
	return reached
}

func (r *route) isOurs() bool {
	for name := range benthos.Targets {
		if _, found := r.Others[name]; found {
			return true
		}
	}
	return false
}

func (all routes) leadToOurs(start ...*route) bool {
	return slices.ContainsFunc(all.from(start...), (*route).isOurs)
}

func (all routes) check() error {
	reached := all.from(all.main)
	for _, r := range reached {
		switch pattern := r.Broker.Pattern; {
		case (pattern == "round_robin" || pattern == "greedy") && len(r.Broker.Outputs) > 1 && all.leadToOurs(r):
			return fmt.Errorf("a broker with the pattern %s gives each output only some of the changes. Use fan_out, or a switch by table", pattern)
		case len(r.Fallback) > 1 && all.leadToOurs(r.Fallback[1:]...):
			return errors.New("a varve output after the first place of a fallback gets only what others refuse. Put it first, or use a broker")
		case (len(r.Fallback) > 1 || r.DropOn.Output != nil) && slices.ContainsFunc(all.from(r), func(r *route) bool { return all.leadToOurs(r.RejectErrored) }):
			return errors.New("reject_errored inside a fallback or a drop_on skips the changes that a processor failed on, at which a varve output must stop. Remove it")
		case r.DropOn.BackPressure != "" && all.leadToOurs(r):
			return errors.New("drop_on with back_pressure drops changes while a varve output is busy. Remove it")
		}
	}
	// Streams, and resources from other files, may refer to any.
	if all.main == nil || slices.ContainsFunc(reached, all.lacks) {
		return nil
	}
	for _, label := range slices.Sorted(maps.Keys(all.resources)) {
		if r := all.resources[label]; r.isOurs() && !slices.Contains(reached, r) {
			return fmt.Errorf("nothing refers to the output resource %s, whose position would advance without the changes. Use it, or remove it", label)
		}
	}
	return nil
}

func (all routes) lacks(r *route) bool { return r.Resource != "" && all.resources[r.Resource] == nil }

func (all routes) checkResolved() error {
	for _, r := range all.from(all.main) {
		if all.lacks(r) {
			return fmt.Errorf("the output resource %s is not in the config. Give its file with --resources", r.Resource)
		}
	}
	return nil
}
