package target

import (
	"context"
	"errors"

	"github.com/varve-cdc/varve/internal/db/sqldb"
	"github.com/varve-cdc/varve/internal/event"
)

// Exported holds the rows of the position and state tables as text, by table. It is for a
// target that works on those in memory, and stores them in another way. Its JSON is a stored format.
type Exported map[string][][]string

var exportedLayouts = []Layout{positionLayout, stateLayout}

// Export reads every owner's rows.
func Export(ctx context.Context, conn sqldb.Conn) (Exported, error) {
	exported := Exported{}
	for _, layout := range exportedLayouts {
		t := layout.In(conn)
		rows, err := sqldb.Texts(ctx, conn, "SELECT "+sqldb.QuoteAll(conn, sqldb.Names(t.Columns))+" FROM "+conn.Name(t.Name), len(t.Columns))
		if err != nil {
			return nil, err
		}
		exported[layout.Name] = rows
	}
	return exported, nil
}

// Import creates the two tables, with those rows.
func Import(ctx context.Context, conn sqldb.Conn, exported Exported) error {
	for _, layout := range exportedLayouts {
		t, rows := layout.In(conn), exported[layout.Name]
		for _, row := range rows {
			if len(row) != len(t.Columns) {
				return Damaged(errors.New("a row has the wrong number of values"))
			}
		}
		if err := conn.CreateTable(ctx, t); err != nil {
			return err
		}
		err := conn.Load(ctx, t.Name, t.Columns, sqldb.Rows{Count: len(rows), Fill: func(i int, values []event.Value) {
			for j, text := range rows[i] {
				values[j] = event.Text(text)
			}
		}})
		if err != nil {
			return err
		}
	}
	return nil
}
