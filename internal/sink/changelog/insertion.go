package changelog

import (
	"slices"

	"github.com/varve-cdc/varve/internal/db/sqldb"
	"github.com/varve-cdc/varve/internal/db/sqlshape"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/logformat"
)

// columnList is the columns of a log that some rows are written to.
type columnList struct {
	columns []sqlshape.Column
	// slots has each column's place in the list, by its place in the log.
	slots  []int
	stamps []stamp
	// binding is set if the rows shared one. The list serves for as long as the log keeps that binding, which any change to it clears.
	binding *logformat.Binding
}

// stamp is a column that varve fills.
type stamp struct {
	slot int
	role string
}

// insertionOf gives the waiting rows, for one goroutine.
func (w *Writer) insertionOf(h *history) sqldb.Insertion {
	rows, log := h.pending, h.Live()
	binding := sharedBinding(rows, log)
	if binding == nil || binding != h.listed.binding {
		h.listed = w.listColumns(rows, log)
		h.listed.binding = binding
	}
	list := h.listed
	var stamper logformat.Stamps
	return sqldb.Insertion{Table: log.Name, Columns: list.columns, Rows: sqldb.Rows{Count: len(rows), Fill: func(i int, values []event.Value) {
		row := &rows[i]
		for j, place := range row.places {
			values[list.slots[place]] = row.Values[j]
		}
		for _, s := range list.stamps {
			values[s.slot] = stamper.Value(s.role, &row.Entry)
		}
	}}}
}

// sharedBinding returns the log's binding if all of the rows have its places, and otherwise nil.
func sharedBinding(rows []pending, log *logformat.Log) *logformat.Binding {
	binding := log.Binding
	if binding == nil {
		return nil
	}
	for i := range rows {
		if !areOneSlice(rows[i].places, binding.Places) {
			return nil
		}
	}
	return binding
}

// areOneSlice holds for the places of two rows of one shape.
func areOneSlice(a, b []int) bool { return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0]) }

func (w *Writer) listColumns(rows []pending, log *logformat.Log) columnList {
	list := columnList{columns: make([]sqlshape.Column, 0, len(log.Columns)), slots: make([]int, len(log.Columns))}
	isUsed := usedColumns(rows, len(log.Columns))
	for i, c := range log.Columns {
		isStamp := c.Role == logformat.Unavailable || c.Role != "" && slices.Contains(w.options.Roles, c.Role)
		if isStamp {
			list.stamps = append(list.stamps, stamp{len(list.columns), c.Role})
		}
		if isStamp || isUsed[i] {
			list.slots[i] = len(list.columns)
			list.columns = append(list.columns, c.Column)
		}
	}
	return list
}

// usedColumns marks those that any of the rows has a value for. Naming the others would cost time in a wide log.
func usedColumns(rows []pending, columns int) []bool {
	isUsed := make([]bool, columns)
	var last []int
	for i := range rows {
		if areOneSlice(rows[i].places, last) {
			continue
		}
		last = rows[i].places
		for _, place := range last {
			isUsed[place] = true
		}
	}
	return isUsed
}
