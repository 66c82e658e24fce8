package event

import (
	"slices"
	"strconv"
	"strings"
)

// Form is the JSON form of a value.
type Form uint8

// The forms. Nested is a JSON array or object.
const (
	Null Form = iota
	Unavailable
	Bool
	Number
	String
	Nested
)

// Value is one column of one row, as the text that its JSON holds. Nothing is
// parsed on the way, so nothing can be rounded.
type Value struct {
	Text string
	Form Form
	// Unchecked marks a value that no database vouches for: one from a file,
	// or changed by a processor. It may not fit its column's type.
	Unchecked bool
}

// Text returns a string value.
func Text(s string) Value { return Value{Text: s, Form: String} }

// TextOrNull returns NULL for the empty string.
func TextOrNull(s string) Value {
	if s == "" {
		return Value{}
	}
	return Text(s)
}

// Int returns an integer value.
func Int(n int64) Value { return Value{Text: strconv.FormatInt(n, 10), Form: Number} }

// Boolean returns a boolean value.
func Boolean(b bool) Value { return Value{Text: strconv.FormatBool(b), Form: Bool} }

// Int returns the integer that v holds, or zero.
func (v Value) Int() int64 {
	n, _ := strconv.ParseInt(v.Text, 10, 64)
	return n
}

// Known reports whether v is neither NULL nor unavailable.
func (v Value) Known() bool { return v.Form > Unavailable }

// Equal compares two values by their text.
func (v Value) Equal(w Value) bool {
	return v.Text == w.Text && (v.Form == w.Form || v.Known() && w.Known())
}

// Image is a row at one moment. Rows of one table share their Names.
type Image struct {
	Names  []string
	Values []Value
}

// Present reports whether the event has this image.
func (im Image) Present() bool { return im.Values != nil }

// Get returns the named column.
func (im Image) Get(name string) (Value, bool) {
	if i := slices.Index(im.Names, name); i >= 0 {
		return im.Values[i], true
	}
	return Value{}, false
}

// At returns the named column, looking first at index i, where it usually is.
func (im Image) At(i int, name string) Value {
	if i < len(im.Names) && im.Names[i] == name {
		return im.Values[i]
	}
	v, _ := im.Get(name)
	return v
}

// Equal reports whether two images hold the same values. Missing is NULL.
func (im Image) Equal(other Image) bool {
	return im.within(other) && (SameNames(im.Names, other.Names) || other.within(im))
}

func (im Image) within(other Image) bool {
	for i, name := range im.Names {
		if !im.Values[i].Equal(other.At(i, name)) {
			return false
		}
	}
	return true
}

// HasUnavailable reports whether the source left out any of the values.
func (im Image) HasUnavailable() bool {
	for i := range im.Values {
		if im.Values[i].Form == Unavailable {
			return true
		}
	}
	return false
}

// UnavailableNames lists the values that the source left out.
func (im Image) UnavailableNames() (names []string) {
	for i := range im.Values {
		if im.Values[i].Form == Unavailable {
			names = append(names, im.Names[i])
		}
	}
	return names
}

// FilledFrom returns the image with its unavailable values taken from earlier.
func (im Image) FilledFrom(earlier Image) Image {
	if !im.HasUnavailable() {
		return im
	}
	im.Values = slices.Clone(im.Values)
	for i, name := range im.Names {
		if im.Values[i].Form != Unavailable {
			continue
		}
		if v, ok := earlier.Get(name); ok {
			im.Values[i] = v
		}
	}
	return im
}

// KeyOnly returns the image with every value but the key's unavailable: all
// that is known of a row's past when the source sends no before-image.
func (im Image) KeyOnly(key []string) Image {
	values := make([]Value, len(im.Values))
	for i, name := range im.Names {
		values[i] = Value{Form: Unavailable}
		if slices.Contains(key, name) {
			values[i] = im.Values[i]
		}
	}
	return Image{Names: im.Names, Values: values}
}

// Identity returns a string that is equal for two images exactly when the
// named columns are.
func (im Image) Identity(names []string) string {
	var id []byte
	for i, name := range names {
		v := im.At(i, name)
		if !v.Known() {
			id = append(id, '-')
			continue
		}
		id = append(strconv.AppendInt(id, int64(len(v.Text)), 10), ':')
		id = append(id, v.Text...)
	}
	return string(id)
}

// DescribeKey prints the key's columns for a message.
func (im Image) DescribeKey(key []string) string {
	parts := make([]string, len(key))
	for i, name := range key {
		v, _ := im.Get(name)
		parts[i] = name + "=" + string(v.AppendJSON(nil))
	}
	return "(" + strings.Join(parts, ", ") + ")"
}

// SameNames compares two lists of names, at once if they are the same slice.
func SameNames(a, b []string) bool {
	return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0] || slices.Equal(a, b))
}
