package postgres

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"github.com/varve-cdc/varve/internal/db/pgclient"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/fault"
)

// catalog reads the source's catalog, as of its connection's snapshot.
type catalog struct {
	*config
	pgclient.Conn
	// text makes UTF-8 of what the server sends in its own encoding.
	text *transcoder
}

// connect opens an ordinary connection. Our writes do not wait for a standby.
func (c *config) connect(ctx context.Context) (catalog, error) {
	conn, err := pgclient.ConnectPinned(ctx, c.conn)
	if err != nil {
		return catalog{}, err
	}
	if err := conn.Run(ctx, "SET synchronous_commit = local; SET default_transaction_read_only = off"); err != nil {
		conn.Release()
		return catalog{}, err
	}
	return catalog{config: c, Conn: conn, text: newTranscoder(conn)}, nil
}

// lockedSQL lists the tables that cannot be read now, a partition under its root.
const lockedSQL = `SELECT DISTINCT coalesce(pg_partition_root(relation)::oid, relation) FROM pg_locks
	WHERE locktype = 'relation' AND mode = 'AccessExclusiveLock' AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`

// describe returns those of the tables that exist, in the order of their OIDs.
// Describing a table takes its lock for a moment. One that a migration or VACUUM
// FULL holds is not waited for, which would stop the stream, but listed as locked.
func (c catalog) describe(ctx context.Context, oids ...oid) (described []*relation, locked []oid, err error) {
	for {
		rows, err := c.Rows(ctx, lockedSQL)
		if err != nil {
			return nil, nil, err
		}
		for _, row := range rows {
			if id := parseOID(row[0]); slices.Contains(oids, id) {
				locked = append(locked, id)
			}
		}
		oids = slices.DeleteFunc(slices.Clone(oids), func(id oid) bool { return slices.Contains(locked, id) })
		described, err = c.describeFree(ctx, oids)
		if !pgclient.HasCode(err, codeLockTimeout) {
			return described, locked, err
		}
		// Another table was locked since. A transaction of ours is a point's.
		if c.TxStatus() == 'E' {
			if err := c.Run(ctx, backToUnlocked); err != nil {
				return nil, nil, err
			}
		}
	}
}

func (c catalog) describeFree(ctx context.Context, oids []oid) ([]*relation, error) {
	// The planner takes some catalogs for small, and would read all of one for each table.
	const settings = "SET LOCAL lock_timeout = '100ms'; SET LOCAL enable_seqscan = off; "
	// A default may have no UTF-8 form, so the description comes as the server's own bytes.
	rows, err := c.Rows(ctx, settings+"SELECT encode(convert_to(d::text, current_setting('server_encoding')), 'hex') FROM ("+
		render("tables", c.scope().With(oidArray(oids)))+") described(d)")
	if pgclient.HasCode(err, "XX000", "42P01") {
		return nil, fault.Transient(fmt.Errorf("a table changed while it was being described: %w", err))
	}
	if err != nil {
		return nil, err
	}
	relations := make([]*relation, len(rows))
	for i, row := range rows {
		raw, err := hex.DecodeString(row[0])
		if err != nil {
			return nil, err
		}
		text, err := c.text.approximate(ctx, string(raw))
		if err != nil {
			return nil, err
		}
		if err := json.Unmarshal([]byte(text), &relations[i]); err != nil {
			return nil, err
		}
		relations[i].judgeFitness()
	}
	return relations, nil
}

// eligible lists every table that a pattern could select.
func (c catalog) eligible(ctx context.Context) (map[oid]event.TableName, error) {
	rows, err := c.Rows(
		ctx,
		"SELECT c.oid, n.nspname, c.relname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE "+render("eligible", ""),
	)
	names := make(map[oid]event.TableName, len(rows))
	for _, row := range rows {
		names[parseOID(row[0])] = event.TableName{Schema: row[1], Table: row[2]}
	}
	return names, err
}

// emptySchemas lists the schemas that hold none of the tables.
func (c catalog) emptySchemas(ctx context.Context, tables map[oid]event.TableName) (empty []string, err error) {
	rows, err := c.Rows(
		ctx,
		"SELECT nspname FROM pg_namespace WHERE nspname !~ '^pg_' AND nspname NOT IN ('information_schema', $1, $2)",
		c.object,
		c.triggerSchema,
	)
	used := map[string]bool{}
	for _, name := range tables {
		used[name.Schema] = true
	}
	for _, row := range rows {
		if !used[row[0]] {
			empty = append(empty, row[0])
		}
	}
	return empty, err
}

// spellType fills in what follows from a column's TypeOID and TypeMod. A type
// that has since been dropped is text.
func (c catalog) spellType(ctx context.Context, column *column) error {
	rows, err := c.Rows(ctx, "SELECT format_type($1::oid, $2::int), "+render("base", "SELECT $1::oid, $2::int")+
		", CASE WHEN $1::oid >= 16384 THEN "+render("delimiter", "$1::oid")+" END", formatOID(column.TypeOID), strconv.Itoa(int(column.TypeMod)))
	if err != nil {
		return err
	}
	column.Declared = rows[0][0]
	column.Base = rows[0][1]
	column.Delimiter = rows[0][2]
	if column.Base == column.Declared {
		column.Base = ""
	}
	return nil
}
