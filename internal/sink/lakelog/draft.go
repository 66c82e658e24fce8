package lakelog

import (
	"context"
	"maps"
	"slices"

	"github.com/varve-cdc/varve/internal/db/lake"
	"github.com/varve-cdc/varve/internal/db/sqldb"
	"github.com/varve-cdc/varve/internal/sink/target"
)

// shape is a table as the writer knows it. Its JSON is a stored format.
type shape struct {
	ID      int           `json:"id"`
	Name    string        `json:"name"`
	Columns []shapeColumn `json:"columns"`
	// LastKey is the last that a column was given.
	LastKey int `json:"last_key"`
	// Sequence is the key of the column that numbers its rows, and Last the greatest number.
	Sequence int   `json:"sequence"`
	Last     int64 `json:"last"`
}

// shapeColumn has no ID: that is the catalog's to give.
type shapeColumn struct {
	column
	// HasValues means that not all of them are NULL.
	HasValues bool `json:"has_values,omitempty"`
}

func (s *shape) placeOf(name string) int {
	return slices.IndexFunc(s.Columns, func(c shapeColumn) bool { return c.Name == name })
}

func (s *shape) columns() []column {
	columns := make([]column, len(s.Columns))
	for i, c := range s.Columns {
		columns[i] = c.column
	}
	return columns
}

// drafted is a table with what has been done to it since the last commit was begun.
// No slice of it is changed in place, so that a copy lasts.
type drafted struct {
	shape
	// stored is its name after that commit, and empty if it is new.
	stored string
	// isMissing means that someone has dropped it.
	isMissing, isDropped, isTouched bool
	// keepThrough, if set, takes committed rows back.
	keepThrough *lake.Bound
	chunks      []chunk
}

func (t drafted) spooled() (bytes int) {
	for _, c := range t.chunks {
		bytes += c.length
	}
	return bytes
}

// draft is a replication's log as the writer sees it: its records in a SQLite database in memory, and its tables.
type draft struct {
	home
	database sqldb.Database
	// records keeps that database alive.
	records sqldb.Conn
	// tables holds them by their IDs, and named by their canonical names.
	tables map[int]*drafted
	named  map[string]*drafted
	// others holds the names that the lake's other tables had at the start, by their canonical ones.
	others map[string]string
	lastID int
	spool  *spool
}

// newDraft starts from a state. present tells which of its tables the lake has.
func newDraft(ctx context.Context, h home, from *state, d dialect, present func(shape) bool) (*draft, error) {
	connect := sqldb.InMemory()
	records, err := connect(ctx)
	if err != nil {
		return nil, err
	}
	log := &draft{home: h, records: records, tables: map[int]*drafted{}, named: map[string]*drafted{}, lastID: from.LastID, spool: &spool{}}
	for _, s := range from.Tables {
		log.put(&drafted{shape: s, stored: s.Name, isMissing: !present(s)})
	}
	d.Conn = records
	log.database = sqldb.Database{Place: h.lake.Place(), Schema: h.lake.Namespace, Dialect: d}
	log.database.Connect = func(ctx context.Context, _ bool) (sqldb.Conn, error) {
		c := &conn{dialect: d, draft: log}
		var err error
		c.Conn, err = connect(ctx)
		return c, err
	}
	log.database.Writers = sqldb.NewPool(log.database)
	if err := target.Import(ctx, records, from.Records); err != nil {
		log.close()
		return nil, err
	}
	return log, nil
}

func (d *draft) close() {
	d.database.Writers.CloseIdle()
	d.records.Close()
	d.spool.discard()
}

// put takes the place of the table with that ID.
func (d *draft) put(t *drafted) {
	d.remove(t.ID)
	d.tables[t.ID] = t
	if !t.isDropped && !t.isMissing {
		d.named[canonical(t.Name)] = t
	}
}

func (d *draft) remove(id int) {
	if was := d.tables[id]; was != nil && d.named[canonical(was.Name)] == was {
		delete(d.named, canonical(was.Name))
	}
	delete(d.tables, id)
}

// cut returns all tables as they are to be, and those that need a step for that. The draft goes on from there.
func (d *draft) cut() (all []shape, touched []drafted) {
	for _, id := range slices.Sorted(maps.Keys(d.tables)) {
		t := d.tables[id]
		isReplaced := t.isMissing && d.named[canonical(t.Name)] != nil
		if t.isTouched && (!t.isDropped || t.stored != "") {
			touched = append(touched, *t)
		}
		if t.isDropped || isReplaced {
			d.remove(id)
			continue
		}
		all = append(all, t.shape)
		d.put(&drafted{shape: t.shape, stored: t.Name, isMissing: t.isMissing})
	}
	return all, touched
}
