package lake

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// Contents is the files that hold a table's rows.
type Contents struct {
	table *Table
	tasks []table.FileScanTask
}

// Contents lists the table's files.
func (t *Table) Contents(ctx context.Context) (Contents, error) {
	tasks, err := t.table.Scan().PlanFiles(ctx)
	for i := range tasks {
		tasks[i].Residual = nil // Each reading has its own filter.
	}
	return Contents{t, tasks}, t.lake.explain(err)
}

// ContentsOf is for files that are written, and not committed.
func (t *Table) ContentsOf(files []File) (Contents, error) {
	decoded, err := t.decode(files)
	contents := Contents{table: t}
	for _, file := range decoded {
		contents.tasks = append(contents.tasks, table.FileScanTask{File: file, Length: file.FileSizeBytes()})
	}
	return contents, err
}

// Range is the rows in which a column of integers lies between two values, both included.
type Range struct {
	Column   Column
	From, To int64
}

func (r *Range) excludes(task table.FileScanTask) bool {
	least, most := Cell(task.File.LowerBoundValues()[r.Column.ID]), Cell(task.File.UpperBoundValues()[r.Column.ID])
	const longSize = 8
	return len(least) == longSize && least.Int() > r.To || len(most) == longSize && most.Int() < r.From
}

// Rows gives some columns of the rows in a range, or of all if that is nil. They come in no order.
func (c Contents) Rows(ctx context.Context, columns []Column, within *Range) Rows {
	return func(each func([]Cell) error) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		var names []string
		for _, column := range columns {
			names = append(names, column.Name)
		}
		tasks := c.tasks
		const rowsAtOnce = 8192
		options := []table.ScanOption{table.WithArrowBatchSize(rowsAtOnce), table.WithMaxConcurrency(1)}
		if within != nil {
			tasks = slices.DeleteFunc(slices.Clone(tasks), within.excludes)
			bounded := iceberg.Reference(within.Column.Name)
			options = append(options, table.WithRowFilter(iceberg.NewAnd(iceberg.GreaterThanEqual(bounded, within.From), iceberg.LessThanEqual(bounded, within.To))))
		}
		if len(tasks) == 0 {
			return nil
		}
		options = append(options, table.WithSelectedFields(slices.Compact(slices.Sorted(slices.Values(names)))...))
		_, batches, err := c.table.table.Scan(options...).ReadTasks(ctx, tasks)
		if err != nil {
			return c.table.lake.explain(err)
		}
		for batch, err := range batches {
			if err != nil {
				return c.table.lake.explain(err)
			}
			err = eachRow(batch, names, each)
			batch.Release()
			if err != nil {
				return err
			}
		}
		return context.Cause(ctx)
	}
}

func eachRow(batch arrow.RecordBatch, names []string, each func([]Cell) error) error {
	columns := make([]arrow.Array, len(names))
	scratch := make([][]byte, len(names))
	for i, name := range names {
		places := batch.Schema().FieldIndices(name)
		if len(places) != 1 {
			return fmt.Errorf("the column %s was not read", name)
		}
		columns[i] = batch.Column(places[0])
		scratch[i] = []byte{}
	}
	row := make([]Cell, len(names))
	for at := range int(batch.NumRows()) {
		for i, column := range columns {
			cell, err := cellAt(scratch[i], column, at)
			if err != nil {
				return err
			}
			row[i] = cell
			if cell != nil {
				scratch[i] = cell
			}
		}
		if err := each(row); err != nil {
			return err
		}
	}
	return nil
}
