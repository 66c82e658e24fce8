package mirror

import (
	"context"
	"errors"
	"fmt"

	"github.com/varve-cdc/varve/internal/db/sqldb"
	"github.com/varve-cdc/varve/internal/db/sqlshape"
	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/sink/target"
)

// ErrNoCopy is Find's answer for a table that has never reached the target.
var ErrNoCopy = errors.New("there is no copy")

// Find returns the copy of a database's table.
func Find(ctx context.Context, conn sqldb.Conn, replication string, table event.TableName) (*Copy, error) {
	owner := target.Owner{Replication: delivery.Replication{Name: replication}, Output: Output}
	copies, err := readCopies(ctx, target.State{Conn: conn, Owner: owner})
	if err != nil {
		return nil, err
	}
	for _, c := range copies {
		if c.Source == table && c.Definition != nil {
			return c, nil
		}
	}
	return nil, fmt.Errorf("%w of %s", ErrNoCopy, table)
}

// Scan reads the copy's rows, in the source's columns.
func (c *Copy) Scan(ctx context.Context, conn sqldb.Conn, each func(event.Image) error) error {
	names := c.Definition.Names()
	columns := make([]sqlshape.Column, len(names))
	for i, name := range names {
		columns[i] = c.Field(name).Column
	}
	list, types := sqldb.SelectAll(conn, columns)
	return conn.Query(ctx, "SELECT "+list+" FROM "+conn.Name(c.Name), types, func(row []event.Value) error {
		for i, column := range c.Definition.Columns {
			if types[i].Kind != column.Type.Kind {
				row[i] = column.Type.Meaning(row[i])
			}
		}
		return each(event.Image{Names: names, Values: row})
	})
}
