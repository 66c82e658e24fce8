package lakelog

import (
	"slices"
	"strings"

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

// canonical ignores case, as most engines do, and as SQLite does.
func canonical(name string) string { return strings.ToLower(name) }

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
