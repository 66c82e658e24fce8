// Package pgtext converts between event values and PostgreSQL's text forms,
// as the server writes them under pgclient.TextSettings.
package pgtext

import (
	"encoding/base64"
	"encoding/hex"
	"strings"

	"github.com/varve-cdc/varve/internal/event"
)

// Dialect is PostgreSQL's name in event.Type.
const Dialect = "postgres"

// Decode returns the value that the server's text stands for. What has no
// better form stays the server's text.
func Decode(t *event.Type, text string) event.Value {
	switch t.Kind {
	case event.KindInt16, event.KindInt32, event.KindInt64:
		return event.Value{Text: text, Form: event.Number}
	case event.KindFloat32, event.KindFloat64:
		if !event.IsNonFinite(text) {
			return event.Value{Text: text, Form: event.Number}
		}
	case event.KindDecimal:
		if strings.HasPrefix(strings.TrimPrefix(text, "-"), "$") {
			return event.Text(amountOf(text, t.Scale))
		}
	case event.KindBoolean:
		return event.Boolean(text == "t")
	case event.KindBinary:
		if raw, err := hex.DecodeString(strings.TrimPrefix(text, `\x`)); err == nil {
			return event.Text(base64.StdEncoding.EncodeToString(raw))
		}
	case event.KindTimestamp:
		if inCommonEra(text) {
			return event.Text(text[:10] + "T" + text[11:])
		}
	case event.KindTimestampTZ:
		if inCommonEra(text) && strings.HasSuffix(text, "+00") {
			return event.Text(text[:10] + "T" + text[11:len(text)-3] + "Z")
		}
	case event.KindArray:
		if strings.HasPrefix(text, "{") {
			return event.Value{Text: string(appendArrayJSON(nil, t.Element, text)), Form: event.Nested}
		}
	default:
	}
	return event.Text(text)
}

// amountOf reads money as the locale C prints it, for a currency with that many
// digits behind the point. C always prints two: 1500 yen is $15.00.
func amountOf(money string, scale int) string {
	digits := strings.TrimLeft(strings.NewReplacer("-", "", "$", "", ",", "", ".", "").Replace(money), "0")
	digits = strings.Repeat("0", max(0, scale+1-len(digits))) + digits
	amount := digits[:len(digits)-scale]
	if scale > 0 {
		amount += "." + digits[len(digits)-scale:]
	}
	if money[0] == '-' {
		return "-" + amount
	}
	return amount
}

// inCommonEra reports whether a timestamp lies in the years 1 to 9999.
func inCommonEra(text string) bool {
	return len(text) >= 19 && text[4] == '-' && text[10] == ' ' && text[len(text)-1] != 'C'
}

// Encode returns the text that the server reads as v, which must be known.
func Encode(t *event.Type, v event.Value) string {
	switch {
	case t.Kind == event.KindBinary:
		if raw, err := base64.StdEncoding.DecodeString(v.Text); err == nil {
			return `\x` + hex.EncodeToString(raw)
		}
	case t.Kind == event.KindArray && v.Form == event.Nested:
		return string(appendArrayText(nil, t.Element, v.Text))
	}
	return v.Text
}
