// Package delivery carries changes from an input to its outputs exactly once
// and in order, through whatever pipeline stands between them. It knows no
// database and no Benthos; the package benthos adapts it.
//
// It keeps these invariants:
//
//  1. One window of events is in the pipeline at a time. Outputs only collect
//     what reaches them. When the pipeline acknowledges the window, every output
//     commits what it collected, perhaps nothing, with the window's checkpoint.
//     So splitting, routing, reordering and repeating messages change nothing.
//     The next window may be sent meanwhile, and commits after it. An output that
//     is alone may also write the next meanwhile, or commit two as one.
//  2. The source hears of a checkpoint only after every output has stored it.
//  3. Outputs differ by at most one window. After a restart, that window is
//     sent again, with the same bounds, to those that lack it. A snapshot's rows
//     cannot be read again, so they are taken back from those that have them.
//     A Deferrer may lack more, but only of what the source can give again.
//  4. A commit names the checkpoint that it follows and fails if the target
//     holds another, so that two writers cannot both succeed. Outputs commit
//     in one fixed order, so that the first decides between them for all.
//
// Outputs that are not ours take no part in this and get each event at least once.
package delivery

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/varve-cdc/varve/internal/event"
)

// Checkpoint is where a window ends. Its JSON is a stored format.
type Checkpoint struct {
	// Serial counts the windows, and Token tells this commit from any other.
	Serial int64  `json:"serial"`
	Token  string `json:"token"`

	// Position sorts bytewise in source order.
	Position string `json:"position"`
	// CompleteThrough is the last transaction that is wholly stored.
	CompleteThrough int64 `json:"complete_through"`
	// CommitTime is when the source committed the last stored change.
	CommitTime string `json:"commit_time,omitempty"`
	// LocalIDs means that transactions are numbered within this part alone.
	LocalIDs bool `json:"local_ids,omitempty"`
	// Split means that the window ends inside a transaction.
	Split bool `json:"split,omitempty"`
	// InParts means that the next part of a snapshot may add to the last transaction.
	InParts bool `json:"in_parts,omitempty"`
	// Revocable names a table if the window is a part of its snapshot, and another
	// output might miss it. Revokes is the token of one that is being taken back.
	Revocable string `json:"revocable,omitempty"`
	Revokes   string `json:"revokes,omitempty"`
	// LagsFrom is the Serial of a window that each Deferrer had made durable, if all since can be read again.
	LagsFrom int64 `json:"lags_from,omitempty"`
	// Joined differs between the targets. It is the Serial at which this one was added, if not at the start.
	Joined int64 `json:"joined,omitempty"`
	// Aside also differs between them. It lists the tables whose rows this one skips.
	Aside []Aside `json:"aside,omitempty"`
	// Snapshot is set while a table is read at one point, and its rows are not all stored.
	Snapshot *Progress `json:"snapshot,omitempty"`
	// State is the input's own, and small: it is written with every window.
	State string `json:"state,omitempty"`

	// Removed means that `varve remove` has ended the replication.
	Removed bool `json:"removed,omitempty"`

	// Interlude marks a window that the source cannot produce again. Its events
	// are kept in Replay if there is another output that might miss them.
	Interlude bool     `json:"interlude,omitempty"`
	Replay    []string `json:"replay,omitempty"`
}

// Progress is how far a snapshot has come. Estimate is zero if unknown.
type Progress struct {
	Table    string `json:"table"`
	Rows     int64  `json:"rows"`
	Estimate int64  `json:"estimate,omitempty"`
	// Rate is in rows a second, and zero if unknown.
	Rate float64 `json:"rate,omitempty"`
}

// Left is how long the snapshot will take yet, or zero if that is unknown.
func (p Progress) Left() time.Duration {
	if p.Rate <= 0 || p.Rows >= p.Estimate {
		return 0
	}
	return time.Duration(float64(p.Estimate-p.Rows)/p.Rate+1) * time.Second
}

// IsOpen reports whether rows of the transaction after CompleteThrough may be stored.
func (c Checkpoint) IsOpen() bool { return c.Split || c.InParts }

// Mark is an input's state at one point. It is cheap to take and never
// changes; only the marks that end a window are turned into checkpoints.
type Mark interface{ Checkpoint() Checkpoint }

// Checkpoint makes a checkpoint its own Mark.
func (c Checkpoint) Checkpoint() Checkpoint { return c }

// Notes is the part of an input's state that is large and seldom changes, such
// as table definitions. In a window, an empty value deletes its key.
type Notes map[string]string

// Request asks for a new snapshot of a table, or of all if Table is empty.
type Request struct {
	ID    string `json:"id"`
	Table string `json:"table,omitempty"`
}

// Covers reports whether the request is for the table.
func (r Request) Covers(table event.TableName) bool {
	return r.Table == "" || r.Table == table.String()
}

// Stored is what a target holds of a replication. Serial is zero if nothing.
type Stored struct {
	Checkpoint
	Notes Notes
}

// Window is what a store commits in one transaction.
type Window struct {
	// Abandon discards, before all else, the rows of an unfinished snapshot or of the Revocable window before this one.
	Abandon bool
	Events  []*event.Event
	Notes   Notes
	// Served lists the requests that this window has taken up.
	Served []Request
	// Follows is the token that the target must hold.
	Follows string
	End     Checkpoint
}

// ErrOvertaken is a store's answer when it does not hold Window.Follows.
var ErrOvertaken = errors.New("the stored position has changed")

// Replication identifies what a store keeps. Part is empty unless the input
// shares its work between processes, each part with a position of its own.
type Replication struct{ Name, Part string }

// Store is one replication's view of a target, for one goroutine.
type Store interface {
	// Load connects if needed and reads afresh. It follows any failed call.
	Load(ctx context.Context) (Stored, error)
	// Commit stores the whole window or none of it.
	Commit(ctx context.Context, w *Window) error
	// Requests lists the requests that no window has served.
	Requests(ctx context.Context) ([]Request, error)
	// Peek reads as Load does, but changes nothing and disturbs no writer.
	Peek(ctx context.Context) (Stored, error)
	// Request files one. It follows a Peek.
	Request(ctx context.Context, r Request) error
	// Close ends the use of the store. A stop is clean if nothing failed.
	Close(ctx context.Context, clean bool) error
}

// Tender is a Store with work of its own, which no window waits for. It reports its own failures.
type Tender interface {
	// Tend does what is due, and returns how long to wait before the next call.
	Tend(ctx context.Context) time.Duration
}

// Target is where an output writes.
type Target interface {
	Store(r Replication) Store
	// Place names the target for people, without secrets. Two targets with one
	// place would overwrite each other's position.
	Place() string
}

// Mirror is a target that holds current rows rather than history. It is wrong
// from a divergence on, so that resyncing is its default.
type Mirror interface{ Mirrors() }

// Appender is a target that cannot delete what it has stored.
type Appender interface {
	// CanSupersede reports whether it can tell its readers to pass over a part of a snapshot.
	CanSupersede() bool
}

// Resume tells a source where to start. Unless it is a Repeat, its Notes are the source's to keep or empty.
type Resume struct {
	Stored
	// Repeat means that one window is read again for an output that missed it:
	// the source streams as it did then, and starts nothing new.
	Repeat bool
	// Resync holds the requests to take up in the first interlude.
	Resync       []Request
	OnDivergence Reaction
	// LastJoined is the greatest Joined of the targets.
	LastJoined int64
}

// ResyncsAll reports whether every table starts anew, which closes any gap.
func (r Resume) ResyncsAll() bool {
	return slices.ContainsFunc(r.Resync, func(r Request) bool { return r.Table == "" })
}

// Source is one connected session with a source.
type Source interface {
	// Run fills the feed. It returns nil at the end of the input.
	Run(ctx context.Context, feed *Feed, from Resume) error
	// Confirm says that every output has stored c. It is concurrent with Run.
	Confirm(ctx context.Context, c Checkpoint) error
	// OwnStore keeps the position when no output of ours does. It may be nil.
	OwnStore() Store
	Close()
}

// Restarter is a Source that a resync of all tables reads from its start.
type Restarter interface {
	// Restart returns the events that an output needs before it takes the lead's place.
	Restart(behind, lead Stored) ([]*event.Event, error)
}

// Welcomer is a Source that gives an output which has joined later a snapshot of its own.
type Welcomer interface{ Welcomes() }

// Opener starts a session. It blocks while another process holds the source.
type Opener func(ctx context.Context) (Source, error)
