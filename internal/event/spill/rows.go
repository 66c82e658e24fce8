package spill

import (
	"encoding/binary"

	"github.com/varve-cdc/varve/internal/event"
)

// Rows keeps any number of rows, to be read once in the order that they came.
type Rows struct {
	Sorter
	encoded []byte
}

// Add copies a row in.
func (r *Rows) Add(row []event.Value) error {
	r.encoded = AppendRow(r.encoded[:0], row)
	return r.Sorter.Add(nil, r.encoded)
}

// Each calls each with every row, until it fails.
func (r *Rows) Each(each func([]event.Value) error) error {
	return r.Sorter.Each(func(_, encoded []byte) error { return each(ReadRow([]event.Value{}, encoded)) })
}

// AppendRow encodes a row as the end of a record.
func AppendRow(b []byte, row []event.Value) []byte {
	for _, v := range row {
		b = append(binary.AppendUvarint(append(b, byte(v.Form)), uint64(len(v.Text))), v.Text...)
	}
	return b
}

// ReadRow appends the values that AppendRow encoded.
func ReadRow(row []event.Value, encoded []byte) []event.Value {
	text := string(encoded)
	for at := 0; at < len(encoded); {
		size, n := binary.Uvarint(encoded[at+1:])
		start := at + 1 + n
		row = append(row, event.Value{Form: event.Form(encoded[at]), Text: text[start:][:size]})
		at = start + int(size)
	}
	return row
}
