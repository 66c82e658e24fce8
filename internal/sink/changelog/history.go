// Package changelog is the change log in a SQL target: what is recorded about
// each table's history, and the writer that keeps it.
package changelog

import (
	"context"
	"strconv"

	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/sink/target"
)

// Output is the change log's name in the position table.
const Output = "log"

// FunctionRevision rises when the SQL functions are corrected, so that the next batch makes the stored ones anew.
const FunctionRevision = 1

const (
	kindVersion = "version"
	kindRun     = "run"
)

// History is one source table's history, through all its names and logs. Its
// JSON is a stored format.
type History struct {
	ID int `json:"id"`
	event.TableName
	// Dropped means that the source table is gone. One created under its name
	// continues the history, unless another table took the name in between.
	Dropped    bool         `json:"dropped,omitempty"`
	Superseded bool         `json:"superseded,omitempty"`
	Layout     event.Layout `json:"layout"`
	// Definition is nil for events that came without one.
	Definition *event.Table `json:"definition,omitempty"`
	Key        []string     `json:"key,omitempty"`
	Logs       []*Log       `json:"logs"`
	Versions   int          `json:"versions"`
	Diverged   string       `json:"diverged,omitempty"`
	// HasSnapshot means that its first rows are a snapshot's.
	HasSnapshot bool `json:"has_snapshot,omitempty"`
	// Functions names its SQL functions, which return FunctionColumns.
	Functions        []string `json:"functions,omitempty"`
	FunctionColumns  string   `json:"function_columns,omitempty"`
	FunctionRevision int      `json:"function_revision,omitempty"`

	// last is the last SEQUENCE given out.
	last    int64
	pending []pending
	// latest is its last version, once this session has read or added one.
	latest *Version
	// usual is how many rows were last written at once.
	usual int
}

// Log is one table of a history.
type Log struct {
	target.Table
	// First is the first SEQUENCE that it could hold.
	First int64 `json:"first"`
	// Backup and Gone logs take no more rows, and Gone ones were dropped.
	Backup bool `json:"backup,omitempty"`
	Gone   bool `json:"gone,omitempty"`

	// missing means that someone else dropped it.
	missing bool
}

// Live returns the log that takes new rows, or nil.
func (h *History) Live() *Log {
	if n := len(h.Logs); n > 0 && !h.Logs[n-1].Backup && !h.Logs[n-1].Gone {
		return h.Logs[n-1]
	}
	return nil
}

func (h *History) key() string { return strconv.Itoa(h.ID) }

// Histories reads an owner's histories.
func Histories(ctx context.Context, state target.State) ([]*History, error) {
	records, err := state.Records(ctx, target.KindTable, "")
	if err != nil {
		return nil, err
	}
	return target.Decode[History](records)
}

// Counters is what changes with every window. Its JSON is a stored format.
type Counters struct {
	RunID string `json:"run_id"`
	// Sequences holds the last SEQUENCE of each history, by its ID.
	Sequences map[int]int64 `json:"sequences,omitempty"`
	// Mapped is the last transaction in the table of commit times.
	Mapped int64 `json:"mapped,omitempty"`
	// Unfinished holds the counters from before an unfinished snapshot, for
	// the histories that have rows of it.
	Unfinished *Counters `json:"unfinished,omitempty"`
}
