package target

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"strings"

	"github.com/varve-cdc/varve/internal/db/sqldb"
)

func digest(text string, length int) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])[:length]
}

// Mark is the name of the constraint that shows a table to be ours. It must
// not change with the table's name, nor be used twice in a schema.
func Mark(d sqldb.Dialect, identity string) string {
	return d.Fold(sqldb.OwnPrefix + "_" + digest(identity, 20))
}

// Fit returns base and suffix joined, or, if that is longer than limit or
// taken, with base cut short and a hash of identity after it.
func Fit(base, suffix, identity string, limit int, taken func(string) (bool, error)) (string, error) {
	name := base + suffix
	for attempt := 0; ; attempt++ {
		if len(name) <= limit {
			if isTaken, err := taken(name); err != nil || !isTaken {
				return name, err
			}
		}
		tail := "_" + digest(fmt.Sprint(identity, attempt), 8) + suffix
		name = strings.ToValidUTF8(base[:min(len(base), limit-len(tail))], "") + tail
	}
}

var ownTableName = regexp.MustCompile(`(?i)^(change_log_(position|state|txid_to_commit_timestamp|ddl_.*)|varve_(own_.*|index_.*|rebuilt))$`)

// TableName finds the name for a new table, or a backup, of the source table
// called identity.
func (s *Session) TableName(ctx context.Context, base, suffix, identity string) (string, error) {
	if err := s.Lock(ctx); err != nil {
		return "", err
	}
	if ownTableName.MatchString(base) || strings.HasPrefix(strings.ToLower(base), "sqlite_") {
		base = "source_" + base
	}
	return Fit(base, s.Conn.Fold(suffix), identity, s.Conn.Limits().Name, func(name string) (bool, error) { return s.holds(ctx, name) })
}
