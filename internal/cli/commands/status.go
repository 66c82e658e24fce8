package commands

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/varve-cdc/varve/internal/cli/config"
	"github.com/varve-cdc/varve/internal/cli/report"
	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/event/evolve"
	"github.com/varve-cdc/varve/internal/history/sqlstore"
)

func statusCommand() command {
	return command{
		name:        "status",
		usage:       "Show the position, the lag and any warnings",
		description: "It reads the source and the targets, so it works whether or not the pipeline is running.",
		flags:       []cli.Flag{formatFlag()},
		examples:    []string{"status shop.yaml --format json"},
		run: func(c *cli.Context, p *pipeline, _ []string) error {
			return printing(c, func(printer *report.Printer) (err error) {
				names := []string{"item", "value"}
				printer.Columns(names)
				for _, item := range p.status(c.Context) {
					if item[0] == "error" {
						err = fmt.Errorf("the status is incomplete, or the pipeline cannot go on: %s", item[1])
					}
					if err := printer.Row(texts(names, item[0], item[1])); err != nil {
						return err
					}
				}
				return err
			})
		},
	}
}

// status describes the replication, with what cannot be read as items named "error".
func (p *pipeline) status(ctx context.Context) (items [][2]string) {
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	add := func(name, value string) {
		if item := [2]string{name, value}; name != "warning" || !slices.Contains(items, item) {
			items = append(items, item)
		}
	}
	failed := func(err error) bool {
		if err != nil {
			add("error", err.Error())
		}
		return err != nil
	}
	add("replication", p.origin.Settings().Name)
	add("input", p.input.Name)
	add("policy", p.setting("cdc_evolve", "policy", string(evolve.SameTable)))
	add("layout", p.setting("cdc_expand", "layout", string(event.Rows)))
	replications, err := p.replications(ctx)
	if failed(err) {
		return items
	}
	targets := p.targets()
	if len(targets) == 0 {
		targets = []delivery.Target{nil}
	}
	var stored delivery.Stored
	reached := false
	for _, t := range targets {
		if t != nil {
			add("output", t.Place())
		}
		for _, r := range replications {
			found, err := p.peek(ctx, t, r)
			if !failed(err) {
				stored, reached = found, true
				items = append(items, describePosition(r.Part, stored.Checkpoint)...)
			}
		}
	}
	if server, ok := p.origin.(delivery.Server); ok {
		source, err := server.Status(ctx, stored)
		items = append(items, source...)
		if !failed(err) && reached && !stored.Removed {
			failed(server.Gap(ctx, stored))
		}
		tables, _ := server.Tables(stored) // Gap has reported a position that cannot be read.
		add("tables", fmt.Sprint(len(tables)))
		for _, t := range tables {
			if t.Waiting {
				add("snapshot due", t.TableName.String())
			} else if t.Diverged != "" {
				add("warning", fmt.Sprintf("%s has diverged: %s", t.TableName, t.Diverged))
			}
		}
	} else if logs, err := p.logs(); err == nil && stored.Serial > 0 {
		tables, err := sqlstore.Tables(ctx, logs, p.origin.Settings().Name)
		failed(err)
		for _, t := range tables {
			if t.Diverged != "" {
				add("warning", fmt.Sprintf("%s has diverged: %s", t.TableName, t.Diverged))
			}
		}
	}
	return items
}

func describePosition(part string, c delivery.Checkpoint) (items [][2]string) {
	add := func(name, value string) {
		items = append(items, [2]string{strings.TrimSpace(part + " " + name), value})
	}
	if c.Serial == 0 {
		add("position", "nothing is stored yet")
		return items
	}
	add("position", c.Position)
	add("complete through", fmt.Sprint(c.CompleteThrough))
	if at, err := time.Parse(time.RFC3339Nano, c.CommitTime); err == nil {
		add("last change", c.CommitTime+" ("+humanize.Time(at)+")")
	}
	if s := c.Snapshot; s != nil {
		add("snapshot", fmt.Sprintf("%s: %s of about %s rows", s.Table, humanize.Comma(s.Rows), humanize.Comma(max(s.Estimate, s.Rows))))
	}
	if c.Removed {
		add("warning", "the replication was removed")
	}
	return items
}

// setting reads a field of a processor's config.
func (p *pipeline) setting(kind, field, otherwise string) string {
	for _, processor := range p.config.All(config.Processor) {
		var fields map[string]string
		if processor.Name == kind && config.Decode(processor, &fields) == nil && fields[field] != "" {
			return strings.ToLower(fields[field])
		}
	}
	return otherwise
}
