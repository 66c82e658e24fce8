package lakelog

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/varve-cdc/varve/internal/db/lake"
	"github.com/varve-cdc/varve/internal/db/sqldb"
	"github.com/varve-cdc/varve/internal/event"
)

// dialect is a connection to the records, in SQLite, that answers with Iceberg's names and types.
type dialect struct {
	sqldb.Conn
	// hasPlainTables is for REST catalogs, several of which take no other names.
	hasPlainTables  bool
	fallsBackToText bool
}

// canonical ignores case, as most engines do. It also equates what the library does: a name
// and its spelling in Parquet, such as "a b" and a_x20b, and a list's name and its elements'.
func canonical(name string) string {
	var spelled strings.Builder
	for i, r := range strings.TrimSuffix(strings.ToLower(name), ".element") {
		switch {
		case i == 0 && unicode.IsDigit(r):
			spelled.WriteString("_" + string(r))
		case r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r):
			spelled.WriteRune(r)
		default:
			fmt.Fprintf(&spelled, "_x%x", r)
		}
	}
	return spelled.String()
}

func (dialect) Canonical(name string) string { return canonical(name) }

var reserved = []string{lake.DayPartition, "_file", "_pos", "_deleted", "_spec_id", "_partition", "_row_id", "_last_updated_sequence_number"}

func (dialect) Reserved(column string) bool { return slices.Contains(reserved, canonical(column)) }

func (d dialect) Limits() sqldb.Limits {
	return sqldb.Limits{Name: 255, Columns: 10000, PlainTables: d.hasPlainTables, KeepsTypes: true}
}

func (dialect) Storage(t event.Type) event.Type    { return lake.Storage(t) }
func (dialect) KeyStorage(t event.Type) event.Type { return lake.Storage(t) }
func (dialect) Indexable(event.Type) bool          { return false }

// Keeps spares each value a check, unless one that fails is to change the column. Otherwise that is refused as it is spooled.
func (d dialect) Keeps(storage, t event.Type) bool {
	hasOddValues := t.Kind == event.KindDecimal || t.Kind == event.KindArray || t.Kind.TimeLayout() != ""
	return storage.Kind == event.KindText || storage.Equal(lake.Storage(t)) && (!hasOddValues || !d.fallsBackToText)
}
