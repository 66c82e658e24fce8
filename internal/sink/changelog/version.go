package changelog

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/sink/target"
)

// Version is a table's shape from one point of its history on, and where the
// rows of that shape are. Its JSON is a stored format.
type Version struct {
	Number int `json:"number"`
	// First is the SEQUENCE of the first row that follows it.
	First         int64  `json:"first"`
	TransactionID int64  `json:"transaction_id,omitempty"`
	CommitTime    string `json:"commit_time,omitempty"`
	// Change is what led to it, without its definitions. It is nil where the
	// history starts, and where rows brought new columns.
	Change *event.Change `json:"change,omitempty"`
	// Empty means that the table had no rows at this point, or that a snapshot follows.
	Empty bool `json:"empty,omitempty"`

	event.TableName
	Definition *event.Table `json:"definition,omitempty"`
	Key        []string     `json:"key,omitempty"`
	// Log is an index into Logs, and Fields holds indexes into that log's Columns.
	Log    int            `json:"log"`
	Fields map[string]int `json:"fields,omitempty"`
}

// storedVersion is a Version as it is stored. With an Edit, it leaves out what
// it shares with the version before it, so that a history's size follows the
// number of its changes rather than that times the number of its columns.
type storedVersion struct {
	Version
	Edit *edit `json:"edit,omitempty"`
}

// edit says which parts of the version before are still there.
type edit struct {
	Columns     kept `json:"columns"`
	Constraints kept `json:"constraints"`
	// Unset lists the Fields that are gone.
	Unset []string `json:"unset,omitempty"`
}

// kept counts the items at the start and at the end of a list that are unchanged.
type kept struct {
	Head int `json:"head,omitempty"`
	Tail int `json:"tail,omitempty"`
}

// trim returns the middle of next, where it differs from previous.
func trim[T any](previous, next []T) (k kept, middle []T) {
	most := min(len(previous), len(next))
	for k.Head < most && reflect.DeepEqual(previous[k.Head], next[k.Head]) {
		k.Head++
	}
	for k.Head+k.Tail < most && reflect.DeepEqual(previous[len(previous)-1-k.Tail], next[len(next)-1-k.Tail]) {
		k.Tail++
	}
	return k, next[k.Head : len(next)-k.Tail]
}

// restore undoes trim. It reports false if previous is too short for that.
func restore[T any](previous []T, k kept, middle []T) ([]T, bool) {
	if k.Head < 0 || k.Tail < 0 || k.Head+k.Tail > len(previous) {
		return nil, false
	}
	return slices.Concat(previous[:k.Head], middle, previous[len(previous)-k.Tail:]), true
}

// after returns the version as an edit of the one before it.
func (v Version) after(previous *Version) storedVersion {
	stored := storedVersion{Version: v, Edit: &edit{}}
	if v.Definition != nil && previous.Definition != nil {
		changed := *v.Definition
		stored.Edit.Columns, changed.Columns = trim(previous.Definition.Columns, changed.Columns)
		stored.Edit.Constraints, changed.Constraints = trim(previous.Definition.Constraints, changed.Constraints)
		stored.Definition = &changed
	}
	stored.Fields = maps.Clone(v.Fields)
	for name, place := range previous.Fields {
		if now, ok := v.Fields[name]; !ok {
			stored.Edit.Unset = append(stored.Edit.Unset, name)
		} else if now == place {
			delete(stored.Fields, name)
		}
	}
	slices.Sort(stored.Edit.Unset)
	return stored
}

// whole undoes after.
func (s *storedVersion) whole(previous *Version) (*Version, error) {
	v := s.Version
	if s.Edit == nil {
		return &v, nil
	}
	damaged := target.Damaged(fmt.Errorf("version %d of %s does not follow from the one before it", v.Number, v.TableName))
	if previous == nil || previous.Number != v.Number-1 {
		return nil, damaged
	}
	if v.Definition != nil && previous.Definition != nil {
		var columnsFit, constraintsFit bool
		v.Definition.Columns, columnsFit = restore(previous.Definition.Columns, s.Edit.Columns, v.Definition.Columns)
		v.Definition.Constraints, constraintsFit = restore(previous.Definition.Constraints, s.Edit.Constraints, v.Definition.Constraints)
		if !columnsFit || !constraintsFit {
			return nil, damaged
		}
	}
	v.Fields = make(map[string]int, len(previous.Fields)+len(s.Fields))
	maps.Copy(v.Fields, previous.Fields)
	maps.Copy(v.Fields, s.Fields)
	for _, name := range s.Edit.Unset {
		delete(v.Fields, name)
	}
	return &v, nil
}

func versionKey(history, number int) string { return fmt.Sprintf("%d/%09d", history, number) }

// ReadVersions reads a history's versions, oldest first.
func (h *History) ReadVersions(ctx context.Context, state target.State) ([]*Version, error) {
	records, err := state.Records(ctx, kindVersion, h.key()+"/")
	if err != nil {
		return nil, err
	}
	stored, err := target.Decode[storedVersion](records)
	if err != nil {
		return nil, err
	}
	versions := make([]*Version, len(stored))
	var previous *Version
	for i, s := range stored {
		if versions[i], err = s.whole(previous); err != nil {
			return nil, err
		}
		previous = versions[i]
	}
	return versions, nil
}

func (w *Writer) addVersion(h *History, e *event.Event, empty bool) {
	h.Versions++
	v := &Version{Number: h.Versions, First: h.last + 1, TransactionID: e.TransactionID, CommitTime: Timestamp(e.CommitTime).Text,
		Empty: empty, TableName: h.TableName, Definition: h.Definition, Key: h.Key, Log: len(h.Logs) - 1, Fields: map[string]int{}}
	if e.Change != nil {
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

// addedVersion is a version that the window has yet to store.
type addedVersion struct {
	history *History
	*Version
}

func (w *Writer) storeVersions(ctx context.Context) error {
	records := map[string]string{}
	for _, added := range w.versions {
		h := added.history
		if h.latest == nil && added.Number > 1 {
			versions, err := h.ReadVersions(ctx, w.session.State)
			if err != nil {
				return err
			}
			if len(versions) == added.Number-1 {
				h.latest = versions[len(versions)-1]
			}
		}
		stored := storedVersion{Version: *added.Version}
		if h.latest != nil {
			stored = added.after(h.latest)
		}
		records[versionKey(h.ID, added.Number)] = event.Marshal(stored)
		h.latest = added.Version
	}
	return w.session.Put(ctx, kindVersion, records)
}
