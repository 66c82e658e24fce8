package commands

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"

	"github.com/varve-cdc/varve/internal/benthos"
	"github.com/varve-cdc/varve/internal/delivery"
)

// pipeline is the components of ours in a config, built but not running.
type pipeline struct {
	path   string
	origin delivery.Origin
	// originPath is the input's place in the config, as --set takes it.
	originPath string
	originKind string
	targets    []delivery.Target
	// processors holds the config of each processor, by its type.
	processors []processor
	routes     routes
	// unset holds the variables that the config names and the environment lacks.
	unset []string
	res   *service.Resources
}

type processor struct {
	kind   string
	config *yaml.Node
}

// loadPipeline reads a config, and the files of resources that the patterns match.
func loadPipeline(path string, resources []string) (_ *pipeline, err error) {
	logger := service.NewLoggerFromSlog(slog.New(slog.NewTextHandler(os.Stderr, nil)))
	p := &pipeline{path: path, res: service.MockResources(service.MockResourcesOptUseLogger(logger))}
	defer func() { err = p.explain(err) }()
	paths := []string{path}
	for _, pattern := range resources {
		found, _ := filepath.Glob(pattern) // Reading it says what is wrong.
		if found == nil {
			found = []string{pattern}
		}
		paths = append(paths, found...)
	}
	var configs []*yaml.Node
	for _, path := range paths {
		config, err := p.readConfig(path)
		if err != nil {
			return nil, err
		}
		if err := p.walk(config, nil); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		configs = append(configs, config)
	}
	if p.origin == nil {
		return nil, fmt.Errorf("%s has none of varve's inputs", path)
	}
	p.routes = routesOf(configs...)
	return p, nil
}

// explain adds what the config refers to and lacks. A command may do without that.
func (p *pipeline) explain(err error) error {
	if err != nil && p.unset != nil {
		err = fmt.Errorf("%w\nnot set in the environment: %s. Export that, or give --env-file", err, strings.Join(p.unset, ", "))
	}
	if err != nil {
		err = errors.Join(err, p.routes.checkResolved())
	}
	return err
}

func (p *pipeline) readConfig(path string) (*yaml.Node, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("%w. Give the path of the pipeline's YAML", err)
	}
	// Benthos lints it as `run` would, but gives it back only without its secrets.
	filled := p.interpolate(string(text))
	if err := service.NewStreamBuilder().SetYAML(string(text)); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var root yaml.Node
	if err := yaml.Unmarshal([]byte(filled), &root); err != nil || len(root.Content) == 0 {
		return nil, fmt.Errorf("%s is not a pipeline's YAML", path)
	}
	return root.Content[0], nil
}

var variable = regexp.MustCompile(`\$\{[0-9A-Za-z_.]+(:((\$\{[^}]+\})|[^}])*)?\}`)

// interpolate fills in ${NAME} and ${NAME:default} as Benthos does.
func (p *pipeline) interpolate(text string) string {
	return variable.ReplaceAllStringFunc(text, func(reference string) string {
		name, fallback, hasDefault := strings.Cut(reference[2:len(reference)-1], ":")
		value, isSet := os.LookupEnv(name)
		if !isSet && !hasDefault && !slices.Contains(p.unset, name) {
			p.unset = append(p.unset, name)
		}
		return strings.ReplaceAll(cmp.Or(value, fallback), "\n", `\n`)
	})
}

func (p *pipeline) walk(node *yaml.Node, path []string) error {
	for i, child := range node.Content {
		name := strconv.Itoa(i)
		if node.Kind == yaml.MappingNode {
			if i%2 == 0 {
				continue
			}
			name = node.Content[i-1].Value
		}
		if err := p.visit(child, append(path, name)); err != nil {
			return err
		}
	}
	return nil
}

func (p *pipeline) visit(node *yaml.Node, path []string) (err error) {
	name := path[len(path)-1]
	if path[0] == "tests" {
		return nil
	}
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if component, ok := benthos.Origins[name]; ok {
		if p.origin != nil {
			return errors.New("it has several of varve's inputs, and a command works on one. Give each a config of its own")
		}
		p.originKind, p.originPath = name, strings.Join(path, ".")
		p.origin, err = build(component, node, p.res)
		return err
	}
	if component, ok := benthos.Targets[name]; ok {
		target, err := build(component, node, p.res)
		p.targets = append(p.targets, target)
		return err
	}
	if len(path) > 2 && path[len(path)-3] == "processors" && name != "label" {
		p.processors = append(p.processors, processor{name, node})
	}
	return p.walk(node, path)
}

func build[T any](component benthos.Component[T], node *yaml.Node, res *service.Resources) (built T, err error) {
	var fields map[string]any // Decoding resolves anchors, for Benthos to parse again.
	if err := node.Decode(&fields); err != nil {
		return built, err
	}
	text, err := yaml.Marshal(fields)
	if err != nil {
		return built, err
	}
	conf, err := component.Spec.ParseYAML(string(text), nil)
	if err != nil {
		return built, err
	}
	return component.Build(conf, res)
}

// replications lists what has a position of its own: one, or one for each part.
func (p *pipeline) replications(ctx context.Context) (all []delivery.Replication, err error) {
	parts := []string{""}
	if parted, ok := p.origin.(delivery.Parted); ok {
		if parts, err = parted.Parts(ctx); err == nil && len(parts) == 0 {
			err = errors.New("the input's topics match none")
		}
	}
	for _, part := range parts {
		all = append(all, delivery.Replication{Name: p.origin.Settings().Name, Part: part})
	}
	return all, err
}
