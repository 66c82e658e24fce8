package commands

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/varve-cdc/varve/internal/fault"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/varve-cdc/varve/internal/cli/config"
	"github.com/varve-cdc/varve/internal/cli/report"
	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/event/evolve"
	"github.com/varve-cdc/varve/internal/history"
)

func statusCommand() command {
	return command{
		name:        "status",
		usage:       "Say whether it is caught up, what it waits for, or why it stopped",
		description: "It reads the source and the targets, so it works whether or not the pipeline is running.",
		flags:       []cli.Flag{formatFlag()},
		examples:    []string{"status shop.yaml --format json"},
		run: func(c *cli.Context, p *pipeline, _ []string) error {
			return printing(c, func(printer *report.Printer) (err error) {
				names := []string{"item", "value"}
				printer.Columns(names)
				items, _ := p.status(c.Context)
				for _, item := range items {
					if item[0] == "error" {
						err = fault.NotReady.Of(fmt.Errorf("the status is incomplete, or the pipeline cannot go on: %s", item[1]))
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

// status describes the replication, with what cannot be read as items named "error". The first item sums it up.
func (p *pipeline) status(ctx context.Context) (items [][2]string, isWell bool) {
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	c := &condition{keepsNoReports: p.keepsNoReports()}
	_, c.hasParts = p.origin.(delivery.Parted)
	details := p.inspect(ctx, c)
	sentence, isWell := c.sentence()
	var s sheet
	s.add("state", sentence)
	s.add("replication", p.origin.Settings().Name)
	s.add("input", p.input.Name)
	s.add("policy", p.setting("cdc_evolve", "policy", string(evolve.SameTable)))
	s.add("layout", p.setting("cdc_expand", "layout", string(event.Rows)))
	return slices.Concat(s, c.items(), details), isWell
}

// inspect asks the targets before the source, whose outage may use up all of the time.
func (p *pipeline) inspect(ctx context.Context, c *condition) sheet {
	i := &inspection{condition: c}
	c.reports = p.readReports(ctx)
	replications, err := p.replications(ctx)
	if err != nil {
		i.addError(err)
		return i.sheet
	}
	p.describeOutputs(ctx, i, replications)
	if server, isServer := p.origin.(delivery.Server); isServer {
		i.describeSource(ctx, server)
	} else if i.stored.Serial > 0 {
		p.describeLogs(ctx, i)
	}
	i.describeAside()
	if c.unreachable == "" {
		p.describeViews(ctx, &i.sheet)
	}
	return i.sheet
}

// inspection is a status in the making.
type inspection struct {
	sheet
	*condition
	// stored is the last position that could be read, if isReached.
	stored    delivery.Stored
	isReached bool
	aside     []delivery.Aside
}

func (i *inspection) addError(err error) {
	if err != nil {
		text := fault.Describe(err, fault.Source)
		i.add("error", text)
		i.obstacle = cmp.Or(i.obstacle, text)
	}
}

func (i *inspection) addDivergence(table event.TableName, reason string) {
	isAside := slices.ContainsFunc(i.aside, func(a delivery.Aside) bool { return a.TableName == table })
	warning := [2]string{"warning", fmt.Sprintf("%s has diverged: %s", table, reason)}
	if reason != "" && !isAside && !slices.Contains(i.sheet, warning) {
		i.sheet = append(i.sheet, warning)
		i.caveats = append(i.caveats, table.String()+" has diverged")
	}
}

func (i *inspection) describeAside() {
	for _, a := range i.aside {
		i.add("warning", a.Warning())
		i.caveats = slices.Insert(i.caveats, 0, a.TableName.String()+" is set aside")
	}
}

func (p *pipeline) describeViews(ctx context.Context, s *sheet) {
	logs, _ := p.logs() // A pipeline need not have any.
	for _, log := range logs {
		warnings, _ := history.StrandedViews(ctx, log, p.origin.Settings().Name) // describeOutputs has reported a target that cannot be read.
		for _, warning := range warnings {
			s.add("warning", warning)
		}
	}
}

// sheet is a status, as names with values.
type sheet [][2]string

func (s *sheet) add(name, value string) { *s = append(*s, [2]string{name, value}) }

func (p *pipeline) describeOutputs(ctx context.Context, i *inspection, replications []delivery.Replication) {
	targets := p.targets()
	if len(targets) == 0 {
		targets = []delivery.Target{nil} // That stands for the position which the source keeps.
	}
	for _, t := range targets {
		if t != nil {
			i.add("output", t.Place())
		}
		for _, r := range replications {
			found, err := p.peek(ctx, t, r)
			if err != nil && t != nil {
				err = fault.Target.Unless(err)
				i.unreachable = fault.Describe(err, fault.Target)
			}
			if err != nil {
				i.addError(err)
				continue
			}
			i.notePosition(r.Part, found)
		}
	}
}

func (i *inspection) notePosition(part string, stored delivery.Stored) {
	i.stored = stored
	i.isReached = true
	i.hasStored = i.hasStored || stored.Serial > 0
	i.isRemoved = stored.Removed
	i.sheet = append(i.sheet, describePosition(part, stored.Checkpoint)...)
	for _, a := range stored.Aside {
		if !slices.ContainsFunc(i.aside, func(listed delivery.Aside) bool { return listed.TableName == a.TableName }) {
			i.aside = append(i.aside, a)
		}
	}
}

func (i *inspection) describeSource(ctx context.Context, server delivery.Server) {
	lines, err := server.Status(ctx, i.stored)
	i.sheet = append(i.sheet, lines...)
	i.isRead = slices.Contains(lines, [2]string{"running", "yes"})
	i.isUnread = slices.Contains(lines, [2]string{"running", "no"})
	i.addError(err)
	if err != nil {
		i.caveats = append(i.caveats, "the source cannot be read from here")
	}
	if err == nil && i.isReached && !i.stored.Removed {
		i.addError(server.Gap(ctx, i.stored))
	}
	tables, _ := server.Tables(i.stored) // Gap has reported a position that cannot be read.
	// One that has been taken out of the selection is missed by nobody.
	i.aside = slices.DeleteFunc(i.aside, func(a delivery.Aside) bool {
		return !slices.ContainsFunc(tables, func(t delivery.TableState) bool { return t.TableName == a.TableName })
	})
	i.add("tables", fmt.Sprint(len(tables)))
	for _, t := range tables {
		if t.Progress != nil {
			i.add("snapshot", describeProgress(*t.Progress))
		} else if t.Waiting {
			i.add("snapshot due", t.TableName.String())
		}
		if t.Waiting {
			i.caveats = append(i.caveats, "the snapshot of "+t.TableName.String()+" is unfinished")
		}
		i.addDivergence(t.TableName, t.Diverged)
	}
}

// describeLogs is for an input that has no catalog to ask.
func (p *pipeline) describeLogs(ctx context.Context, i *inspection) {
	logs, _ := p.logs() // A pipeline need not have any.
	tables, err := history.Tables(ctx, logs, p.origin.Settings().Name)
	i.addError(err)
	for _, t := range tables {
		i.addDivergence(t.TableName, t.Diverged)
	}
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
		add("snapshot", describeProgress(*s))
	}
	if c.Removed {
		add("warning", "the replication was removed")
	}
	return items
}

func describeProgress(p delivery.Progress) string {
	text := fmt.Sprintf("%s: %s of about %s rows", p.Table, humanize.Comma(p.Rows), humanize.Comma(max(p.Estimate, p.Rows)))
	if p.Left() > 0 {
		text += fmt.Sprintf(", about %s left", p.Left())
	}
	return text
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
