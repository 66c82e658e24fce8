package sqldb

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"github.com/varve-cdc/varve/internal/db/pgclient"
	"github.com/varve-cdc/varve/internal/db/pgtext"
	"github.com/varve-cdc/varve/internal/event"
)

// A literal is one line, and has no character that a terminal or a SQL client would act on.

func isUnprintable(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxASCII && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

var plainNumber = regexp.MustCompile(`^-?\d+(\.\d+)?([eE][-+]?\d+)?$`)

// Literal implements Dialect. Only an integer has a type of its own; any other takes that of its place.
func (Postgres) Literal(t event.Type, v event.Value) string {
	if !v.Known() {
		return "NULL"
	}
	text := pgtext.Encode(&t, v)
	if t.Kind.IsInteger() && plainNumber.MatchString(text) {
		return text
	}
	if !strings.ContainsFunc(text, isUnprintable) {
		return pgclient.Literal(text)
	}
	var escaped strings.Builder
	for _, r := range text {
		switch {
		case r == '\'' || r == '\\':
			escaped.WriteString(strings.Repeat(string(r), 2))
		case r == '\n':
			escaped.WriteString(`\n`)
		case isUnprintable(r):
			fmt.Fprintf(&escaped, `\u%04X`, r)
		default:
			escaped.WriteRune(r)
		}
	}
	return "E'" + escaped.String() + "'"
}

// spelling is how a dialect without escapes writes its literals.
type spelling struct {
	// Each of these is a format: for quoted text, a character's number, and bytes.
	text, character, binary string
	// start comes before the pieces of a text that has several, and plus between them.
	start, plus string
}

func (s spelling) literal(t event.Type, v event.Value) string {
	raw, notBinary := base64.StdEncoding.DecodeString(v.Text)
	switch {
	case !v.Known():
		return "NULL"
	case t.Kind == event.KindBoolean && v.Text == "true":
		return "1"
	case t.Kind == event.KindBoolean && v.Text == "false":
		return "0"
	case t.Kind.IsNumber() && plainNumber.MatchString(v.Text):
		return v.Text
	case t.Kind == event.KindBinary && notBinary == nil:
		return fmt.Sprintf(s.binary, raw)
	}
	return s.quote(v.Text)
}

func (s spelling) quote(text string) string {
	var pieces []string
	plain := 0
	addPlain := func(end int) {
		pieces = append(pieces, fmt.Sprintf(s.text, strings.ReplaceAll(text[plain:end], "'", "''")))
	}
	for i, r := range text {
		// sqlcmd puts a variable in place of $(name), even in a literal.
		if isUnprintable(r) || strings.HasPrefix(text[i:], "$(") {
			addPlain(i)
			pieces = append(pieces, fmt.Sprintf(s.character, r))
			plain = i + len(string(r))
		}
	}
	addPlain(len(text))
	if len(pieces) == 1 {
		return pieces[0]
	}
	return "(" + s.start + strings.Join(pieces, s.plus) + ")"
}

// Literal implements Dialect.
func (SQLite) Literal(t event.Type, v event.Value) string {
	return spelling{text: "'%s'", character: "char(%d)", binary: "X'%X'", plus: " || "}.literal(t, v)
}

// Literal implements Dialect. Unless one of them is of the longest type, joined texts are cut at 4,000 characters.
func (SQLServer) Literal(t event.Type, v event.Value) string {
	return spelling{text: "N'%s'", character: "NCHAR(%d)", binary: "0x%X", start: "CAST(N'' AS nvarchar(max)) + ", plus: " + "}.literal(t, v)
}

// Literal implements Dialect.
func (Db2) Literal(t event.Type, v event.Value) string {
	if v.Known() && (t.Kind == event.KindTimestamp || t.Kind == event.KindTimestampTZ) {
		v.Text = fmt.Sprint(bindDb2(&t, v))
	}
	return spelling{text: "'%s'", character: `U&'\%04X'`, binary: "X'%X'", plus: " || "}.literal(t, v)
}
