package lakelog

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/varve-cdc/varve/internal/db/lake"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/fault"
	"github.com/varve-cdc/varve/internal/logformat"
)

// formatVersion covers the state table, and the properties that follow.
const formatVersion = 1

// Our tables' properties. They are a stored format. Unlike a snapshot's, they outlast another engine's compaction.
const (
	// propertyFormat shows a table to be varve's.
	propertyFormat = "varve.format"
	// propertyOwner is the replication whose log or DDL table it is, and propertyID which of them.
	propertyOwner = "varve.replication"
	propertyID    = "varve.table"
	// propertySerial is the number of the last commit that the table has taken its step of.
	propertySerial = "varve.commit"
	// propertyToken, on a state table, tells that commit from another writer's.
	propertyToken = "varve.token"
	// propertyKeys lists the key of each column, and propertyShape sums the columns up.
	propertyKeys  = "varve.keys"
	propertyShape = "varve.shape"
)

// home is one replication's place in a lake.
type home struct {
	lake        *lake.Lake
	replication string
}

func isVarves(t *lake.Table) bool { return t.Properties()[propertyFormat] != "" }

func (h home) owns(t *lake.Table) bool {
	return t != nil && isVarves(t) && t.Properties()[propertyOwner] == h.replication
}

// holds reports whether the table is the one of ours with the ID.
func (h home) holds(t *lake.Table, id int) bool {
	return h.owns(t) && t.Properties()[propertyID] == strconv.Itoa(id)
}

// isBlank reports whether it is ours, and was only ever created. A kill may leave such a one, which is then used again.
func (h home) isBlank(t *lake.Table) bool { return h.owns(t) && serialOf(t) == 0 }

func serialOf(t *lake.Table) int64 {
	serial, _ := strconv.ParseInt(t.Properties()[propertySerial], 10, 64) // It is zero without one.
	return serial
}

func (h home) foreign(name string) error {
	return fault.ForeignTable.Of(fmt.Errorf("%s exists, and varve did not create it, so it is left alone. Rename it, or give the output another namespace",
		h.lake.Qualify(name)))
}

// ensureShared gives a table of varve's that is no log.
func (h home) ensureShared(ctx context.Context, name string, columns []lake.Column) (*lake.Table, error) {
	t, err := h.lake.Ensure(ctx, name, columns, map[string]string{propertyFormat: strconv.Itoa(formatVersion)})
	if err == nil && (!isVarves(t) || t.Properties()[propertyOwner] != "") {
		return nil, h.foreign(name)
	}
	return t, err
}

// ensureBlank gives a new table for a log.
func (h home) ensureBlank(ctx context.Context, name string, columns []column) (*lake.Table, error) {
	var unnumbered []lake.Column
	for _, c := range columns {
		unnumbered = append(unnumbered, lake.Column{Name: c.Name, Type: c.Type})
	}
	t, err := h.lake.Ensure(ctx, name, unnumbered, map[string]string{propertyFormat: strconv.Itoa(formatVersion), propertyOwner: h.replication})
	if err == nil && !h.isBlank(t) {
		return nil, h.taken(t)
	}
	return t, err
}

// taken is the error for a table that has a name which one of ours was to get.
func (h home) taken(t *lake.Table) error {
	switch {
	case !isVarves(t):
		return h.foreign(t.Name)
	case h.owns(t):
		return fmt.Errorf("%w: %s is a table of the replication %q, but %s has no record of it. Restore that, or start a replication with another name and namespace",
			fault.ErrGap, h.lake.Qualify(t.Name), h.replication, h.lake.Qualify(h.stateName()))
	}
	return outdated(fmt.Errorf("another replication has just taken the name %s", h.lake.Qualify(t.Name)))
}

// column is a column with a key, which it keeps through all changes, and even when its table is copied.
type column struct {
	Key int `json:"key"`
	lake.Column
}

func digestOf(columns []lake.Column) string { return logformat.Digest(event.Marshal(columns), 16) }

// columnsOf reads the columns of a table that is not blank.
func (h home) columnsOf(t *lake.Table) ([]column, error) {
	present := t.Columns()
	var keys []int
	if json.Unmarshal([]byte(t.Properties()[propertyKeys]), &keys) != nil || len(keys) != len(present) || digestOf(present) != t.Properties()[propertyShape] {
		return nil, fault.Dependent.Of(fmt.Errorf("another program has changed the columns of %s, so varve cannot tell which is which. "+
			"Make the table's earlier schema the current one again", h.lake.Qualify(t.Name)))
	}
	columns := make([]column, len(present))
	for i := range present {
		columns[i] = column{keys[i], present[i]}
	}
	return columns, nil
}

// propertiesFor are those that a table gets with a step.
func propertiesFor(id int, serial int64, columns []column) map[string]string {
	var keys []int
	for _, c := range columns {
		keys = append(keys, c.Key)
	}
	return map[string]string{
		propertyID:     strconv.Itoa(id),
		propertySerial: strconv.FormatInt(serial, 10),
		propertyKeys:   event.Marshal(keys),
		propertyShape:  digestOf(withoutKeys(columns)),
	}
}

func withoutKeys(columns []column) []lake.Column {
	plain := make([]lake.Column, len(columns))
	for i, c := range columns {
		plain[i] = c.Column
	}
	return plain
}

// outdatedError means that the lake is no longer as a buffer has found it. The replication starts again from what is committed.
type outdatedError struct{ error }

func (e outdatedError) Unwrap() error { return e.error }

func outdated(err error) error { return outdatedError{fault.Transient(err)} }
