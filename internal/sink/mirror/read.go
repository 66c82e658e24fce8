package mirror

import (
	"context"
	"fmt"
	"slices"

	"github.com/varve-cdc/varve/internal/db/sqldb"
	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/sink/target"
)

// Find returns the copy of a database's table.
func Find(ctx context.Context, conn sqldb.Conn, replication string, table event.TableName) (*Copy, error) {
	copies, err := readCopies(ctx, target.State{Conn: conn, Owner: target.Owner{Replication: delivery.Replication{Name: replication}, Output: Output}})
	if at := slices.IndexFunc(copies, func(c *Copy) bool { return c.Source == table && c.Definition != nil }); at >= 0 {
		return copies[at], nil
	} else if err == nil {
		err = fmt.Errorf("there is no copy of %s", table)
	}
	return nil, err
}

// Scan reads the copy's rows, in the source's columns.
func (c *Copy) Scan(ctx context.Context, conn sqldb.Conn, each func(event.Image) error) error {
	names := c.Definition.Names()
	columns := make([]sqldb.Column, len(names))
	for i, name := range names {
		columns[i] = c.Field(name).Column
	}
	list, types := sqldb.SelectAll(conn, columns)
	return conn.Query(ctx, "SELECT "+list+" FROM "+conn.Name(c.Name), types, func(row []event.Value) error {
		for i, column := range c.Definition.Columns {
			if types[i].Kind != column.Type.Kind {
				row[i] = sqldb.Meaning(column.Type, row[i])
			}
		}
		return each(event.Image{Names: names, Values: row})
	})
}
