// Package emit is what the inputs that read a database share of sending events:
// counting transactions, announcing definitions, and reacting to divergence.
package emit

import (
	"context"
	"fmt"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/event/schemadiff"
)

// Cursor is an input's place in its source.
type Cursor interface {
	delivery.Mark
	// NextStep makes a position for an event that has none at the source.
	NextStep()
	// Locate gives an event the position, and its transaction's ID and commit time.
	Locate(e *event.Event)
}

// Emitter sends one session's events into its feed.
type Emitter struct {
	// Halt, once set, ends the run after the current transaction.
	Halt error

	feed     *delivery.Feed
	cursor   Cursor
	tally    *Tally
	reaction delivery.Reaction
	log      *service.Logger
	// changed says whether anything was sent since an interlude began.
	changed   bool
	mentioned map[string]bool
}

// New returns an emitter that moves cursor, and counts in tally, which is part of it.
func New(feed *delivery.Feed, cursor Cursor, tally *Tally, reaction delivery.Reaction, log *service.Logger) *Emitter {
	return &Emitter{feed: feed, cursor: cursor, tally: tally, reaction: reaction, log: log, mentioned: map[string]bool{}}
}

// Announce sends a table event. snapshot says that the table's snapshot follows.
func (m *Emitter) Announce(name event.TableName, definition *event.Table, snapshot bool) {
	m.feed.Add(&event.Event{Op: event.Define, TableName: name, Key: definition.Key, Snapshot: snapshot, Definition: definition})
}

// Row sends a row event, after its definition unless that is the one last announced.
func (m *Emitter) Row(name event.TableName, announced, definition *event.Table, e *event.Event) {
	if !announced.Equal(definition) {
		m.Announce(name, definition, false)
	}
	e.TableName, e.Key, e.DeferrableKey, e.Definition = name, definition.Key, definition.DeferrableKey, definition
	m.tally.count()
	m.send(e)
}

// DDL sends a schema change. A change of the selection is no transaction of its own.
func (m *Emitter) DDL(name event.TableName, c *event.Change) {
	if c.Type != event.PatchReplication {
		m.tally.count()
	}
	m.cursor.NextStep()
	m.changed = true
	m.send(schemadiff.Event(name, c))
}

func (m *Emitter) send(e *event.Event) {
	m.cursor.Locate(e)
	e.TransactionID = m.tally.Transactions
	m.feed.Add(e)
}

// Note stores one of the input's notes with the current window. "" deletes it.
func (m *Emitter) Note(key, value string) {
	m.changed = true
	m.feed.Note(key, value)
}

// Touch has the current interlude stored, even if it sends nothing.
func (m *Emitter) Touch() { m.changed = true }

// Interlude sends what act decides, as a window of its own and, if it changes a
// schema, as a transaction of its own.
func (m *Emitter) Interlude(ctx context.Context, act func()) error {
	within := m.tally.Counted
	m.changed = false
	if act(); !m.changed {
		return nil
	}
	m.tally.Counted = within
	m.cursor.NextStep()
	if err := m.feed.Flush(ctx); err != nil {
		return err
	}
	return m.feed.Interlude(ctx, m.cursor.Checkpoint())
}

// React does what on_divergence says about a diverged table, and reports whether
// it is to get a new snapshot. due means that it has been promised one.
func (m *Emitter) React(name event.TableName, reason string, due bool) (resync bool) {
	problem := fmt.Sprintf("%s has diverged from its history: %s", name, reason)
	switch {
	case due || m.reaction == delivery.Resync:
		m.log.Warnf("%s. It gets a new snapshot", problem)
		return true
	case m.reaction == delivery.Stop:
		m.Halt = fmt.Errorf("%s. Run `varve resync CONFIG %s`, or set on_divergence to resync or warn", problem, name)
	default:
		m.log.Warnf("%s. `varve resync CONFIG %s` takes a new snapshot", problem, name)
	}
	return false
}

// Mention logs a warning once in a session.
func (m *Emitter) Mention(warning string) {
	if !m.mentioned[warning] {
		m.mentioned[warning] = true
		m.log.Warn(warning)
	}
}
