package commands

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/redpanda-data/benthos/v4/public/bloblang"
	"github.com/urfave/cli/v2"

	"github.com/varve-cdc/varve/internal/cli/config"
	"github.com/varve-cdc/varve/internal/cli/report"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/history"
	"github.com/varve-cdc/varve/internal/sink/mirror"
)

func verifyCommand() command {
	return command{
		name: "verify", args: "[TABLE]", usage: "Check that the log, replayed, equals the source",
		description: "Compares each log and copy with the source, also while that is being written, and checks that SEQUENCE\n" +
			"has no gap. Prints the keys that differ, and then exits 1. Values that a mapping changes are not compared.",
		flags:    []cli.Flag{&cli.DurationFlag{Name: "wait", Value: time.Minute, Usage: "how long a running pipeline may take to catch up"}, formatFlag()},
		examples: []string{"verify shop.yaml orders"},
		run: func(c *cli.Context, p *pipeline, args []string) error {
			return printing(c, func(printer *report.Printer) error { return verify(c, p, args[0], printer) })
		},
	}
}

func verify(c *cli.Context, p *pipeline, typed string, printer *report.Printer) error {
	source, err := p.server()
	if err != nil {
		return err
	}
	found := &verdict{printer: printer}
	var verifiers []*verifier
	for _, output := range p.outputs {
		v := &verifier{pipeline: p, source: source, target: output.target, wait: c.Duration("wait")}
		if !v.canRead() {
			continue
		}
		v.mayFilter = p.config.MayFilter(output.config)
		v.mappings, err = mappingsOf(p.config.ProcessorsBefore(output.config))
		if err != nil {
			return err
		}
		verifiers = append(verifiers, v)
	}
	for _, v := range verifiers {
		tables, err := v.tables(c.Context, typed)
		if err != nil {
			return err
		}
		for _, table := range tables {
			if v.isRoutedElsewhere(c.Context, table, verifiers) {
				fmt.Fprintf(os.Stderr, "%s has never reached %s\n", report.Safe(table.String()), v.target.Place())
				continue
			}
			if err := found.add(c.Context, v, table); err != nil {
				return err
			}
		}
	}
	switch {
	case found.tables == 0:
		return errors.New("there is nothing to verify: the pipeline has stored no table in SQL yet")
	case found.differing > 0:
		return fmt.Errorf("keys that differ: %d. `varve resync CONFIG TABLE` takes a new snapshot", found.differing)
	}
	return nil
}

// verdict prints the differences, and counts them and the tables.
type verdict struct {
	printer           *report.Printer
	tables, differing int
}

func (d *verdict) add(ctx context.Context, v *verifier, table event.TableName) error {
	differences, err := v.settle(ctx, table)
	if err != nil {
		return fmt.Errorf("%s: %w", table, err)
	}
	columns := []string{"table", "key", "difference"}
	inOrder := func(a, b string) int { return differences[a].order - differences[b].order }
	for _, key := range slices.SortedFunc(maps.Keys(differences), inOrder) {
		if d.differing == 0 {
			d.printer.Columns(columns)
		}
		d.differing++
		if err := d.printer.Row(texts(columns, table.String(), key, differences[key].what)); err != nil {
			return err
		}
	}
	d.tables++
	fmt.Fprintf(os.Stderr, "%s in %s: %d rows, %d keys differ, %d have changes on their way\n",
		report.Safe(table.String()), v.target.Place(), v.rows, len(differences), v.excused)
	return nil
}

// isRoutedElsewhere reports whether this output has never had a table, and another
// one has. That is what a switch by table does, and no loss.
func (v *verifier) isRoutedElsewhere(ctx context.Context, table event.TableName, all []*verifier) bool {
	open := func(v *verifier) error {
		return v.readTarget(ctx, table, func([]event.Column, []string, func(*history.Ledger) (bool, error)) error { return nil })
	}
	if !v.mayFilter {
		return false
	}
	if err := open(v); !history.IsAbsence(err) && !errors.Is(err, mirror.ErrNoCopy) {
		return false
	}
	return slices.ContainsFunc(all, func(other *verifier) bool { return open(other) == nil })
}

type mapping struct {
	*bloblang.Executor
	mutates bool
}

func mappingsOf(processors []*config.Component) (mappings []mapping, err error) {
	for _, processor := range processors {
		if !slices.Contains([]string{"mapping", "mutation", "bloblang"}, processor.Name) {
			continue
		}
		var text string
		if err := config.Decode(processor, &text); err != nil {
			return nil, err
		}
		executor, err := bloblang.Parse(text)
		if err != nil {
			return nil, err
		}
		mappings = append(mappings, mapping{executor, processor.Name == "mutation"})
	}
	return mappings, nil
}
