package target

import (
	"context"
	"regexp"
	"strings"

	"github.com/varve-cdc/varve/internal/db/sqldb"
	"github.com/varve-cdc/varve/internal/logformat"
)

// Mark is the name of the constraint that shows a table to be ours. It must
// not change with the table's name, nor be used twice in a schema.
func Mark(d sqldb.Dialect, identity string) string {
	return d.Fold(sqldb.OwnPrefix + "_" + logformat.Digest(identity, 20))
}

var ownTableName = regexp.MustCompile(`(?i)^(change_log_(position|state|hash|horizon|txid_to_commit_timestamp|ddl_.*)|varve_(own_.*|index_.*|rebuilt))$`)

// TableName finds the name for a new table, or a backup, of the source table
// called identity.
func (s *Session) TableName(ctx context.Context, base, suffix, identity string) (string, error) {
	if err := s.Lock(ctx); err != nil {
		return "", err
	}
	if s.Conn.Limits().PlainTables {
		base = logformat.PlainName(base)
	}
	if ownTableName.MatchString(base) || strings.HasPrefix(strings.ToLower(base), "sqlite_") {
		base = "source_" + base
	}
	return logformat.FitName(base, s.Conn.Fold(suffix), identity, s.Conn.Limits().Name, func(name string) (bool, error) { return s.holds(ctx, name) })
}
