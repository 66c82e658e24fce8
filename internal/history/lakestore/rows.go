package lakestore

import (
	"bytes"
	"context"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/varve-cdc/varve/internal/db/lake"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/event/spill"
	"github.com/varve-cdc/varve/internal/history"
	"github.com/varve-cdc/varve/internal/logformat"
	"github.com/varve-cdc/varve/internal/sink/lakelog"
)

// Files have no order, least of all after a compaction. So rows are read a stretch of
// SEQUENCEs at a time, and sorted. Stretches grow, since many readers want only the first rows.
const (
	firstStretch   = 1 << 10
	longestStretch = 1 << 20
)

func (s store) Rows(ctx context.Context, q history.Query, each func([]event.Value) error) error {
	t, err := s.view.Table(ctx, q.Log.Name)
	if err != nil {
		return err
	}
	first, last := max(q.From, q.Log.First), min(q.To, t.Last)
	if len(q.Only) > 0 {
		first, last = slices.Min(q.Only), slices.Max(q.Only)
	}
	for length := int64(firstStretch); first <= last; length = min(length*16, longestStretch) {
		from, to := first, min(last, first+length-1)
		if q.Descending {
			from, to = max(first, last-length+1), last
			last = from - 1
		} else {
			first = to + 1
		}
		if err := readStretch(ctx, t, q, from, to, each); err != nil {
			return err
		}
	}
	return nil
}

func appendRow(to []byte, cells []lake.Cell) []byte {
	for _, cell := range cells {
		to = lake.AppendFramed(to, cell)
	}
	return to
}

func isStored(c *logformat.Column) bool { return c != nil && !c.Gone }

func readStretch(ctx context.Context, t *lakelog.Table, q history.Query, from, to int64, each func([]event.Value) error) error {
	wanted, err := wantedIn(ctx, t, q, from, to)
	if err != nil || wanted != nil && len(wanted) == 0 {
		return err
	}
	if wanted != nil {
		sequences := slices.Collect(maps.Keys(wanted))
		from, to = max(from, slices.Min(sequences)), min(to, slices.Max(sequences))
	}
	var names []string
	for _, c := range q.Columns {
		if isStored(c) {
			names = append(names, c.Name)
		}
	}
	if len(q.Ops) > 0 {
		names = append(names, q.Log.Role(logformat.OpType).Name)
	}
	var sorter spill.Sorter
	defer sorter.Close()
	var order, row []byte
	err = t.Scan(ctx, names, from, to, func(sequence int64, cells []lake.Cell) error {
		if wanted != nil && !wanted[sequence] || len(q.Ops) > 0 && !slices.Contains(q.Ops, logformat.OpOf(string(cells[len(cells)-1]))) {
			return nil
		}
		place := sequence - from
		if q.Descending {
			place = to - sequence
		}
		order = binary.BigEndian.AppendUint64(order[:0], uint64(place))
		row = appendRow(row[:0], cells)
		return sorter.Add(order, row)
	})
	if err != nil {
		return err
	}
	return sorter.Each(func(_, row []byte) error { return each(decodeRow(q.Columns, row)) })
}

func decodeRow(columns []*logformat.Column, row []byte) []event.Value {
	values := make([]event.Value, len(columns))
	for i, c := range columns {
		if isStored(c) {
			var cell lake.Cell
			cell, row = lake.CutFramed(row)
			values[i] = lake.Decode(&c.Type, cell)
		}
	}
	return values
}

// wantedIn gives the SEQUENCEs that a query picks by Only and AnyOf, or nil for all.
func wantedIn(ctx context.Context, t *lakelog.Table, q history.Query, from, to int64) (wanted map[int64]bool, err error) {
	if len(q.AnyOf) > 0 {
		wanted, err = matching(ctx, t, q, from, to)
	}
	if len(q.Only) == 0 {
		return wanted, err
	}
	listed := map[int64]bool{}
	for _, sequence := range q.Only {
		if sequence >= from && sequence <= to && (wanted == nil || wanted[sequence]) {
			listed[sequence] = true
		}
	}
	return listed, err
}

// test is a history.Test on a place in the rows that are read. No row passes one without a cell.
type test struct {
	place       int
	cell        lake.Cell
	ignoresCase bool
}

func (t test) isFailedBy(cells []lake.Cell) bool {
	found := cells[t.place]
	if t.cell == nil || found == nil {
		return true
	}
	return !bytes.Equal(found, t.cell) && (!t.ignoresCase || !bytes.EqualFold(found, t.cell))
}

// matching reads only the columns that are tested. The other half of an update may lie just outside the stretch.
func matching(ctx context.Context, t *lakelog.Table, q history.Query, from, to int64) (map[int64]bool, error) {
	var names []string
	opType := q.Log.Role(logformat.OpType)
	withHalves := q.WithHalves && opType != nil
	if withHalves {
		names = append(names, opType.Name)
	}
	alternatives := make([][]test, len(q.AnyOf))
	for i, tests := range q.AnyOf {
		for _, given := range tests {
			if !slices.Contains(names, given.Column.Name) {
				names = append(names, given.Column.Name)
			}
			cell, fits := lake.Encode(nil, &given.Column.Type, given.Value)
			if !fits {
				cell = nil
			}
			alternatives[i] = append(alternatives[i], test{slices.Index(names, given.Column.Name), cell, given.IgnoresCase})
		}
	}
	matches := map[int64]bool{}
	return matches, t.Scan(ctx, names, from-1, to+1, func(sequence int64, cells []lake.Cell) error {
		passes := func(tests []test) bool {
			return !slices.ContainsFunc(tests, func(t test) bool { return t.isFailedBy(cells) })
		}
		if !slices.ContainsFunc(alternatives, passes) {
			return nil
		}
		matches[sequence] = true
		if withHalves {
			matches[sequence+toOtherHalf[logformat.OpOf(string(cells[0]))]] = true
		}
		return nil
	})
}

var toOtherHalf = map[event.Op]int64{event.UpdateBefore: 1, event.UpdateAfter: -1}
