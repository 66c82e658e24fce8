package commands

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/varve-cdc/varve/internal/fault"

	"github.com/redpanda-data/benthos/v4/public/bloblang"
	"github.com/urfave/cli/v2"

	"github.com/varve-cdc/varve/internal/cli/config"
	"github.com/varve-cdc/varve/internal/cli/report"
	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/history"
	"github.com/varve-cdc/varve/internal/sink/mirror"
)

func verifyCommand() command {
	return command{
		name: "verify", args: "[TABLE]", usage: "Check that the log, replayed, equals the source",
		description: "Checks each log, with its backups, against itself: no row is missing or added, transactions are in order, and each\n" +
			"before-image is the row that the log held. Then compares each log and copy with a source database, also while that\n" +
			"is being written. Prints what is wrong, and then exits 1. Values that a mapping changes are not compared.\n" +
			"With --seal, it checks the log against that seal instead, and needs no source.",
		flags: []cli.Flag{
			&cli.DurationFlag{Name: "wait", Value: time.Minute, Usage: "how long a running pipeline may take to catch up"},
			&cli.BoolFlag{Name: "allow-purged", Usage: "let a log's oldest rows be missing"},
			&cli.BoolFlag{Name: "since-break", Usage: "check only from each table's last truncate or resync on"},
			&cli.StringFlag{Name: "seal", Usage: "check the log against the seal in `FILE`"},
			&cli.StringFlag{Name: "signed-by", Usage: "demand that the seal is signed by the key whose public half is in `FILE`"},
			formatFlag(),
		},
		examples: []string{"verify shop.yaml orders", "verify shop.yaml --seal monday.seal --signed-by auditor.key.pub"},
		run: func(c *cli.Context, p *pipeline, args []string) error {
			check := verify
			if c.IsSet("seal") {
				check = verifySeal
			} else if c.IsSet("signed-by") {
				return errors.New("--signed-by checks a seal's signature, and needs --seal")
			}
			return printing(c, func(printer *report.Printer) error { return check(c, p, args[0], printer) })
		},
	}
}

func verify(c *cli.Context, p *pipeline, typed string, printer *report.Printer) error {
	source, _ := p.origin.(delivery.Server)
	rules := history.AuditRules{AllowsPurge: c.Bool("allow-purged"), SinceBreak: c.Bool("since-break")}
	found := &verdict{printer: printer}
	var verifiers []*verifier
	for _, output := range p.outputs {
		v := &verifier{pipeline: p, source: source, target: output.target, wait: c.Duration("wait"), rules: rules}
		if !v.canRead() {
			continue
		}
		v.mayFilter = p.config.MayFilter(output.config)
		processors := p.config.ProcessorsBefore(output.config)
		v.mayEdit = slices.ContainsFunc(processors, mayEdit)
		mappings, err := mappingsOf(processors)
		if err != nil {
			return err
		}
		v.mappings = mappings
		verifiers = append(verifiers, v)
	}
	for _, v := range verifiers {
		tables, err := v.tables(c.Context, typed)
		// Only the logs still have a table that the source has dropped.
		if err != nil && (typed == "" || found.tables == 0 || archiveOf(v.target) != nil) {
			return err
		}
		aside, err := p.setAsideIn(c.Context, v.target)
		if err != nil {
			return err
		}
		for _, table := range tables {
			if at := slices.IndexFunc(aside, func(a delivery.Aside) bool { return a.TableName == table }); at >= 0 {
				found.aside = append(found.aside, errors.New(aside[at].Summary()))
				continue
			}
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
	case found.tables == 0 && found.aside == nil:
		return errors.New("there is nothing to verify: the pipeline has stored no table in SQL or Iceberg yet")
	case found.flaws > 0:
		return fault.Mismatch.Of(fmt.Errorf("flaws in the log: %d, and keys that differ: %d. Either it was edited, or its events were incomplete. "+
			"If you purge its oldest rows, pass --allow-purged. After `varve resync`, --since-break leaves old flaws out", found.flaws, found.differing))
	case found.differing > 0:
		return fault.Mismatch.Of(fmt.Errorf("keys that differ: %d. `varve resync CONFIG TABLE` takes a new snapshot", found.differing))
	}
	return fault.SetAside.Of(errors.Join(found.aside...))
}

// setAsideIn lists the tables that a target skips.
func (p *pipeline) setAsideIn(ctx context.Context, t delivery.Target) (aside []delivery.Aside, err error) {
	if _, isParted := p.origin.(delivery.Parted); isParted {
		return nil, nil // Its parts are known only to the brokers, which verify does without.
	}
	stored, err := p.peek(ctx, t, delivery.Replication{Name: p.origin.Settings().Name})
	return stored.Aside, err
}

// verdict prints what is wrong, and counts that and the tables.
type verdict struct {
	printer                  *report.Printer
	tables, flaws, differing int
	// aside tells of the tables that were passed over.
	aside []error
}

func (d *verdict) print(table event.TableName, where, what string) error {
	columns := []string{"table", "key", "difference"}
	if d.flaws+d.differing == 0 {
		d.printer.Columns(columns)
	}
	return d.printer.Row(texts(columns, table.String(), where, what))
}

func (d *verdict) add(ctx context.Context, v *verifier, table event.TableName) error {
	d.tables++
	audit, err := v.audit(ctx, table)
	if err != nil {
		return fmt.Errorf("%s: %w", table, err)
	}
	for _, flaw := range audit.Flaws {
		if err := d.print(table, flaw.Where, flaw.What); err != nil {
			return err
		}
		d.flaws++
	}
	name := report.Safe(table.String()) + " in " + v.target.Place()
	switch {
	case !v.follows(table):
		fmt.Fprintf(os.Stderr, "%s: %d flaws. There is no table at a source to compare it with\n", name, len(audit.Flaws))
		return nil
	case !audit.CanReplay && len(audit.Flaws) > 0:
		fmt.Fprintf(os.Stderr, "%s: %d flaws, so it cannot be compared with the source\n", name, len(audit.Flaws))
		return nil
	}
	differences, err := v.settle(ctx, table)
	if err != nil {
		return fmt.Errorf("%s: %w", table, err)
	}
	inOrder := func(a, b string) int { return differences[a].order - differences[b].order }
	for _, key := range slices.SortedFunc(maps.Keys(differences), inOrder) {
		if err := d.print(table, key, differences[key].what); err != nil {
			return err
		}
		d.differing++
	}
	fmt.Fprintf(os.Stderr, "%s: %d rows, %d keys differ, %d have changes on their way\n", name, v.rows, len(differences), v.excused)
	if v.erased > 0 {
		fmt.Fprintf(os.Stderr, "%s: %d more keys lack some of their history, which is no more than were erased while the source had them\n", name, v.erased)
	}
	return nil
}

// mayEdit is false for the processors that are known to leave each row's history whole.
func mayEdit(processor *config.Component) bool {
	return !slices.Contains([]string{"cdc_expand", "cdc_evolve", "cdc_net_changes", "split", "log", "metric", "noop", "sleep"}, processor.Name)
}

// isRoutedElsewhere reports whether this output has never had a table, and another
// one has. That is what a switch by table does, and no loss.
func (v *verifier) isRoutedElsewhere(ctx context.Context, table event.TableName, all []*verifier) bool {
	open := func(v *verifier) error {
		return v.readTarget(ctx, table, func([]event.Column, []string, filler) error { return nil })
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
		if !processor.IsMapping() {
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
