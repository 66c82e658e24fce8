package target

import (
	"github.com/varve-cdc/varve/internal/db/sqldb"
	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/event"
)

// manyTables is from where on a window's statements are a large part of its cost, beside its rows.
const manyTables = 200

// WouldPair implements delivery.Pairer. It is for a log on PostgreSQL, which a longer transaction does not harm.
func (s *Store) WouldPair(w *delivery.Window) bool {
	_, appends := s.writer.(AppendingWriter)
	_, isPostgres := s.database.Dialect.(sqldb.Postgres)
	if !appends || !isPostgres {
		return false
	}
	tables := map[event.TableName]bool{}
	var last event.TableName
	for _, e := range w.Events {
		if e.TableName != last {
			last = e.TableName
			tables[last] = true
		}
		if len(tables) == manyTables {
			return true
		}
	}
	return false
}
