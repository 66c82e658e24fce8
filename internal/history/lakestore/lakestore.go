// Package lakestore reads a log that changelog_iceberg has stored, for the package history.
package lakestore

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/varve-cdc/varve/internal/db/lake"
	"github.com/varve-cdc/varve/internal/db/sqldb"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/history"
	"github.com/varve-cdc/varve/internal/history/sqlstore"
	"github.com/varve-cdc/varve/internal/logformat"
	"github.com/varve-cdc/varve/internal/sink/lakelog"
	"github.com/varve-cdc/varve/internal/sink/target"
)

// Archive implements history.Archive.
type Archive struct{ Address lake.Address }

// ReadLog implements history.Archive.
func (a Archive) ReadLog(ctx context.Context, replication string, work func(history.Store) error) error {
	err := lakelog.Read(ctx, a.Address, replication, func(view *lakelog.View) error {
		return target.Read(ctx, view.Database, func(conn sqldb.Conn) error { return work(store{sqlstore.On(conn, replication), view}) })
	})
	if errors.Is(err, lakelog.ErrNothingStored) {
		return work(empty{})
	}
	return err
}

// empty is asked for nothing but its parts.
type empty struct{ history.Store }

func (empty) Parts(context.Context) ([]history.Part, error) { return nil, history.ErrNoLog }

// store reads a log's records as any SQL target's, and its rows from Parquet.
type store struct {
	history.Store
	view *lakelog.View
}

func (s store) scan(ctx context.Context, log *logformat.Log, names []string, from, to int64, each func(int64, []lake.Cell) error) error {
	t, err := s.view.Table(ctx, log.Name)
	if err != nil {
		return err
	}
	return t.Scan(ctx, names, from, to, each)
}

func include(e *history.Extent, sequence int64) {
	if e.Count == 0 {
		e.First, e.Last = sequence, sequence
	}
	e.Count++
	e.First = min(e.First, sequence)
	e.Last = max(e.Last, sequence)
}

func (s store) extentBetween(ctx context.Context, log *logformat.Log, from, to int64) (extent history.Extent, err error) {
	err = s.scan(ctx, log, nil, from, to, func(sequence int64, _ []lake.Cell) error {
		include(&extent, sequence)
		return nil
	})
	return extent, err
}

func (s store) Extent(ctx context.Context, log *logformat.Log) (history.Extent, error) {
	return s.extentBetween(ctx, log, math.MinInt64, math.MaxInt64)
}

func (s store) Count(ctx context.Context, log *logformat.Log, from, to int64) (int64, error) {
	extent, err := s.extentBetween(ctx, log, from, to)
	return extent.Count, err
}

func (s store) Tally(ctx context.Context, log *logformat.Log, from, to int64) ([]history.Tally, error) {
	names := []string{log.Role(logformat.TransactionID).Name, log.Role(logformat.OpType).Name}
	committed := log.Role(logformat.CommitTimestamp)
	if committed != nil {
		names = append(names, committed.Name)
	}
	tallies := map[string]history.Tally{}
	var group []byte
	err := s.scan(ctx, log, names, from, to, func(sequence int64, cells []lake.Cell) error {
		group = appendRow(group[:0], cells)
		tally, isKnown := tallies[string(group)]
		if !isKnown {
			tally = history.Tally{TransactionID: cells[0].Int(), Op: logformat.OpOf(string(cells[1]))}
		}
		if !isKnown && committed != nil {
			tally.CommitTime = logformat.Timestamp(lake.Decode(&committed.Type, cells[2]).Text)
		}
		include(&tally.Extent, sequence)
		tallies[string(group)] = tally
		return nil
	})
	return slices.Collect(maps.Values(tallies)), err
}

var errFound = errors.New("found")

func (s store) FirstFrom(ctx context.Context, log *logformat.Log, column *logformat.Column, from int64) (value event.Value, found bool, err error) {
	err = s.Rows(ctx, history.Query{Log: log, From: from, To: math.MaxInt64, Columns: []*logformat.Column{column}}, func(row []event.Value) error {
		value = row[0]
		return errFound
	})
	if errors.Is(err, errFound) {
		return value, true, nil
	}
	return value, false, err
}

// FirstMisdated finds none: a lake has no table of commit times to compare with.
func (s store) FirstMisdated(context.Context, *logformat.Log, string) (int64, error) { return 0, nil }
