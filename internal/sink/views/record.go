package views

import (
	"context"
	"fmt"

	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/logformat"
	"github.com/varve-cdc/varve/internal/sink/target"
)

// revision rises when the views' SQL is corrected, so that the stored ones are made anew.
const revision = 1

const recordKind = "views"

// kind is which of a history's two views is meant.
type kind string

const (
	changes  kind = "changes"
	versions kind = "versions"
)

var kinds = []kind{changes, versions}

// record describes a history's views. Its JSON is a stored format.
type record struct {
	History int `json:"history"`
	// Basis sums up what they were made from. It is empty if one could not be made.
	Basis string         `json:"basis,omitempty"`
	Views map[kind]*view `json:"views"`
}

type view struct {
	Name string `json:"name"`
	// Wanted is the name that it would have if no other had it.
	Wanted string `json:"wanted"`
	// Table is the source's name that Wanted goes by. Early releases did not store it.
	Table string `json:"table,omitempty"`
	// Former holds earlier names that it still answers to.
	Former []string `json:"former,omitempty"`
	// Function holds its query, on PostgreSQL.
	Function string   `json:"function,omitempty"`
	Columns  []column `json:"columns"`
}

type column struct {
	// ID says what it shows: a role, one of the versions view's own columns, or a prefix and a strand.
	ID   string     `json:"id"`
	Name string     `json:"name"`
	Type event.Type `json:"type"`
	// Wanted is the name that it would have if no other had it. Former means that a later column shows the same, under a new name.
	Wanted string `json:"wanted"`
	Former bool   `json:"former,omitempty"`
}

// names lists all that it answers to. It has no Name for a moment, once another view has taken that.
func (v *view) names() []string {
	if v.Name == "" {
		return v.Former
	}
	return append([]string{v.Name}, v.Former...)
}

func recordName(history int) string { return fmt.Sprint(history, "/") }

// readRecords reads those whose names start with prefix, by their histories' IDs.
func readRecords(ctx context.Context, s *target.Session, prefix string) (map[int]*record, error) {
	stored, err := s.Records(ctx, recordKind, prefix)
	if err != nil {
		return nil, err
	}
	decoded, err := target.Decode[record](stored)
	records := map[int]*record{}
	for _, r := range decoded {
		records[r.History] = r
	}
	return records, err
}

// outline is a record without its columns, which are most of it.
type outline struct {
	History int    `json:"history"`
	Basis   string `json:"basis"`
	Views   map[kind]struct {
		Name string `json:"name"`
	} `json:"views"`
}

// readOutlines gives as much of every record as tells whether its views are outdated. These must not be stored.
func readOutlines(ctx context.Context, s *target.Session) (map[int]*record, error) {
	stored, err := s.Records(ctx, recordKind, "")
	if err != nil {
		return nil, err
	}
	outlines, err := target.Decode[outline](stored)
	records := map[int]*record{}
	for _, o := range outlines {
		views := map[kind]*view{}
		for kind, v := range o.Views {
			views[kind] = &view{Name: v.Name}
		}
		records[o.History] = &record{History: o.History, Basis: o.Basis, Views: views}
	}
	return records, err
}

func basisOf(h *logformat.History, missing []*logformat.Log) string {
	return logformat.Digest(fmt.Sprint(revision, h.Versions, h.Superseded, h.Inexact, event.Marshal(h.Logs), len(missing)), 16)
}
