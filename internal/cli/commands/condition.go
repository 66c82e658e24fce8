package commands

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/varve-cdc/varve/internal/delivery"
)

// caughtUpLag is the most that a busy replication is behind without being late.
const caughtUpLag = 5 * time.Second

// condition is what is known of a replication's processes, from their reports and from the source.
type condition struct {
	// reports holds the newest first.
	reports []delivery.Report
	// isRead and isUnread are both false where the source cannot tell.
	isRead, isUnread bool
	// hasParts means that several processes share the work.
	hasParts  bool
	hasStored bool
	isRemoved bool
	// keepsNoReports means that no report is to be expected of a process, since its outputs have no place for one.
	keepsNoReports bool
	// unreachable is why a target cannot be read, and obstacle what else status has found wrong.
	unreachable, obstacle string
	// caveats are what keeps a replication that runs from being well.
	caveats []string
}

func (p *pipeline) keepsNoReports() bool {
	isDiarist := func(t delivery.Target) bool {
		_, keepsDiary := t.(delivery.Diarist)
		return keepsDiary
	}
	return len(p.targets()) > 0 && !slices.ContainsFunc(p.targets(), isDiarist)
}

// readReports takes each process's newest from the targets. describeOutputs reports one that cannot be read.
func (p *pipeline) readReports(ctx context.Context) (all []delivery.Report) {
	for _, t := range p.targets() {
		if diarist, ok := t.(delivery.Diarist); ok {
			diary := diarist.Diary(p.origin.Settings().Name)
			reports, _, _ := diary.Read(ctx)
			diary.Close()
			all = append(all, reports...)
		}
	}
	slices.SortFunc(all, delivery.NewestFirst)
	isListed := map[string]bool{}
	return slices.DeleteFunc(all, func(r delivery.Report) bool {
		isOlder := isListed[r.ID]
		isListed[r.ID] = true
		return isOlder
	})
}

// isAlive trusts the source over a report, which outlives a killed process for a while.
func (c *condition) isAlive(r delivery.Report) bool {
	return r.IsAlive() && (r.State != delivery.Running || !c.isUnread)
}

// active is the worst off of the processes that share the work or, where only one can do it, the best off.
func (c *condition) active() (chosen delivery.Report, exists bool) {
	for _, r := range c.reports {
		if !c.isAlive(r) || r.State == delivery.Standby {
			continue
		}
		rank, chosenRank := slices.Index(delivery.LiveStates, r.State), slices.Index(delivery.LiveStates, chosen.State)
		isWorse := rank < chosenRank || rank == chosenRank && r.LagSeconds > chosen.LagSeconds
		if !exists || c.hasParts && isWorse || !c.hasParts && rank > chosenRank {
			chosen, exists = r, true
		}
	}
	return chosen, exists
}

// lastStop leaves out a standby that was killed.
func (c *condition) lastStop() (delivery.Report, bool) {
	at := slices.IndexFunc(c.reports, func(r delivery.Report) bool { return !c.isAlive(r) && r.State != delivery.Standby })
	if at < 0 {
		return delivery.Report{}, false
	}
	return c.reports[at], true
}

// sentence says how the replication is.
func (c *condition) sentence() (text string, isWell bool) {
	active, isActive := c.active()
	stop, hasStopped := c.lastStop()
	switch {
	case c.isRemoved:
		return "Removed: the history stays, and gets no more changes", false
	case isActive && (active.State != delivery.Running || c.unreachable == ""):
		return c.describeActive(active)
	case c.unreachable != "":
		return "The target cannot be read: " + c.unreachable, false
	case c.isRead && c.keepsNoReports:
		return "Running. Its outputs store no report of its health, which /ready and the metrics have", len(c.caveats) == 0 && c.obstacle == ""
	case c.isRead:
		return "Running, but it has not reported lately: it is just starting, is frozen, is held up by a long write, or cannot reach the target", false
	case hasStopped:
		return "Stopped " + describeStop(stop), false
	case c.obstacle != "":
		return "Cannot run: " + c.obstacle, false
	case !c.hasStored:
		return "Has not run yet", false
	}
	return "Not running", false
}

func (c *condition) describeActive(r delivery.Report) (text string, isWell bool) {
	lag := time.Duration(r.LagSeconds * float64(time.Second))
	switch {
	case r.State == delivery.Waiting:
		return fmt.Sprintf("Waiting for %s: %s", spellSpan(time.Since(r.Since)), r.Cause), false
	case r.State == delivery.Starting:
		return strings.TrimSuffix(fmt.Sprintf("Starting for %s: %s", spellSpan(time.Since(r.Since)), r.Cause), ": "), false
	case r.IsOverdue():
		return fmt.Sprintf("Running, but silent for %s: a write is held up, or the process is frozen or gone", spellSpan(time.Since(r.At))), false
	case lag > caughtUpLag:
		text = fmt.Sprintf("Running, %s seconds behind", humanize.Comma(int64(r.LagSeconds)))
	default:
		text = "Caught up"
	}
	switch len(c.caveats) {
	case 0:
		return text, lag <= caughtUpLag
	case 1:
		return text + ", but " + c.caveats[0], false
	}
	return fmt.Sprintf("%s, but %s (and %d more)", text, c.caveats[0], len(c.caveats)-1), false
}

func describeStop(r delivery.Report) string {
	when := humanize.Time(r.At)
	if time.Since(r.At) < time.Second {
		when = "just now"
	}
	switch r.State {
	case delivery.Stopped:
		return when + ": " + r.Cause
	case delivery.Waiting:
		return fmt.Sprintf("%s without a word, while it was waiting: %s", when, r.Cause)
	default:
		return when + " without a word: it was killed, or has lost the target"
	}
}

func spellSpan(span time.Duration) string {
	if span < time.Second {
		return "a moment"
	}
	now := time.Now()
	return strings.TrimSpace(humanize.RelTime(now.Add(-span), now, "", ""))
}

// items lists the details behind the sentence.
func (c *condition) items() (s sheet) {
	active, isActive := c.active()
	if isActive {
		s.add("lag in seconds", fmt.Sprintf("%.1f", active.LagSeconds))
	}
	for _, r := range c.reports {
		if c.isAlive(r) {
			s.add("process", fmt.Sprintf("%s is %s, as of %s", r.Process, r.State, r.At.UTC().Format(time.RFC3339)))
		}
	}
	if stop, hasStopped := c.lastStop(); hasStopped && (isActive || c.isRead) {
		s.add("last stop", describeStop(stop))
	}
	return s
}
