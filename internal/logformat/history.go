// Package logformat says what a log is: its columns, its names, the records that
// describe each table's history, and how a column is traced through renames. Every
// output that writes a log, and the reader, take these from here. It does no I/O.
package logformat

import (
	"encoding/json"
	"maps"
	"math"
	"runtime"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/varve-cdc/varve/internal/event"
)

// Output is the change log's name in the position table.
const Output = "log"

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
	// Partial means that its snapshot is unfinished.
	Partial bool    `json:"partial,omitempty"`
	Awaits  Awaited `json:"awaits,omitempty"`
	// Inexact lists the numbers of the versions that have updates without a before-image. Early releases did not keep it.
	Inexact []int `json:"inexact,omitempty"`
	// Pruned means that it has a Horizon.
	Pruned bool `json:"pruned,omitempty"`
	// Functions names its SQL functions, which return FunctionColumns, and take a key of the types FunctionKey.
	Functions        []string `json:"functions,omitempty"`
	FunctionColumns  string   `json:"function_columns,omitempty"`
	FunctionKey      string   `json:"function_key,omitempty"`
	FunctionRevision int      `json:"function_revision,omitempty"`
}

// Log is one table of a history.
type Log struct {
	Table
	// First is the first SEQUENCE that it could hold.
	First int64 `json:"first"`
	// Backup and Gone logs take no more rows, and Gone ones were dropped.
	Backup bool `json:"backup,omitempty"`
	Gone   bool `json:"gone,omitempty"`
	// Pruned means that it is Gone because a prune has left no row in it.
	Pruned bool `json:"pruned,omitempty"`
	// Views are those of users that read it when it became a backup.
	Views []string `json:"views,omitempty"`
}

// Strands says what has become of a view on a backup.
func (l *Log) Strands(view string) string {
	return "The view " + view + " reads the backup " + l.Name + ", and gets no new rows. Create it again to read the new log"
}

// Live returns the log that takes new rows, or nil.
func (h *History) Live() *Log {
	if n := len(h.Logs); n > 0 && !h.Logs[n-1].Backup && !h.Logs[n-1].Gone {
		return h.Logs[n-1]
	}
	return nil
}

// LastOf is the last SEQUENCE that one of its Logs could hold.
func (h *History) LastOf(log int) int64 {
	if log+1 < len(h.Logs) {
		return h.Logs[log+1].First - 1
	}
	return math.MaxInt64
}

// RecordName is what the history is stored under.
func (h *History) RecordName() string { return strconv.Itoa(h.ID) }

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
	// IsPart means that Unfinished is only from before the last window, which may be revoked.
	IsPart bool `json:"is_part,omitempty"`
}

// Finished is a history's last SEQUENCE, without the rows of an unfinished snapshot.
func (c Counters) Finished(history int) int64 {
	if c.Unfinished != nil && !c.IsPart {
		if before, found := c.Unfinished.Sequences[history]; found {
			return before
		}
	}
	return c.Sequences[history]
}

// Certain is a history's last SEQUENCE that no restart can take back.
func (c Counters) Certain(history int) int64 {
	c.IsPart = false
	return c.Finished(history)
}

// Decode parses records into values of one type, in the order of their names.
func Decode[T any](records map[string]string) ([]*T, error) {
	decoded := make([]*T, len(records))
	// With many tables, this is most of the time that a start takes.
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, name := range slices.Sorted(maps.Keys(records)) {
		decoded[i] = new(T)
		group.Go(func() error { return json.Unmarshal([]byte(records[name]), decoded[i]) })
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return decoded, nil
}
