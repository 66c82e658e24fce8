package sqldb

import (
	"github.com/varve-cdc/varve/internal/db/sqlshape"
)

// maxTexts bounds the memory of one connection's texts.
const maxTexts = 5000

// texts remembers the statements that each window needs again. To make them anew
// would take a tenth of the processor time of a small window, or of one that touches many tables.
type texts map[textKey]text

type textKind int

const (
	insertText textKind = iota
	updateText
	copyText
)

// textKey has all that a statement depends on, but for its columns.
type textKey struct {
	kind          textKind
	schema, table string
	// count is an INSERT's rows, or the columns of an UPDATE's key.
	count int
}

type text struct {
	columns []columnText
	sql     string
}

type columnText struct{ name, native string }

func textOf(c *sqlshape.Column) columnText { return columnText{c.Name, c.Type.Native} }

// of returns what build has last made for the key, if that was for the same columns.
func (t texts) of(key textKey, columns []sqlshape.Column, build func() string) string {
	if last, exists := t[key]; exists && last.isFor(columns) {
		return last.sql
	}
	if len(t) == maxTexts {
		clear(t)
	}
	made := text{columns: make([]columnText, len(columns)), sql: build()}
	for i := range columns {
		made.columns[i] = textOf(&columns[i])
	}
	t[key] = made
	return made.sql
}

func (t text) isFor(columns []sqlshape.Column) bool {
	if len(t.columns) != len(columns) {
		return false
	}
	for i := range columns {
		if t.columns[i] != textOf(&columns[i]) {
			return false
		}
	}
	return true
}
