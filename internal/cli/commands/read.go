package commands

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/mattn/go-isatty"
	"github.com/urfave/cli/v2"

	"github.com/varve-cdc/varve/internal/cli/report"
	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/history"
	"github.com/varve-cdc/varve/internal/history/sqlstore"
	"github.com/varve-cdc/varve/internal/sink/changelog"
)

func formatFlag() cli.Flag {
	return &cli.StringFlag{Name: "format", Value: "table", Usage: "table, json (one object a line), csv, or copy (what PostgreSQL's COPY reads back exactly)"}
}

// printing calls work with a printer for the --format flag.
func printing(c *cli.Context, work func(*report.Printer) error) error {
	format, err := event.Choose("--format", c.String("format"), report.Table, report.JSON, report.CSV, report.Copy)
	if err != nil {
		return err
	}
	printer := report.New(format, os.Stdout, isatty.IsTerminal(os.Stdout.Fd()))
	return cmp.Or(work(printer), printer.Close())
}

func warnOnce() func(string) {
	said := map[string]bool{}
	return func(text string) {
		if !said[text] {
			said[text] = true
			fmt.Fprintln(os.Stderr, "warning:", report.Safe(text))
		}
	}
}

// archiveOf returns nil for a target that cannot be read back.
func archiveOf(target delivery.Target) history.Archive {
	switch target := target.(type) {
	case history.Archive:
		return target
	case *changelog.Target:
		// The writer of SQL logs knows nothing of their reader, so the two meet here.
		return sqlstore.Archive{Database: target.Database}
	}
	return nil
}

// logs lists the pipeline's targets that can be read back.
func (p *pipeline) logs() (archives []history.Archive, err error) {
	for _, target := range p.targets() {
		if archive := archiveOf(target); archive != nil {
			archives = append(archives, archive)
		}
	}
	if archives == nil {
		return nil, errors.New("this reads a log in tables, and the pipeline has no changelog_sql output, nor a changelog_iceberg one")
	}
	return archives, nil
}

// reading calls work with the table that had a name at a point, and a printer.
func reading(c *cli.Context, p *pipeline, typed string, at history.When, work func(*history.Table, *report.Printer) error) error {
	logs, err := p.logs()
	if err != nil {
		return err
	}
	return printing(c, func(printer *report.Printer) error {
		return history.ReadTableAt(c.Context, logs, p.origin.Settings().Name, typed, at, func(t *history.Table) error {
			t.Warn = warnOnce()
			for _, note := range t.Namesakes {
				fmt.Fprintln(os.Stderr, "note:", report.Safe(note))
			}
			return work(t, printer)
		})
	})
}

// readingAll calls work with the pipeline's tables, of which --table may choose one.
func readingAll(c *cli.Context, p *pipeline, work func(*history.Replication) error) error {
	logs, err := p.logs()
	if err != nil {
		return err
	}
	return history.ReadReplication(c.Context, logs, p.origin.Settings().Name, c.String("table"), warnOnce(), work)
}

func asOfCommand() command {
	return command{
		name: "asof", args: "TABLE", usage: "Show what a table held at a point of its history",
		description: "Prints the rows in key order, in the columns that the table had then.\n" + whenHelp,
		flags:       []cli.Flag{&cli.StringFlag{Name: "at", Usage: "the last commit at or before `WHEN`"}, formatFlag()},
		examples:    []string{`asof shop.yaml orders --at "2026-01-05 10:00"`},
		run: func(c *cli.Context, p *pipeline, args []string) error {
			at, err := when(c, "at")
			if err != nil {
				return err
			}
			return reading(c, p, args[0], at, func(t *history.Table, printer *report.Printer) error {
				return t.AsOf(c.Context, at, printer.TypedColumns, printer.Row)
			})
		},
	}
}
