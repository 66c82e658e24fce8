package event

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
)

// Kind is a type as every database can understand it.
type Kind string

// The kinds. KindOther is a type known only by its source's text, and
// KindUnknown belongs to an inferred column that has held nothing but NULL.
const (
	KindBoolean     Kind = "boolean"
	KindInt16       Kind = "int16"
	KindInt32       Kind = "int32"
	KindInt64       Kind = "int64"
	KindFloat32     Kind = "float32"
	KindFloat64     Kind = "float64"
	KindDecimal     Kind = "decimal"
	KindText        Kind = "text"
	KindBinary      Kind = "binary"
	KindDate        Kind = "date"
	KindTime        Kind = "time"
	KindTimestamp   Kind = "timestamp"
	KindTimestampTZ Kind = "timestamptz"
	KindJSON        Kind = "json"
	KindUUID        Kind = "uuid"
	KindArray       Kind = "array"
	KindOther       Kind = "other"
	KindUnknown     Kind = "unknown"
)

// kinds lists every kind.
var kinds = []Kind{
	KindBoolean, KindInt16, KindInt32, KindInt64, KindFloat32, KindFloat64, KindDecimal, KindText, KindBinary,
	KindDate, KindTime, KindTimestamp, KindTimestampTZ, KindJSON, KindUUID, KindArray, KindOther, KindUnknown,
}

// Type is a column's type.
type Type struct {
	Kind Kind `json:"kind"`
	// Length limits text, in characters, and binary, in bytes. Zero is no limit.
	Length int `json:"length,omitempty"`
	// Padded values are filled up to Length.
	Padded bool `json:"padded,omitempty"`
	// Precision is a decimal's digits. Zero is no limit, and no fixed Scale.
	Precision int `json:"precision,omitempty"`
	// Scale is the digits after the point, of a decimal or of a time's seconds.
	Scale int `json:"scale,omitempty"`
	// Finite floats have no NaN, infinities or subnormal numbers.
	Finite  bool  `json:"finite,omitempty"`
	Element *Type `json:"element,omitempty"`
	// Native is the built-in type of Dialect that this is, if there is one.
	Dialect string `json:"dialect,omitempty"`
	Native  string `json:"native,omitempty"`
}

func (t Type) check() error {
	if !slices.Contains(kinds, t.Kind) {
		return fmt.Errorf("the type's kind is %.40q; use one of %v", t.Kind, kinds)
	}
	if t.Kind != KindArray {
		return nil
	}
	if t.Element == nil || t.Element.Kind == KindArray {
		return errors.New(`an array type needs an "element" type that is not an array`)
	}
	return t.Element.check()
}

// Equal reports whether two types are the same.
func (t Type) Equal(u Type) bool {
	a, b := t.Element, u.Element
	t.Element, u.Element = nil, nil
	return t == u && (a == b || a != nil && b != nil && a.Equal(*b))
}

func (t Type) String() string {
	if t.Native != "" {
		return t.Native
	}
	return string(t.Kind)
}

// IsInteger reports whether the kind is one of the integers.
func (k Kind) IsInteger() bool { return k == KindInt16 || k == KindInt32 || k == KindInt64 }

// IsFloat reports whether the kind is one of the floats.
func (k Kind) IsFloat() bool { return k == KindFloat32 || k == KindFloat64 }

// IsNumber reports whether the kind is an integer, a float or a decimal.
func (k Kind) IsNumber() bool { return k.IsInteger() || k.IsFloat() || k == KindDecimal }

// Bits is the width of an integer or a float.
func (k Kind) Bits() int {
	switch k {
	case KindInt16:
		return 16
	case KindInt32, KindFloat32:
		return 32
	default:
		return 64
	}
}

// Meaning returns a value that was stored as another type as the one that it stands for.
func (t Type) Meaning(stored Value) Value {
	v, converted := t.Convert(stored)
	if converted || v.Form == Nested {
		return v
	}
	return stored
}

// Widens reports whether every value of t is the same value as a u, so that a
// source that changes one into the other has changed no row.
func (t Type) Widens(u Type) bool {
	switch {
	case t.Kind.IsInteger() && u.Kind.IsInteger():
		return true // The source refuses a value that does not fit.
	case t.Kind.IsInteger() && u.Kind == KindDecimal:
		return u.Scale >= 0
	case t.Kind.IsInteger() && u.Kind == KindFloat64:
		return t.Kind != KindInt64
	case t.Kind == KindDecimal && u.Kind == KindDecimal:
		return u.Precision == 0 || t.Precision > 0 && u.Scale >= t.Scale
	case t.Padded || u.Padded:
		return false
	case t.Kind == KindText && u.Kind == KindText:
		return u.Length == 0 || t.Length > 0 && u.Length >= t.Length
	case t.Kind.IsInteger() && u.Kind == KindText && u.Length > 0:
		return u.Length >= len(strconv.FormatInt(-1<<(t.Kind.Bits()-1), 10))
	case u.Kind == KindText && u.Length == 0:
		return t.Kind.IsInteger() || t.Kind == KindDecimal || t.Kind == KindUUID
	}
	return false
}
