package pgtext

import (
	"strings"

	"github.com/varve-cdc/varve/internal/event"
)

// AppendCopyFields appends the fields of one line of COPY's text format.
func AppendCopyFields(fields []Field, line string) []Field {
	hasEscapes := strings.IndexByte(line, '\\') >= 0
	for text := range strings.SplitSeq(strings.TrimSuffix(line, "\n"), "\t") {
		switch {
		case text == `\N`:
			fields = append(fields, Field{Null: true})
		case hasEscapes && strings.IndexByte(text, '\\') >= 0:
			fields = append(fields, Field{Text: copyUnescaper.Replace(text)})
		default:
			fields = append(fields, Field{Text: text})
		}
	}
	return fields
}

// The server writes no other escapes.
var copyUnescaper = strings.NewReplacer(`\\`, `\`, `\n`, "\n", `\t`, "\t", `\r`, "\r", `\b`, "\b", `\f`, "\f", `\v`, "\v")

var copyEscapes = [256]byte{'\\': '\\', '\n': 'n', '\t': 't', '\r': 'r'}

// AppendCopyValue appends v as a field of COPY's text format.
func AppendCopyValue(b []byte, t *event.Type, v event.Value) []byte {
	switch v.Form {
	case event.Null, event.Unavailable:
		return append(b, `\N`...)
	case event.Number, event.Bool:
		return append(b, v.Text...)
	default:
	}
	text, clean := Encode(t, v), 0
	for i := range len(text) {
		if escape := copyEscapes[text[i]]; escape != 0 {
			b = append(append(b, text[clean:i]...), '\\', escape)
			clean = i + 1
		}
	}
	return append(b, text[clean:]...)
}
