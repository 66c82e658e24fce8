// Package changelog writes the change log into a SQL target, in the format that
// the package logformat defines.
package changelog

import (
	"context"
	"slices"

	"github.com/varve-cdc/varve/internal/sink/hashes"

	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/logformat"
	"github.com/varve-cdc/varve/internal/sink/target"
)

// FunctionRevision rises when the SQL functions are corrected, so that the next batch makes the stored ones anew.
const FunctionRevision = 4

// history is a table's history, with what the writer knows beyond its record.
type history struct {
	*logformat.History
	// last is the last SEQUENCE given out, and pending the rows that wait to be written.
	last    int64
	pending []pending
	// latest is its last version, once this session has read or added one.
	latest *logformat.Version
	// withRoles is the log that is known to have all of varve's columns.
	withRoles *logformat.Log
	// usual is how many rows were last written at once.
	usual int
	// listed is the columns that those were written to.
	listed columnList
	// runs is the record of snapshot rows that is being added to.
	runs logformat.Runs
}

func (w *Writer) addVersion(h *history, e *event.Event, empty bool) {
	h.Versions++
	v := &logformat.Version{Number: h.Versions, First: h.last + 1, TransactionID: e.TransactionID, CommitTime: logformat.Timestamp(e.CommitTime).Text,
		Empty: empty, Partial: h.Partial, TableName: h.TableName, Definition: h.Definition, Key: h.Key, Log: len(h.Logs) - 1, Fields: map[string]int{}}
	if e.Phase == event.Ends {
		v.Position = e.Position
	}
	if e.Change != nil {
		v.Position = e.Position
		v.Actor = w.storedPartOf(e.Actor)
		v.Change = new(*e.Change)
		v.Change.Before, v.Change.After = nil, nil
	}
	if h.Live() != nil || e.Change.Restarts() {
		for i, c := range h.Logs[v.Log].Columns {
			if c.Field != "" {
				v.Fields[c.Field] = i
			}
		}
	}
	w.changed[h.ID] = h
	w.versions = append(w.versions, addedVersion{h, v})
}

func (w *Writer) storedPartOf(actor *event.Actor) (stored *event.Actor) {
	actor = actor.Storable()
	for _, role := range event.ActorFields {
		if v := actor.Get(role); v.Known() && slices.Contains(w.options.Roles, role) {
			stored = stored.With(role, v)
		}
	}
	return stored
}

// addedVersion is a version that the window has yet to store.
type addedVersion struct {
	history *history
	*logformat.Version
}

func (w *Writer) storeVersions(ctx context.Context) error {
	records := map[string]string{}
	items := map[*history][]*hashes.Item{}
	for _, added := range w.versions {
		h := added.history
		if h.latest == nil && added.Number > 1 {
			versions, err := w.session.Versions(ctx, h.History)
			if err != nil {
				return err
			}
			if len(versions) == added.Number-1 {
				h.latest = versions[len(versions)-1]
			}
		}
		record := added.Encode(h.latest)
		records[added.RecordName(h.History)] = record
		h.latest = added.Version
		if w.options.Seals {
			items[h] = append(items[h], hashes.RecordItem(int64(added.Number), record))
		}
	}
	for h := range items {
		if err := hashes.Versions(w.session.State, h.History).Add(ctx, items[h]...); err != nil {
			return err
		}
	}
	return w.session.Put(ctx, target.KindVersion, records)
}
