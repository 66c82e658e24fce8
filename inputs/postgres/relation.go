package postgres

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/varve-cdc/varve/internal/db/pgclient"
	"github.com/varve-cdc/varve/internal/event"
)

type oid = uint32

// relation is a table as describe.sql gives it. Its JSON is a stored format.
type relation struct {
	OID oid `json:"oid"`
	event.TableName
	Partitioned bool `json:"partitioned,omitempty"`
	// Membership is the OID of its entry in a publication of ours, which changes when
	// it is taken out and put back. Filtered is a row filter or a column list.
	Membership    oid          `json:"membership,omitempty"`
	Filtered      bool         `json:"filtered,omitempty"`
	Columns       []column     `json:"columns"`
	Constraints   []constraint `json:"constraints,omitempty"`
	UniqueIndexes []constraint `json:"unique_indexes,omitempty"`
	// Leaves are the tables that hold its rows: its partitions, or itself.
	// They are in the order of their OIDs.
	Leaves []leaf `json:"leaves,omitempty"`
	// Unfit says why it cannot be published.
	Unfit string `json:"unfit,omitempty"`
}

type column struct {
	// Num is zero for a column that is known only from a Relation message.
	Num      int    `json:"num"`
	Name     string `json:"name"`
	TypeOID  oid    `json:"type_oid"`
	TypeMod  int32  `json:"type_mod"`
	Declared string `json:"declared"`
	// Base is the built-in type beneath Declared, if that is not one itself.
	Base string `json:"base,omitempty"`
	// Wording holds the enum labels and composite layouts that its text depends on.
	Wording    map[string]string `json:"wording,omitempty"`
	NotNull    bool              `json:"not_null,omitempty"`
	Generated  string            `json:"generated,omitempty"`
	Default    string            `json:"default,omitempty"`
	DefaultOID oid               `json:"default_oid,omitempty"`
	// Missing is its value in rows older than itself, as an array of one.
	Missing string `json:"missing,omitempty"`
	// Enum means that it holds an enum, or an array of one.
	Enum bool `json:"enum,omitempty"`
	// Delimiter separates its elements, if it is an array and that is no comma.
	Delimiter string `json:"delimiter,omitempty"`

	// The rest does not come from the source's catalog.

	// ExcludedBy is the pattern that excludes it.
	ExcludedBy string `json:"excluded_by,omitempty"`
	// Extent is nil unless it is text, and every value that it has held was seen.
	Extent *extent `json:"extent,omitempty"`
}

type constraint struct {
	OID        oid    `json:"oid"`
	Name       string `json:"name,omitempty"`
	Kind       string `json:"kind,omitempty"`
	Columns    []int  `json:"columns,omitempty"`
	Deferrable bool   `json:"deferrable,omitempty"`
	SQL        string `json:"sql,omitempty"`
}

type leaf struct {
	OID  oid    `json:"oid"`
	Name string `json:"name"`
	// File changes when the leaf is rewritten. It is zero if unknown.
	File oid  `json:"file"`
	Full bool `json:"full,omitempty"`
	// Filled means that it may hold rows.
	Filled bool `json:"filled,omitempty"`
	// Obstacle says why REPLICA IDENTITY FULL would fail the application's writes.
	Obstacle string `json:"obstacle,omitempty"`
	// Wants is the replica identity that it should be given.
	Wants string `json:"wants,omitempty"`
	// Unfit says why its table cannot be published.
	Unfit string `json:"unfit,omitempty"`
}

func (r *relation) ident() string { return pgclient.Ident(r.Schema, r.Table) }

// published reports whether the stream has all of the table's changes.
func (r *relation) published() bool { return r.Membership != 0 && !r.Filtered && r.Unfit == "" }

func (r *relation) findLeaf(id oid) (at int, found bool) {
	return slices.BinarySearchFunc(r.Leaves, id, func(l leaf, id oid) int { return cmp.Compare(l.OID, id) })
}

func (r *relation) leaf(id oid) *leaf {
	if at, found := r.findLeaf(id); found {
		return &r.Leaves[at]
	}
	return nil
}

// putLeaf adds a leaf, or replaces the one that has its OID.
func (r *relation) putLeaf(l leaf) {
	at, found := r.findLeaf(l.OID)
	if found {
		r.Leaves[at] = l
	} else {
		r.Leaves = slices.Insert(r.Leaves, at, l)
	}
}

func (r *relation) leafOIDs() []oid {
	oids := make([]oid, len(r.Leaves))
	for i, l := range r.Leaves {
		oids[i] = l.OID
	}
	return oids
}

// judgeFitness sets Unfit from the leaves.
func (r *relation) judgeFitness() {
	r.Unfit = ""
	for _, l := range r.Leaves {
		r.Unfit = cmp.Or(r.Unfit, l.Unfit)
	}
}

func (r *relation) filled() bool {
	for _, l := range r.Leaves {
		if l.Filled {
			return true
		}
	}
	return false
}

func (r *relation) markEmpty() {
	for i := range r.Leaves {
		r.Leaves[i].Filled = false
	}
}

func parseOID(text string) oid {
	id, _ := strconv.ParseUint(text, 10, 32)
	return oid(id)
}

func formatOID(id oid) string { return strconv.FormatUint(uint64(id), 10) }
