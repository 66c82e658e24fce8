package changelogkafka

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/varve-cdc/varve/internal/event"
)

// avroRecord is every field that a subject's schemas have had. Each is nullable
// with a default, and a name never gets a type that cannot read its earlier
// ones, so that every schema can read all before it. Its JSON is a stored format.
type avroRecord struct {
	Fields []*avroField `json:"fields,omitempty"`
}

type avroField struct {
	Name string `json:"name"`
	// Column is what it holds. It is empty once the field has been replaced.
	Column string     `json:"column,omitempty"`
	Type   event.Type `json:"type"`
	// Loose adds a string to its union, for what the type cannot hold.
	Loose   bool     `json:"loose,omitempty"`
	Aliases []string `json:"aliases,omitempty"`
}

var illegalInAvro = regexp.MustCompile(`[^A-Za-z0-9_]`)

func avroName(name string) string {
	name = illegalInAvro.ReplaceAllString(name, "_")
	if name[0] <= '9' {
		return "_" + name
	}
	return name
}

// avroType reduces a type to what Avro tells apart.
func avroType(t event.Type) event.Type {
	switch {
	case t.Kind == event.KindInt16:
		return event.Type{Kind: event.KindInt32}
	case t.Kind == event.KindDecimal && t.Precision > 0 && t.Scale >= 0 && t.Scale <= t.Precision:
		return event.Type{Kind: t.Kind, Precision: t.Precision, Scale: t.Scale}
	case t.Kind.TimeLayout() != "" && t.Scale <= 6:
		return event.Type{Kind: t.Kind, Scale: 6}
	case t.Kind == event.KindArray:
		return event.Type{Kind: t.Kind, Element: new(avroType(*t.Element))}
	case t.Kind.IsInteger(), t.Kind.IsFloat(), t.Kind == event.KindBoolean, t.Kind == event.KindBinary, t.Kind == event.KindUnknown:
		return event.Type{Kind: t.Kind}
	}
	return event.Type{Kind: event.KindText}
}

// promotes reports whether Avro reads a from as a to, and loses nothing.
func promotes(from, to event.Kind) bool {
	return from == event.KindInt32 && (to == event.KindInt64 || to == event.KindFloat64) || from == event.KindUnknown
}

func (r *avroRecord) freeName(column string) string {
	name := avroName(column)
	for n := 1; slices.ContainsFunc(r.Fields, func(f *avroField) bool { return f.Name == name || slices.Contains(f.Aliases, name) }); n++ {
		name = fmt.Sprint(avroName(column), "_", n)
	}
	return name
}

func (r *avroRecord) holding(column string) *avroField {
	if i := slices.IndexFunc(r.Fields, func(f *avroField) bool { return f.Column == column }); i >= 0 {
		return r.Fields[i]
	}
	return nil
}

// field returns the field for a column's values of a type. An inferred type
// gives way to the field's own.
func (r *avroRecord) field(column string, t event.Type, declared bool) *avroField {
	t = avroType(t)
	switch f := r.holding(column); {
	case f == nil:
	case promotes(f.Type.Kind, t.Kind):
		f.Type = t
		return f
	case f.Type.Equal(t), !declared:
		return f
	default:
		f.Column = ""
	}
	f := &avroField{Name: r.freeName(column), Column: column, Type: t}
	r.Fields = append(r.Fields, f)
	return f
}

func (r *avroRecord) rename(from, to string) {
	f := r.holding(from)
	if f == nil {
		return
	}
	if other := r.holding(to); other != nil {
		other.Column = ""
	}
	name := avroName(to)
	if !slices.Contains(f.Aliases, name) {
		name = r.freeName(to)
	}
	f.Aliases = append(slices.DeleteFunc(f.Aliases, func(alias string) bool { return alias == name }), f.Name)
	f.Name, f.Column = name, to
}

func avroTypeJSON(t event.Type) string {
	logical := func(base, name string) string { return `{"type":"` + base + `","logicalType":"` + name + `"}` }
	switch t.Kind {
	case event.KindDecimal:
		return fmt.Sprintf(`{"type":"bytes","logicalType":"decimal","precision":%d,"scale":%d}`, t.Precision, t.Scale)
	case event.KindArray:
		return `{"type":"array","items":["null",` + avroTypeJSON(*t.Element) + `]}`
	default:
		return map[event.Kind]string{
			event.KindBoolean: `"boolean"`, event.KindInt32: `"int"`, event.KindInt64: `"long"`, event.KindFloat32: `"float"`, event.KindFloat64: `"double"`,
			event.KindBinary: `"bytes"`, event.KindText: `"string"`, event.KindDate: logical("int", "date"), event.KindTime: logical("long", "time-micros"),
			event.KindTimestamp: logical("long", "local-timestamp-micros"), event.KindTimestampTZ: logical("long", "timestamp-micros"),
		}[t.Kind]
	}
}

func avroSchema(topic, name string, fields []*avroField) string {
	parts := make([]string, len(fields))
	for i, f := range fields {
		union := `"null"`
		if f.Type.Kind != event.KindUnknown {
			union += "," + avroTypeJSON(f.Type)
		}
		if f.Loose {
			union += `,"string"`
		}
		parts[i] = `{"name":"` + f.Name + `","type":[` + union + `],"default":null`
		if len(f.Aliases) > 0 {
			parts[i] += `,"aliases":` + event.Marshal(f.Aliases)
		}
		parts[i] += "}"
	}
	return `{"type":"record","name":"` + name + `","namespace":"varve.` + avroName(topic) + `","fields":[` + strings.Join(parts, ",") + `]}`
}
