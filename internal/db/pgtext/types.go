package pgtext

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/varve-cdc/varve/internal/event"
)

var kinds = map[string]event.Kind{
	"boolean": event.KindBoolean, "smallint": event.KindInt16, "integer": event.KindInt32, "bigint": event.KindInt64,
	"real": event.KindFloat32, "double precision": event.KindFloat64, "numeric": event.KindDecimal,
	"text": event.KindText, "character varying": event.KindText, "character": event.KindText, "bpchar": event.KindText,
	"bytea": event.KindBinary, "date": event.KindDate, "time without time zone": event.KindTime,
	"timestamp without time zone": event.KindTimestamp, "timestamp with time zone": event.KindTimestampTZ,
	"json": event.KindJSON, "jsonb": event.KindJSON, "uuid": event.KindUUID,
}

// otherBuiltIn matches the remaining types whose text means the same on every
// server. Those that name objects of the source, like regclass, are not here.
var otherBuiltIn = regexp.MustCompile(`^(name|"char"|oid|xid|xid8|cid|tid|money|xml|jsonpath|inet|cidr|macaddr8?|bit|"bit"|bit varying|` +
	`point|line|lseg|box|path|polygon|circle|tsvector|tsquery|pg_lsn|pg_snapshot|txid_snapshot|int2vector|oidvector|refcursor|` +
	`time with time zone|(int4|int8|num|ts|tstz|date)(multi)?range|` +
	`interval( (year|month|day|hour|minute|second)( to (month|hour|minute|second))?)?)$`)

var modifier = regexp.MustCompile(`\((\d{1,8})(?:,(-?\d{1,4}))?\)`)

// TypeOf describes a type as format_type spells it. A name that is not
// built in gives text, so the result's Native is always safe to put into SQL.
func TypeOf(name string) event.Type {
	if element, ok := strings.CutSuffix(name, "[]"); ok {
		inner := TypeOf(element)
		if inner.Kind == event.KindArray {
			inner = TypeOf("text")
		}
		return event.Type{Kind: event.KindArray, Element: &inner, Dialect: Dialect, Native: inner.Native + "[]"}
	}
	bare := name
	first := -1
	second := 0
	if at := modifier.FindStringSubmatchIndex(name); at != nil {
		bare = name[:at[0]] + name[at[1]:]
		first, _ = strconv.Atoi(name[at[2]:at[3]])
		if at[4] >= 0 {
			second, _ = strconv.Atoi(name[at[4]:at[5]])
		}
	}
	t := event.Type{Kind: kinds[bare], Dialect: Dialect, Native: name}
	switch t.Kind {
	case "":
		t.Kind = event.KindOther
		if !otherBuiltIn.MatchString(bare) {
			return TypeOf("text")
		}
	case event.KindText:
		t.Length = max(first, 0)
		t.Padded = bare == "character" || bare == "bpchar"
	case event.KindDecimal:
		t.Precision, t.Scale = max(first, 0), second
	case event.KindTime, event.KindTimestamp, event.KindTimestampTZ:
		t.Scale = first
		if first < 0 {
			t.Scale = 6
		}
	default:
	}
	return t
}
