package lake

import (
	"context"
	"fmt"

	"github.com/varve-cdc/varve/internal/event"
)

// ReadAll reads a table that fits in memory.
func (t *Table) ReadAll(ctx context.Context) (rows [][]event.Value, err error) {
	contents, err := t.Contents(ctx)
	if err != nil {
		return nil, err
	}
	columns := t.Columns()
	err = contents.Rows(ctx, columns, nil)(func(cells []Cell) error {
		row := make([]event.Value, len(cells))
		for i, cell := range cells {
			row[i] = Decode(&columns[i].Type, cell)
		}
		rows = append(rows, row)
		return nil
	})
	return rows, err
}

// Replace commits a change after which the table has only these rows.
func (t *Table) Replace(ctx context.Context, rows [][]event.Value, c Change) (err error) {
	columns := t.Columns()
	c.Empties = true
	c.Add, err = t.Write(ctx, func(each func([]Cell) error) error {
		cells := make([]Cell, len(columns))
		for _, row := range rows {
			for i, v := range row {
				var fits bool
				cells[i], fits = Encode(nil, &columns[i].Type, v)
				if !fits {
					return fmt.Errorf("a value does not fit the column %s of %s", columns[i].Name, t.lake.Qualify(t.Name))
				}
			}
			if err := each(cells); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return t.Commit(ctx, c)
}
