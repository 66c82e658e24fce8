package relay

import (
	"context"
	"fmt"
	"time"

	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/event"
)

// Counter numbers the transactions of a run of events. Events that have a
// number keep it, so that a replay gives the same log. Its JSON is a stored format.
type Counter struct {
	Last int64 `json:"last"`
	// Group identifies the current transaction, and Counted says that it is Last.
	Group   string `json:"group,omitempty"`
	Counted bool   `json:"counted,omitempty"`
	// Inside means that more of the current transaction may follow.
	Inside bool `json:"inside,omitempty"`
}

// enter reports whether the event starts a transaction. One that names none is
// a transaction of its own.
func (c *Counter) enter(e *event.Event) bool {
	group := e.TxID
	switch {
	case e.Op == event.Define:
		return false
	case e.TransactionID != 0:
		group = fmt.Sprint("#", e.TransactionID)
	case e.Snapshot:
		group = "snapshot " + e.TableName.String()
	case e.Op == event.UpdateAfter && group == "":
		return false
	}
	starts := group == "" || group != c.Group
	if starts {
		c.Group, c.Counted = group, false
	}
	return starts
}

// Stamp gives the event its transaction's number, if it has none.
func (c *Counter) Stamp(e *event.Event) {
	switch {
	case e.Op == event.Define:
		return
	case e.TransactionID != 0:
		c.Last = max(c.Last, e.TransactionID)
	case !c.Counted:
		c.Last++
		fallthrough
	default:
		e.TransactionID = c.Last
	}
	c.Counted = true
}

// Split reports whether the last transaction is unfinished.
func (c Counter) Split() bool { return c.Inside && c.Counted }

// Complete is the last whole transaction.
func (c Counter) Complete() int64 {
	if c.Split() {
		return c.Last - 1
	}
	return c.Last
}

// Rest marks a point between transactions. here is the input's state, with c in it.
func (c *Counter) Rest(feed *delivery.Feed, here func() delivery.Mark, r *Relay) error {
	c.Inside = false
	if err := feed.Commit(here()); err != nil {
		return err
	}
	return r.alarm.Halt
}

// Admit comes before an event. It ends the transaction before it, if the event
// starts another, and makes room in the window.
func (c *Counter) Admit(ctx context.Context, e *event.Event, feed *delivery.Feed, here func() delivery.Mark, r *Relay) error {
	if next := *c; next.enter(e) {
		if err := c.Rest(feed, here, r); err != nil {
			return err
		}
		committed, err := time.Parse(time.RFC3339Nano, e.CommitTime)
		if err != nil {
			committed = time.Now()
		}
		if err := feed.Begin(ctx, committed); err != nil {
			return err
		}
		*c = next
	}
	c.Inside = true
	return feed.Room(ctx, here)
}
