package lake

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go/table"

	"github.com/varve-cdc/varve/internal/logformat"
)

const (
	batchRows  = 2048
	batchBytes = 4 << 20
	// Each partition that is being written takes memory. So only openDays are, and only while they have less than batchBytes.
	openDays = 4
)

// Rows calls each with every row, until that fails. A row's cells last until the next.
type Rows func(each func(row []Cell) error) error

var errEnough = errors.New("no more rows are wanted")

// batch is rows of one day.
type batch struct {
	arrow.RecordBatch
	day  int64
	size int
}

// Write puts rows, which have a cell for each of the Columns, into new files. Those are no part of the table yet.
func (t *Table) Write(ctx context.Context, rows Rows) (files []File, err error) {
	schema, err := table.SchemaToArrowSchema(t.table.Schema(), nil, true, false)
	if err != nil {
		return nil, err
	}
	next, stop := iter.Pull2(t.batchesOf(schema, rows))
	defer stop()
	ahead, readErr, hasMore := next()
	someDays := func(yield func(arrow.RecordBatch, error) bool) {
		days := map[int64]bool{}
		for size := 0; hasMore && readErr == nil; {
			if !days[ahead.day] && (len(days) == openDays || size >= batchBytes) {
				return
			}
			days[ahead.day] = true
			size += ahead.size
			if !yield(ahead.RecordBatch, nil) {
				return
			}
			ahead, readErr, hasMore = next()
		}
	}
	for hasMore && readErr == nil {
		for written, err := range table.WriteRecords(ctx, t.table, schema, someDays, table.WithMaxWriteWorkers(1), table.WithRecordBatchBufferSize(1)) {
			if err != nil {
				return nil, t.lake.explain(err)
			}
			file, err := t.encode(written)
			if err != nil {
				return nil, err
			}
			files = append(files, file)
		}
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
	}
	return files, readErr
}

func (t *Table) batchesOf(schema *arrow.Schema, rows Rows) iter.Seq2[batch, error] {
	timeAt := slices.IndexFunc(schema.Fields(), func(f arrow.Field) bool { return f.Name == logformat.CommitTimestamp })
	isPartitioned := timeAt >= 0 && !t.table.Spec().IsUnpartitioned()
	return func(yield func(batch, error) bool) {
		builder := array.NewRecordBuilder(memory.DefaultAllocator, schema)
		defer builder.Release()
		var count, size int
		var day int64
		err := rows(func(row []Cell) error {
			var rowDay int64
			if isPartitioned {
				rowDay = row[timeAt].Int() / microsecondsPerDay
			}
			if count > 0 && (rowDay != day || count == batchRows || size >= batchBytes) {
				full := builder.NewRecordBatch()
				if count == batchRows && size < batchBytes {
					reserveLike(builder, full)
				}
				if !yield(batch{full, day, size}, nil) {
					return errEnough
				}
				count, size = 0, 0
			}
			for i, c := range row {
				appendCell(builder.Field(i), c)
				size += len(c)
			}
			count++
			day = rowDay
			return nil
		})
		switch {
		case errors.Is(err, errEnough):
		case err != nil:
			yield(batch{}, err)
		case count > 0:
			yield(batch{builder.NewRecordBatch(), day, size}, nil)
		}
	}
}

// reserveLike makes room for a batch like the last. Growing to that step by step would leave as much again as garbage.
func reserveLike(builder *array.RecordBuilder, last arrow.RecordBatch) {
	builder.Reserve(int(last.NumRows()))
	for i, column := range last.Columns() {
		texts, isText := column.(array.BinaryLike)
		next, canReserve := builder.Field(i).(interface{ ReserveData(bytes int) })
		if isText && canReserve {
			next.ReserveData(len(texts.ValueBytes()))
		}
	}
}
