package sqldb

import (
	"database/sql/driver"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/cockroachdb/apd/v3"

	"github.com/varve-cdc/varve/internal/db/sqlshape"
	"github.com/varve-cdc/varve/internal/event"
)

const db2Dialect = "db2"

// Db2Types holds the kind of each of Db2's types that replication can capture.
var Db2Types = map[string]event.Kind{
	"SMALLINT": event.KindInt16, "INTEGER": event.KindInt32, "BIGINT": event.KindInt64, "REAL": event.KindFloat32, "DOUBLE": event.KindFloat64,
	"DECIMAL": event.KindDecimal, "DECFLOAT": event.KindDecimal,
	"CHAR": event.KindText, "VARCHAR": event.KindText, "GRAPHIC": event.KindText, "VARGRAPHIC": event.KindText,
	"BINARY": event.KindBinary, "VARBINARY": event.KindBinary,
	"DATE": event.KindDate, "TIME": event.KindTime, "TIMESTAMP": event.KindTimestamp,
}

// Db2Type describes one of the Db2Types, spelled with all of its parameters.
// Any other gives text, so the result's Native is always safe to put into SQL.
func Db2Type(spelled string) event.Type {
	name, first, second := splitType(spelled)
	t := event.Type{Kind: Db2Types[name], Dialect: db2Dialect, Native: spelled}
	switch t.Kind {
	case "":
		return event.Type{Kind: event.KindText, Native: "CLOB(1023M)"}
	case event.KindText, event.KindBinary:
		t.Length = first
		t.Padded = name == "CHAR" || name == "GRAPHIC"
	case event.KindDecimal:
		if name == "DECIMAL" {
			t.Precision, t.Scale = first, second
		}
	case event.KindFloat32, event.KindFloat64:
		t.Finite = true
	case event.KindTimestamp:
		t.Scale = first
	default:
	}
	return t
}

// Storage implements Dialect. Text is measured in characters, since a source's
// bytes may be of another code page. ODBC cannot read BOOLEAN, and a DECFLOAT
// would round a value that a mapping gave.
func (Db2) Storage(t event.Type) event.Type {
	name := map[event.Kind]string{
		event.KindInt16: "SMALLINT", event.KindInt32: "INTEGER", event.KindInt64: "BIGINT", event.KindFloat32: "REAL", event.KindFloat64: "DOUBLE", event.KindDate: "DATE",
	}[t.Kind]
	switch {
	case t.Kind == event.KindBoolean:
		return event.Type{Kind: t.Kind, Native: "SMALLINT"}
	case t.Kind == event.KindUUID:
		return event.Type{Kind: t.Kind, Native: "CHAR(36)"}
	case t.Kind == event.KindTime && t.Scale == 0:
		name = "TIME"
	case (t.Kind == event.KindTimestamp || t.Kind == event.KindTimestampTZ) && t.Scale >= 0 && t.Scale <= 12:
		return event.Type{Kind: t.Kind, Scale: t.Scale, Dialect: db2Dialect, Native: fmt.Sprintf("TIMESTAMP(%d)", t.Scale)}
	case t.Kind == event.KindDecimal && t.Precision > 0 && t.Precision <= 31 && t.Scale >= 0 && t.Scale <= t.Precision:
		name = fmt.Sprintf("DECIMAL(%d,%d)", t.Precision, t.Scale)
	case t.Kind == event.KindDecimal && t.Dialect == db2Dialect, t.Kind == event.KindTime:
		return Db2{}.Storage(event.Type{Kind: event.KindText, Length: 42})
	case t.Kind == event.KindBinary && t.Length > 0 && t.Length <= 32672:
		return event.Type{Kind: t.Kind, Length: t.Length, Native: fmt.Sprintf("VARBINARY(%d)", t.Length)}
	case t.Kind == event.KindBinary:
		return event.Type{Kind: t.Kind, Native: "BLOB(1023M)"}
	case t.Dialect == labelDialect:
		return event.Type{Kind: t.Kind, Length: t.Length, Native: fmt.Sprintf("VARCHAR(%d OCTETS)", t.Length)}
	case t.Kind == event.KindText && t.Length > 0 && t.Length <= 8168:
		return event.Type{Kind: t.Kind, Length: t.Length, Native: fmt.Sprintf("VARCHAR(%d CODEUNITS32)", t.Length)}
	}
	return Db2Type(name)
}

// KeyStorage implements Dialect. On 4K pages a key has at most 1,024 bytes.
func (d Db2) KeyStorage(t event.Type) event.Type {
	storage := d.Storage(t)
	if !d.Indexable(storage) || storage.Length > 250 {
		return d.Storage(event.Type{Kind: storage.Kind, Length: 100})
	}
	return storage
}

// Indexable implements Dialect.
func (Db2) Indexable(storage event.Type) bool { return !strings.Contains(storage.Native, "LOB") }

// Keeps implements Dialect.
func (Db2) Keeps(storage, t event.Type) bool {
	return storage.Native == "CLOB(1023M)" || t.Dialect == db2Dialect && storage.Native == t.Native
}

// Select implements Dialect. ODBC gives a decimal as a float, and a time in the
// local zone and to nine digits at most, so these are read as text.
func (d Db2) Select(c sqlshape.Column) string {
	switch c.Type.Kind {
	case event.KindDecimal, event.KindTimestamp, event.KindTimestampTZ:
		return "CAST(" + d.Quote(c.Name) + " AS CHAR(42))"
	case event.KindDate, event.KindTime:
		return "CHAR(" + d.Quote(c.Name) + ", ISO)"
	case event.KindText:
		return d.Quote(c.Name) + " || '" + endOfText + "'"
	default:
		return d.Quote(c.Name)
	}
}

// endOfText follows a column's text, since the ODBC driver cuts that at a NUL.
const endOfText = "~#"

// marker keeps a number and a time text until the server reads it, since the ODBC
// driver would give them no digits after the point. Its NULL fits no binary column.
func (Db2) marker(param string, a Arg) (string, bool) {
	switch kind := a.Type.Kind; {
	case kind == event.KindBinary && !a.Value.Known():
		return "CAST(NULL AS " + a.Type.Native + ")", false
	case kind == event.KindDecimal || kind == event.KindTimestamp || kind == event.KindTimestampTZ:
		return "CAST(CAST(" + param + " AS VARCHAR(42)) AS " + a.Type.Native + ")", true
	}
	return param, true
}

func bindDb2(t *event.Type, v event.Value) driver.Value {
	switch {
	case !v.Known():
		return nil
	case t.Kind == event.KindBoolean && v.Text == "true":
		return int64(1)
	case t.Kind == event.KindBoolean:
		return int64(0)
	case t.Kind == event.KindBinary && v.Text == "":
		return "" // The ODBC driver gives no bytes as a null pointer.
	case t.Kind == event.KindDecimal:
		return t.Meaning(v).Text
	case t.Kind == event.KindTimestampTZ:
		at, _ := time.Parse(time.RFC3339Nano, v.Text)
		return at.UTC().Format("2006-01-02 15:04:05.999999999")
	case t.Kind == event.KindTimestamp:
		return strings.Replace(v.Text, "T", " ", 1)
	}
	return bindValue(t, v)
}

// db2Clock matches a time, with or without a date, in Db2's spelling and in ISO's.
var db2Clock = regexp.MustCompile(`^(?:(\d{4}-\d\d-\d\d)[- T])?(\d\d)[.:](\d\d)[.:](\d\d)(?:(\.\d*[1-9])0*|\.0*)?$`)

func scanDb2(t *event.Type, cell driver.Value) event.Value {
	v := scanValue(t, cell)
	text := strings.TrimSpace(v.Text)
	switch {
	case !v.Known():
	case t.Kind == event.KindText && t.Native != "":
		var whole bool
		v.Text, whole = strings.CutSuffix(v.Text, endOfText)
		if !whole {
			return event.Value{Form: event.Unavailable}
		}
	case t.Kind == event.KindDecimal:
		// The decimal point follows the territory, and zeros may lead or be missing.
		if d, _, err := apd.NewFromString(strings.Replace(text, ",", ".", 1)); err == nil && d.Exponent > -40 && d.Exponent < 8 {
			text = d.Text('f')
		}
		v.Text = text
	case t.Kind.TimeLayout() != "":
		if parts := db2Clock.FindStringSubmatch(text); parts != nil {
			text = strings.TrimPrefix(parts[1]+"T"+strings.Join(parts[2:5], ":")+parts[5], "T")
		}
		v.Text = text
		if t.Kind == event.KindTimestampTZ {
			v.Text += "Z"
		}
	}
	return v
}
