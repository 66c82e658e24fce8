package sqldb

import (
	"context"
	"encoding/binary"

	"github.com/varve-cdc/varve/internal/db/pgtext"
	"github.com/varve-cdc/varve/internal/db/sqlshape"
	"github.com/varve-cdc/varve/internal/event"
)

// COPY's binary format spares the server a quarter of its work. It is used for many rows
// of common types, up to the first value that is spelt in an unusual way. The rest go as text.

const (
	// minBinaryRows is from where on that is worth a round trip. It counts the rows of all tables.
	minBinaryRows = 2000
	// minBinaryRowsOfTable is from where on it saves more than to look a table's columns up costs.
	minBinaryRowsOfTable = 8
)

// These are whole CopyData messages.
const (
	binaryHeader  = "d\x00\x00\x00\x17PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00\x00\x00\x00\x00"
	binaryTrailer = "d\x00\x00\x00\x06\xff\xff"
)

// choosePackers goes by the types that the server has.
// Our record will not do: if someone has made a bigint a float, its bytes would be stored as one.
func (c *postgresConn) choosePackers(ctx context.Context, copies []*copying) error {
	var chosen []*copying
	var tables []string
	rows := 0
	for _, in := range copies {
		if in.Rows.Count >= minBinaryRowsOfTable && len(in.Columns) > 0 && !in.IsWatched {
			chosen = append(chosen, in)
			tables = append(tables, c.Name(in.Table))
			rows += in.Rows.Count
		}
	}
	if rows < minBinaryRows {
		return nil
	}
	types, err := c.lockTypes(ctx, tables)
	for i := range types {
		chosen[i].packers = packersFor(chosen[i].Columns, types[i])
	}
	return err
}

// packersFor returns nil unless every column has one.
func packersFor(columns []sqlshape.Column, types typesOfColumns) []pgtext.Packer {
	packers := make([]pgtext.Packer, len(columns))
	for i := range columns {
		packers[i] = pgtext.PackerFor(&columns[i].Type, types[columns[i].Name])
		if packers[i] == nil {
			return nil
		}
	}
	return packers
}

// appendBinaryRow appends all of the row or nothing.
func appendBinaryRow(buffer []byte, packers []pgtext.Packer, values []event.Value) (_ []byte, isTaken bool) {
	rowStart := len(buffer)
	buffer = binary.BigEndian.AppendUint16(buffer, uint16(len(values)))
	for i, v := range values {
		buffer, isTaken = packers[i].AppendField(buffer, v)
		if !isTaken {
			return buffer[:rowStart], false
		}
	}
	return buffer, true
}

// restAsText returns the copies that have rows left.
func restAsText(copies []*copying) (rest []*copying) {
	for _, in := range copies {
		if in.sent < in.Rows.Count {
			in.packers = nil
			rest = append(rest, in)
		}
	}
	return rest
}
