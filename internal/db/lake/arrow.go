package lake

import (
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/google/uuid"
)

// The library takes and gives rows as Arrow's columns. These two functions turn cells into those, and back.

func appendCell(column array.Builder, c Cell) {
	if c == nil {
		column.AppendNull()
		return
	}
	switch column := column.(type) {
	case *array.BooleanBuilder:
		column.Append(c[0] == 1)
	case *array.Int32Builder:
		column.Append(int32(c.Int()))
	case *array.Int64Builder:
		column.Append(c.Int())
	case *array.Float32Builder:
		column.Append(float32(c.float()))
	case *array.Float64Builder:
		column.Append(c.float())
	case *array.Decimal128Builder:
		column.Append(c.decimal())
	case *array.StringBuilder:
		column.BinaryBuilder.Append(c)
	case *array.BinaryBuilder:
		column.Append(c)
	case *array.Date32Builder:
		column.Append(arrow.Date32(c.Int()))
	case *array.Time64Builder:
		column.Append(arrow.Time64(c.Int()))
	case *array.TimestampBuilder:
		column.Append(arrow.Timestamp(c.Int()))
	case *extensions.UUIDBuilder:
		column.Append(uuid.UUID(c))
	case *array.ListBuilder:
		column.Append(true)
		for rest := []byte(c); len(rest) > 0; {
			var item Cell
			item, rest = CutFramed(rest)
			appendCell(column.ValueBuilder(), item)
		}
	default:
		panic(fmt.Sprintf("no Storage type is built by a %T", column))
	}
}

// cellAt makes the cell in scratch, which must not be nil.
func cellAt(scratch []byte, column arrow.Array, row int) (Cell, error) {
	if column.IsNull(row) {
		return nil, nil
	}
	to := scratch[:0]
	switch column := column.(type) {
	case *array.Boolean:
		return appendBool(to, column.Value(row)), nil
	case *array.Int32:
		return appendInt(to, int64(column.Value(row))), nil
	case *array.Int64:
		return appendInt(to, column.Value(row)), nil
	case *array.Float32:
		return appendFloat(to, float64(column.Value(row))), nil
	case *array.Float64:
		return appendFloat(to, column.Value(row)), nil
	case *array.Decimal128:
		return appendDecimal(to, column.Value(row)), nil
	case array.StringLike:
		return append(to, column.Value(row)...), nil
	case interface{ Value(int) []byte }:
		return append(to, column.Value(row)...), nil
	case *array.Date32:
		return appendInt(to, int64(column.Value(row))), nil
	case *array.Time64:
		return appendInt(to, int64(column.Value(row))), nil
	case *array.Timestamp:
		return appendInt(to, int64(column.Value(row))), nil
	case *extensions.UUIDArray:
		return cellAt(to, column.Storage(), row)
	case array.ListLike:
		start, end := column.ValueOffsets(row)
		for i := start; i < end; i++ {
			item, err := cellAt([]byte{}, column.ListValues(), int(i))
			if err != nil {
				return nil, err
			}
			to = AppendFramed(to, item)
		}
		return to, nil
	}
	return nil, fmt.Errorf("a column has the type %s, which varve does not write", column.DataType())
}
