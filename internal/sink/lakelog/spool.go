package lakelog

import (
	"fmt"
	"slices"

	"github.com/varve-cdc/varve/internal/db/lake"
	"github.com/varve-cdc/varve/internal/db/sqldb"
	"github.com/varve-cdc/varve/internal/db/sqlshape"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/event/spill"
	"github.com/varve-cdc/varve/internal/fault"
)

const (
	chunkBytes = 1 << 20
	// chunkWeight is what a chunk counts for at least, which bounds the memory that lists them.
	chunkWeight = 4 << 10
)

// spool is a temporary file with the rows that wait for a commit, of all tables.
type spool struct {
	file         spill.File
	size, weight int64
	scratch      []byte
}

// chunk is some rows of one table, as framed cells.
type chunk struct {
	offset int64
	length int
	// keys are those of the columns that the rows have, and first is the first row's number.
	keys  []int
	first int64
}

// add spools rows for a table, which it changes to match.
func (s *spool) add(t *drafted, described []sqlshape.Column, rows sqldb.Rows) error {
	columns := make([]*shapeColumn, len(described))
	next := chunk{keys: make([]int, len(described))}
	for i, c := range described {
		columns[i] = &t.Columns[t.placeOf(c.Name)]
		next.keys[i] = columns[i].Key
	}
	sequenceAt := slices.Index(next.keys, t.Sequence)
	values := make([]event.Value, len(columns))
	var cell []byte
	s.scratch = s.scratch[:0]
	for i := range rows.Count {
		clear(values)
		rows.Fill(i, values)
		for j, c := range columns {
			encoded, fits := lake.Encode(cell, &c.Type, values[j])
			if !fits {
				return unfit(c.column)
			}
			s.scratch = lake.AppendFramed(s.scratch, encoded)
			if encoded != nil {
				cell = encoded
				c.HasValues = true
			}
		}
		t.Last = values[sequenceAt].Int()
		if next.first == 0 {
			next.first = t.Last
		}
		if len(s.scratch) < chunkBytes && i < rows.Count-1 {
			continue
		}
		if err := s.write(&next); err != nil {
			return err
		}
		// A copy of the table from before has its own length, and so never sees this.
		t.chunks = append(t.chunks, next)
		next.first = 0
	}
	return nil
}

func unfit(c column) error {
	example := "text that is not UTF-8"
	switch kind := c.Type.Kind; {
	case kind == event.KindDecimal:
		example = "NaN or an infinity"
	case kind == event.KindArray:
		example = "several dimensions, a lower bound other than 1, or an element like NaN or infinity"
	case kind.TimeLayout() != "":
		example = "infinity, 24:00, or a year outside 1 to 9999"
	}
	return fault.Value.Of(fmt.Errorf("the column %s has a value that Iceberg's %s cannot hold, such as %s. "+
		"Set fall_back_to_text to go on with that column as text, replace the value with a mapping, or leave the column out with exclude_columns", c.Name, c.Type, example))
}

func (s *spool) write(c *chunk) (err error) {
	if s.file.File == nil {
		s.file, err = spill.NewFile()
		if err != nil {
			return err
		}
	}
	c.offset = s.size
	c.length, err = s.file.Write(s.scratch)
	s.size += int64(c.length)
	s.weight += int64(max(c.length, chunkWeight))
	s.scratch = s.scratch[:0]
	return err
}

// rowsOf gives the rows in the columns that the table has by now.
func (s *spool) rowsOf(t drafted) lake.Rows {
	return func(each func([]lake.Cell) error) error {
		placeOf := map[int]int{}
		for i, c := range t.Columns {
			placeOf[c.Key] = i + 1
		}
		// The cells of columns that are gone land before the row.
		cells := make([]lake.Cell, 1+len(t.Columns))
		var data []byte
		var places []int
		for _, c := range t.chunks {
			data = slices.Grow(data[:0], c.length)[:c.length]
			if _, err := s.file.ReadAt(data, c.offset); err != nil {
				return fault.TempFile.Of(fmt.Errorf("cannot read a temporary file: %w", err))
			}
			places = places[:0]
			for _, key := range c.keys {
				places = append(places, placeOf[key])
			}
			clear(cells)
			for rest := data; len(rest) > 0; {
				for _, place := range places {
					cells[place], rest = lake.CutFramed(rest)
				}
				if err := each(cells[1:]); err != nil {
					return err
				}
			}
		}
		return nil
	}
}

func (s *spool) discard() {
	if s.file.File != nil {
		s.file.Discard()
	}
}
