package sqldb

import (
	"database/sql/driver"
	"encoding/base64"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/cockroachdb/apd/v3"
	"github.com/golang-sql/civil"
	mssql "github.com/microsoft/go-mssqldb"

	"github.com/varve-cdc/varve/internal/event"
)

const (
	sqlServerDialect = "sqlserver"
	// exactCollation keeps keys apart that differ in letter case or accents.
	exactCollation = " COLLATE Latin1_General_100_BIN2"
)

// SQLServerTypes holds the kind of each of SQL Server's built-in types.
var SQLServerTypes = map[string]event.Kind{
	"bit": event.KindBoolean, "tinyint": event.KindInt16, "smallint": event.KindInt16, "int": event.KindInt32, "bigint": event.KindInt64,
	"real": event.KindFloat32, "float": event.KindFloat64,
	"decimal": event.KindDecimal, "numeric": event.KindDecimal, "money": event.KindDecimal, "smallmoney": event.KindDecimal,
	"char": event.KindText, "varchar": event.KindText, "text": event.KindText, "xml": event.KindText,
	"nchar": event.KindText, "nvarchar": event.KindText, "ntext": event.KindText, "sql_variant": event.KindText,
	"binary": event.KindBinary, "varbinary": event.KindBinary, "image": event.KindBinary, "timestamp": event.KindBinary,
	"hierarchyid": event.KindBinary, "geography": event.KindBinary, "geometry": event.KindBinary,
	"date": event.KindDate, "time": event.KindTime, "datetime": event.KindTimestamp, "smalldatetime": event.KindTimestamp,
	"datetime2": event.KindTimestamp, "datetimeoffset": event.KindTimestampTZ, "uniqueidentifier": event.KindUUID,
}

var typeSpelling = regexp.MustCompile(`^([a-zA-Z_0-9]+)(?:\((\d{1,10}|max)(?:,(\d{1,2}))?\))?$`)

// splitType reads a type as in decimal(12,2). Its name is empty if it is malformed.
func splitType(spelled string) (name string, first, second int) {
	if parts := typeSpelling.FindStringSubmatch(spelled); parts != nil {
		name = parts[1]
		first, _ = strconv.Atoi(parts[2])
		second, _ = strconv.Atoi(parts[3])
	}
	return name, first, second
}

// SQLServerType describes a built-in type, spelled with all of its parameters.
// Any other gives text, so the result's Native is always safe to put into SQL.
func SQLServerType(spelled string) event.Type {
	name, first, second := splitType(spelled)
	t := event.Type{Kind: SQLServerTypes[name], Dialect: sqlServerDialect, Native: spelled}
	switch t.Kind {
	case "":
		return SQLServerType("nvarchar(max)")
	case event.KindText, event.KindBinary:
		t.Length = first
		t.Padded = name == "char" || name == "nchar"
	case event.KindDecimal:
		t.Precision, t.Scale = first, second
		if first == 0 {
			t.Precision = map[string]int{"money": 19, "smallmoney": 10}[name]
			t.Scale = 4
		}
	case event.KindFloat32, event.KindFloat64:
		t.Finite = true
	case event.KindTime, event.KindTimestamp, event.KindTimestampTZ:
		t.Scale = first
		if name == "datetime" {
			t.Scale = 3
		}
	default:
	}
	return t
}

// Storage implements Dialect. All text is Unicode, since bulk copy cannot write
// a code page, and a character may take two of nvarchar's units.
func (SQLServer) Storage(t event.Type) event.Type {
	if native := SQLServerType(t.Native); t.Dialect == sqlServerDialect {
		switch name, _, _ := splitType(native.Native); {
		case name == "nchar" || name == "nvarchar" || name == "binary" || name == "varbinary" || native.Kind != event.KindText && native.Kind != event.KindBinary:
			return native
		case name == "timestamp":
			return SQLServerType("binary(8)")
		case native.Kind == event.KindText && native.Length > 0 && native.Length <= 4000:
			return SQLServerType(fmt.Sprintf("nvarchar(%d)", native.Length))
		}
	}
	name := map[event.Kind]string{
		event.KindBoolean: "bit", event.KindInt16: "smallint", event.KindInt32: "int", event.KindInt64: "bigint", event.KindFloat32: "real",
		event.KindFloat64: "float", event.KindBinary: "varbinary(max)", event.KindDate: "date", event.KindUUID: "uniqueidentifier",
	}[t.Kind]
	clock := map[event.Kind]string{event.KindTime: "time", event.KindTimestamp: "datetime2", event.KindTimestampTZ: "datetimeoffset"}[t.Kind]
	switch {
	case clock != "" && t.Scale >= 0 && t.Scale <= 7:
		name = fmt.Sprintf("%s(%d)", clock, t.Scale)
	case t.Kind == event.KindDecimal && t.Precision > 0 && t.Precision <= 38 && t.Scale >= 0 && t.Scale <= t.Precision:
		name = fmt.Sprintf("decimal(%d,%d)", t.Precision, t.Scale)
	case t.Kind == event.KindBinary && t.Length > 0 && t.Length <= 8000:
		name = fmt.Sprintf("varbinary(%d)", t.Length)
	case t.Kind == event.KindText && t.Length > 0 && t.Length <= 2000:
		units := 2 * t.Length
		if t.Dialect == labelDialect {
			units = t.Length
		}
		storage := SQLServerType(fmt.Sprintf("nvarchar(%d)", units))
		storage.Length = t.Length
		return storage
	}
	return SQLServerType(name)
}

// KeyStorage implements Dialect. A clustered index's key has at most 900 bytes.
func (d SQLServer) KeyStorage(t event.Type) event.Type {
	storage := d.Storage(t)
	if !d.Indexable(storage) {
		storage = d.Storage(event.Type{Kind: storage.Kind, Length: 200})
	}
	if storage.Kind == event.KindText {
		storage.Native += exactCollation
	}
	return storage
}

// Indexable implements Dialect.
func (SQLServer) Indexable(storage event.Type) bool {
	return !strings.Contains(storage.Native, "(max)")
}

// Keeps implements Dialect.
func (SQLServer) Keeps(storage, t event.Type) bool {
	return storage.Native == "nvarchar(max)" || t.Dialect == sqlServerDialect && storage.Native == t.Native
}

// narrowRanges holds the limits of the types that are narrower than their kind.
// Bulk copy would wrap a value outside them around.
var narrowRanges = map[string][2]string{
	"tinyint": {"0", "255"}, "smallmoney": {"-214748.3648", "214748.3647"}, "money": {"-922337203685477.5808", "922337203685477.5807"},
	"smalldatetime": {"1900-01-01T00:00:00", "2079-06-06T23:59:00"}, "datetime": {"1753-01-01T00:00:00", "9999-12-31T23:59:59.997"},
}

// alters reports whether SQL Server would keep another value than the known v.
func (SQLServer) alters(t *event.Type, v event.Value) bool {
	if t.Kind == event.KindBinary && strings.HasPrefix(t.Native, "binary") {
		raw, _ := base64.StdEncoding.DecodeString(v.Text)
		return len(raw) != t.Length
	}
	limits, narrow := narrowRanges[t.Native]
	switch {
	case !narrow:
		return false
	case t.Kind == event.KindTimestamp:
		at, _ := time.Parse(t.Kind.TimeLayout(), v.Text)
		milli := at.Nanosecond() / 1e6 % 10
		return v.Text < limits[0] || v.Text > limits[1] || milli != 0 && milli != 3 && milli != 7 || t.Scale == 0 && at.Second() != 0
	}
	number := func(text string) *apd.Decimal { d, _, _ := apd.NewFromString(text); return d }
	n := number(v.Text)
	return n == nil || n.Cmp(number(limits[0])) < 0 || n.Cmp(number(limits[1])) > 0
}

// bindSQLServerBulk gives a value as bulk copy takes it.
func bindSQLServerBulk(t *event.Type, v event.Value) driver.Value {
	switch {
	case !v.Known():
		return nil
	case t.Kind == event.KindDecimal:
		return t.Meaning(v).Text
	case t.Kind == event.KindUUID:
		var id mssql.UniqueIdentifier
		_ = id.Scan(v.Text) // Only a UUID's text fits the type.
		return id
	case t.Kind.TimeLayout() != "":
		at, _ := time.Parse(t.Kind.TimeLayout(), v.Text)
		return at.UTC()
	}
	return bindValue(t, v)
}

// bindSQLServer gives a value as an argument of the column's own type: a NULL
// is text otherwise, which no binary column takes, and a time has a zone.
func bindSQLServer(t *event.Type, v event.Value) driver.Value {
	bound := bindSQLServerBulk(t, v)
	switch at, isTime := bound.(time.Time); {
	case bound == nil && t.Kind == event.KindBinary:
		return []byte(nil)
	case !isTime:
	case t.Kind == event.KindDate:
		return civil.DateOf(at)
	case t.Kind == event.KindTime:
		return civil.TimeOf(at)
	case t.Native == "datetime":
		return mssql.DateTime1(at)
	case t.Kind == event.KindTimestamp:
		return civil.DateTimeOf(at)
	}
	return bound
}

func scanSQLServer(t *event.Type, cell driver.Value) event.Value {
	switch c := cell.(type) {
	case []byte:
		if t.Kind == event.KindOther {
			return event.Text(base64.StdEncoding.EncodeToString(c))
		}
		var id mssql.UniqueIdentifier
		if t.Kind == event.KindUUID && id.Scan(c) == nil {
			return event.Text(strings.ToLower(id.String()))
		}
	case time.Time:
		if t.Kind.TimeLayout() == "" {
			return event.Text(c.Format(time.RFC3339Nano))
		}
	}
	return scanValue(t, cell)
}

// SQLServerVariant gives a sql_variant as text. v was read as event.KindOther,
// and base is its SQL_VARIANT_PROPERTY BaseType.
func SQLServerVariant(v event.Value, base string) event.Value {
	switch kind := SQLServerTypes[base]; {
	case !v.Known():
		return v
	case kind == event.KindDecimal || kind == event.KindUUID:
		raw, _ := base64.StdEncoding.DecodeString(v.Text)
		v = scanSQLServer(&event.Type{Kind: kind}, raw)
	case kind == event.KindFloat32:
		f, _ := strconv.ParseFloat(v.Text, 64)
		v = event.FormatFloat(f, 32)
	case kind.TimeLayout() != "":
		at, _ := time.Parse(time.RFC3339Nano, v.Text)
		v.Text = at.Format(kind.TimeLayout())
	}
	return event.Text(v.Text)
}
