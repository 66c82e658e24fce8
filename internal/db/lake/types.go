package lake

import (
	"fmt"

	"github.com/apache/iceberg-go"

	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/logformat"
)

const (
	maxPrecision = 38
	microseconds = 6
	// DayPartition is the name of a log's partition field, which no column can have.
	DayPartition = logformat.CommitTimestamp + "_day"
)

var primitives = map[event.Kind]iceberg.Type{
	event.KindBoolean:     iceberg.PrimitiveTypes.Bool,
	event.KindInt32:       iceberg.PrimitiveTypes.Int32,
	event.KindInt64:       iceberg.PrimitiveTypes.Int64,
	event.KindFloat32:     iceberg.PrimitiveTypes.Float32,
	event.KindFloat64:     iceberg.PrimitiveTypes.Float64,
	event.KindText:        iceberg.PrimitiveTypes.String,
	event.KindBinary:      iceberg.PrimitiveTypes.Binary,
	event.KindDate:        iceberg.PrimitiveTypes.Date,
	event.KindTime:        iceberg.PrimitiveTypes.Time,
	event.KindTimestamp:   iceberg.PrimitiveTypes.Timestamp,
	event.KindTimestampTZ: iceberg.PrimitiveTypes.TimestampTz,
	event.KindUUID:        iceberg.PrimitiveTypes.UUID,
}

// Storage returns the type that keeps a source's type exactly, with Iceberg's name for it in Native. The last resort is text.
func Storage(t event.Type) event.Type {
	stored := event.Type{Kind: t.Kind}
	isTime := t.Kind.TimeLayout() != "" && t.Kind != event.KindDate
	switch {
	case t.Kind == event.KindArray:
		element := Storage(*t.Element)
		return event.Type{Kind: t.Kind, Element: &element, Native: "list<" + element.Native + ">"}
	case t.Kind == event.KindDecimal && t.Precision > 0 && t.Precision <= maxPrecision && t.Scale >= 0 && t.Scale <= t.Precision:
		return event.Type{Kind: t.Kind, Precision: t.Precision, Scale: t.Scale, Native: fmt.Sprintf("decimal(%d,%d)", t.Precision, t.Scale)}
	case t.Kind == event.KindInt16:
		stored.Kind = event.KindInt32
	case primitives[t.Kind] == nil, isTime && t.Scale > microseconds:
		stored.Kind = event.KindText
	case isTime:
		stored.Scale = microseconds
	}
	stored.Native = primitives[stored.Kind].String()
	return stored
}

// Widens reports whether Iceberg lets a column go from one Storage type to another.
func Widens(from, to event.Type) bool {
	switch {
	case from.Kind == event.KindArray && to.Kind == event.KindArray:
		return Widens(*from.Element, *to.Element)
	case from.Kind == event.KindDecimal && to.Kind == event.KindDecimal:
		return from.Scale == to.Scale && from.Precision <= to.Precision
	}
	return from.Kind == to.Kind ||
		from.Kind == event.KindInt32 && to.Kind == event.KindInt64 ||
		from.Kind == event.KindFloat32 && to.Kind == event.KindFloat64
}

// Column is a column of a table. Its Type is a Storage one.
type Column struct {
	Name string     `json:"name"`
	Type event.Type `json:"type"`
	// ID is how Iceberg knows it in every file, and ElementID a list's elements. They are zero for one that is yet to get them.
	ID        int `json:"id,omitempty"`
	ElementID int `json:"element_id,omitempty"`
}

// schemaOf gives the columns without an ID the next after lastID. All are optional, so that none ever refuses a row.
func schemaOf(columns []Column, lastID int) *iceberg.Schema {
	numbered := func(id int) int {
		if id != 0 {
			return id
		}
		lastID++
		return lastID
	}
	fields := make([]iceberg.NestedField, len(columns))
	for i, c := range columns {
		fields[i] = iceberg.NestedField{ID: numbered(c.ID), Name: c.Name}
	}
	for i, c := range columns {
		if c.Type.Kind == event.KindArray {
			fields[i].Type = &iceberg.ListType{ElementID: numbered(c.ElementID), Element: primitiveOf(*c.Type.Element)}
		} else {
			fields[i].Type = primitiveOf(c.Type)
		}
	}
	return iceberg.NewSchema(0, fields...)
}

func primitiveOf(t event.Type) iceberg.Type {
	if t.Kind == event.KindDecimal {
		return iceberg.DecimalTypeOf(t.Precision, t.Scale)
	}
	return primitives[t.Kind]
}

func columnsOf(schema *iceberg.Schema) []Column {
	var columns []Column
	for _, field := range schema.Fields() {
		c := Column{Name: field.Name, Type: typeOf(field.Type), ID: field.ID}
		if list, isList := field.Type.(*iceberg.ListType); isList {
			c.ElementID = list.ElementID
		}
		columns = append(columns, c)
	}
	return columns
}

// typeOf gives KindOther for a type that no table of ours has.
func typeOf(t iceberg.Type) event.Type {
	switch t := t.(type) {
	case *iceberg.ListType:
		return Storage(event.Type{Kind: event.KindArray, Element: new(typeOf(t.Element))})
	case iceberg.DecimalType:
		return Storage(event.Type{Kind: event.KindDecimal, Precision: t.Precision(), Scale: t.Scale()})
	}
	for kind, primitive := range primitives {
		if primitive.Equals(t) {
			return Storage(event.Type{Kind: kind})
		}
	}
	return event.Type{Kind: event.KindOther, Native: t.String()}
}

// partitioningOf is by the day of commit, in a table that has it and is a log.
func partitioningOf(schema *iceberg.Schema) *iceberg.PartitionSpec {
	committed, hasTime := schema.FindFieldByName(logformat.CommitTimestamp)
	_, isLog := schema.FindFieldByName(logformat.Sequence)
	if !hasTime || !isLog {
		return iceberg.UnpartitionedSpec
	}
	day := iceberg.PartitionField{SourceIDs: []int{committed.ID}, FieldID: iceberg.PartitionDataIDStart, Name: DayPartition, Transform: iceberg.DayTransform{}}
	return new(iceberg.NewPartitionSpec(day))
}
