package sqldb

import (
	"context"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/varve-cdc/varve/internal/db/pgclient"
)

// typesOfColumns holds the OID of each column's type, by the column's name.
type typesOfColumns map[string]uint32

// lockTypes reads the types of each table's columns, which its lock then keeps until the commit.
//
// It has one statement for all of the tables, since one for each would cost more than a few rows do. A refusal
// thus does not tell which is at fault. So it gives no types then, and leaves it to that table's COPY to fail.
func (c *postgresConn) lockTypes(ctx context.Context, tables []string) ([]typesOfColumns, error) {
	results := c.pg.Exec(ctx, c.takeBegin()+lockTypesSQL(tables))
	types := make([]typesOfColumns, len(tables))
	for results.NextResult() {
		readTypes(results.ResultReader(), types)
	}
	failure := results.Close()
	if failure == nil {
		return types, nil
	}
	const cancelled = "57014"
	if pgclient.HasCode(pgclient.Explain(failure), cancelled) {
		return nil, failure
	}
	if c.pg.Run(ctx, "ROLLBACK TO types; RELEASE types") != nil {
		return nil, failure // It has taken the connection with it.
	}
	return nil, nil
}

// lockTypesSQL takes COPY's own lock. Waiting for that with a weaker one in hand could deadlock with a migration.
func lockTypesSQL(tables []string) string {
	literals := make([]string, len(tables))
	for i, table := range tables {
		literals[i] = pgclient.Literal(table)
	}
	return "SAVEPOINT types; LOCK ONLY " + strings.Join(tables, ", ONLY ") + ` IN ROW EXCLUSIVE MODE;
		SELECT place - 1, attname, atttypid
		FROM unnest(ARRAY[` + strings.Join(literals, ", ") + `]::regclass[]) WITH ORDINALITY t(id, place),
		LATERAL (SELECT attname, atttypid FROM pg_attribute WHERE attrelid = t.id AND attnum > 0 AND NOT attisdropped OFFSET 0) a;
		RELEASE types`
}

func readTypes(result *pgconn.ResultReader, into []typesOfColumns) {
	for result.NextRow() {
		row := result.Values()
		// The server gives these two as numbers.
		place, _ := strconv.Atoi(string(row[0]))
		oid, _ := strconv.ParseUint(string(row[2]), 10, 32)
		if into[place] == nil {
			into[place] = typesOfColumns{}
		}
		into[place][string(row[1])] = uint32(oid)
	}
	_, _ = result.Close() // An error comes again when all results are closed.
}
