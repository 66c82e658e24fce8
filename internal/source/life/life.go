// Package life is a table's life at a source, written once: being selected,
// keeping excluded columns out through renames, its snapshot, diverging, and
// starting again. An input that reads a database implements Source and gets all
// of it. One that passes events on uses Record and Alarm, through the package relay.
package life

import (
	"context"

	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/event/schemadiff"
	"github.com/varve-cdc/varve/internal/source/selection"
)

// Stage is how far a table's history has come.
type Stage int

// The stages.
const (
	// Waiting is a selected table whose first snapshot, or whose next, has yet to be stored.
	Waiting Stage = iota
	// Following is a table whose changes are sent.
	Following
	// Left is a table whose history has broken off.
	Left
)

// Table is an input's record of a table, as it is at the cursor. It embeds a Record.
type Table interface {
	Life() *Record
	Name() event.TableName
	Stage() Stage
	MayHaveRows() bool
}

// NeedsSnapshot reports whether a table waits for its first snapshot, or has been promised a new one.
func NeedsSnapshot[T Table](t T) bool { return t.Stage() == Waiting || t.Life().Resync }

// Source is what an input tells of its tables.
type Source[T Table] interface {
	Cursor
	// Tables lists them in the same order on every replay.
	Tables() []T
	// Definition is the table without its excluded columns.
	Definition(t T) *event.Table
	// Keep has a changed record stored with the current window.
	Keep(t T)
}

// Reselector is what an input does when the user has changed the selection.
type Reselector[T Table] struct {
	// NameToday is the table's name in the catalog, which may be ahead of the cursor. It is zero if the table is gone.
	NameToday func(t T) event.TableName
	// Leave stops following a table.
	Leave func(t T)
	// Exclude works out the table's excluded columns anew, by Record.Exclusion.
	Exclude func(t T)
}

// Life leads one session's tables through their lives.
type Life[T Table] struct {
	*Emitter
	source Source[T]
}

// New returns the life of a source's tables. The tally is part of the source's cursor.
func New[T Table](source Source[T], tally *Tally, feed *delivery.Feed, reaction delivery.Reaction, log delivery.Logger) *Life[T] {
	emitter := &Emitter{
		Alarm:     Alarm{Reaction: reaction, Log: log, CanSnapshot: true},
		feed:      feed,
		cursor:    source,
		tally:     tally,
		mentioned: map[string]bool{},
	}
	return &Life[T]{Emitter: emitter, source: source}
}

// Resume starts a session on tables that have a history. The outputs get each
// definition, and each divergence that still holds is reacted to again.
func (l *Life[T]) Resume(ctx context.Context) error {
	for _, t := range l.source.Tables() {
		if t.Stage() != Following {
			continue
		}
		diverged := t.Life().Diverged != ""
		l.feed.ShowDiverged(t.Name(), diverged)
		if diverged {
			l.Raise(t.Name(), t.Life())
		}
		l.Announce(t, false)
	}
	if l.Halt != nil {
		return l.Halt
	}
	return l.feed.Announce(ctx, l.source.Checkpoint())
}

// Announce sends a table's definition. snapshot says that its snapshot follows.
func (l *Life[T]) Announce(t T, snapshot bool) {
	definition := l.source.Definition(t)
	t.Life().Announced = definition
	l.feed.Add(&event.Event{Op: event.Define, TableName: t.Name(), Key: definition.Key, Snapshot: snapshot, Definition: definition})
}

// Row sends a row event, after the table's definition if the outputs lack that.
func (l *Life[T]) Row(t T, e *event.Event) {
	definition := l.source.Definition(t)
	if !t.Life().Announced.Equal(definition) {
		l.Announce(t, false)
	}
	t.Life().Announced = definition // The same pointer makes the next comparison quick.
	e.TableName = t.Name()
	e.Key = definition.Key
	e.DeferrableKey = definition.DeferrableKey
	e.Definition = definition
	l.tally.count()
	l.send(e)
}

// Diverge records that a table's rows have changed without row events.
func (l *Life[T]) Diverge(t T, reason string) {
	l.DDL(t.Name(), schemadiff.Divergence(reason, l.source.Definition(t)))
	t.Life().Diverged = reason
	l.Raise(t.Name(), t.Life())
	l.source.Keep(t)
}

// Restart breaks a table's history off for a new snapshot. The table has its
// new shape already, and before is the one that its history ended with.
func (l *Life[T]) Restart(t T, before *event.Table, reason string) {
	t.Life().Diverged = ""
	l.DDL(t.Name(), schemadiff.Resync(reason, before, l.source.Definition(t)))
}

// TakeRequests promises a new snapshot to the tables that someone has asked to resync.
func (l *Life[T]) TakeRequests(requests []delivery.Request) {
	for _, request := range requests {
		l.Touch() // Storing the interlude is what serves the request, also if it covers no table.
		for _, t := range l.source.Tables() {
			if t.Stage() == Following && request.Covers(t.Name()) {
				t.Life().Resync = true
				l.source.Keep(t)
			}
		}
	}
}

// Reselect applies a changed selection to the known tables.
func (l *Life[T]) Reselect(s selection.Selection, input Reselector[T]) {
	for _, t := range l.source.Tables() {
		if t.Stage() == Left {
			continue
		}
		today := input.NameToday(t)
		selectedToday := today != event.TableName{} && s.Selects(today)
		if !t.Life().IsKept(s, t.Name()) && !selectedToday {
			input.Leave(t)
			continue
		}
		before := l.source.Definition(t)
		input.Exclude(t)
		l.source.Keep(t)
		if t.Stage() == Following && t.MayHaveRows() {
			l.divergeIfRevealed(t, before)
		}
	}
}

func (l *Life[T]) divergeIfRevealed(t T, before *event.Table) {
	for _, name := range l.source.Definition(t).Names() {
		if _, had := before.Column(name); !had {
			l.Diverge(t, "the column "+name+" is no longer excluded, and its values are not in the history")
			return
		}
	}
}
