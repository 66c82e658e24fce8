package lakelog

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/varve-cdc/varve/internal/db/lake"
	"github.com/varve-cdc/varve/internal/db/sqldb"
)

// ErrNothingStored means that the replication has made no commit to the lake.
var ErrNothingStored = errors.New("nothing is stored")

// View is a replication's log as of its last commit, whether or not that has reached every table.
type View struct {
	// Database has the writer's records, and knows which tables exist.
	Database sqldb.Database
	draft    *draft
	state    *state
	opened   map[string]*Table
}

// Read calls work with a view, and changes nothing.
func Read(ctx context.Context, address lake.Address, replication string, work func(*View) error) error {
	return withStateTable(ctx, address, replication, func(h home, t *lake.Table) error { return h.read(ctx, t, work) })
}

// withStateTable creates nothing. It returns ErrNothingStored if there is no such table.
func withStateTable(ctx context.Context, address lake.Address, replication string, work func(home, *lake.Table) error) error {
	l, err := lake.Open(ctx, address, false)
	if errors.Is(err, lake.ErrNoCatalog) {
		return ErrNothingStored
	}
	if err != nil {
		return err
	}
	defer l.Close()
	h := home{l, replication}
	t, err := l.Load(ctx, h.stateName())
	switch {
	case err != nil:
		return err
	case t == nil:
		return ErrNothingStored
	}
	return work(h, t)
}

func (h home) read(ctx context.Context, t *lake.Table, work func(*View) error) (err error) {
	if serialOf(t) == 0 {
		return ErrNothingStored
	}
	v := &View{opened: map[string]*Table{}}
	v.state, err = h.readState(ctx, t)
	if err != nil {
		return err
	}
	names, err := h.lake.Names(ctx)
	if err != nil {
		return err
	}
	isPresent := func(s shape) bool {
		return slices.ContainsFunc(h.namesOf(v.stepOf(s)), func(name string) bool { return names[name] })
	}
	v.draft, err = newDraft(ctx, h, v.state, dialect{hasPlainTables: h.lake.IsREST()}, isPresent)
	if err != nil {
		return err
	}
	defer v.draft.close()
	v.Database = v.draft.database
	return work(v)
}

// stepOf gives a table that the last commit has left alone a step that does nothing.
func (v *View) stepOf(s shape) *step {
	if at := slices.IndexFunc(v.state.Steps, func(step *step) bool { return step.ID == s.ID }); at >= 0 {
		return v.state.Steps[at]
	}
	return &step{ID: s.ID, From: s.Name, To: s.Name}
}

// Table is one log in a View.
type Table struct {
	// Last is the greatest SEQUENCE that varve has stored in it.
	Last int64
	// columns holds them by the names that they have in the View.
	columns  map[string]lake.Column
	sequence lake.Column
	parts    []tablePart
}

// tablePart is files, whose rows count up to a SEQUENCE if that is set.
type tablePart struct {
	lake.Contents
	through *lake.Bound
}

// Table opens a log.
func (v *View) Table(ctx context.Context, name string) (*Table, error) {
	if opened := v.opened[name]; opened != nil {
		return opened, nil
	}
	drafted := v.draft.named[canonical(name)]
	if drafted == nil {
		return nil, fmt.Errorf("%w: %s", sqldb.ErrNoTable, v.draft.lake.Qualify(name))
	}
	step := v.stepOf(drafted.shape)
	for _, candidate := range v.draft.namesOf(step) {
		t, err := v.draft.lake.Load(ctx, candidate)
		if err != nil {
			return nil, err
		}
		if v.draft.holds(t, step.ID) || step.isAwaitedBy(t, v.state.Serial) {
			v.opened[name], err = v.open(ctx, drafted.shape, step, t)
			return v.opened[name], err
		}
	}
	return nil, fmt.Errorf("%s: %w", v.draft.lake.Qualify(name), sqldb.ErrReshaped)
}

func (v *View) open(ctx context.Context, s shape, step *step, t *lake.Table) (_ *Table, err error) {
	var committed tablePart
	var parts []tablePart
	columns := step.Columns
	if step.isAwaitedBy(t, v.state.Serial) {
		t, err = t.WithColumns(withoutKeys(columns))
		if err != nil {
			return nil, err
		}
		awaited, err := t.ContentsOf(step.Files)
		if err != nil {
			return nil, err
		}
		parts = append(parts, tablePart{Contents: awaited})
		committed.through = step.KeepThrough
	} else {
		columns, err = v.draft.columnsOf(t)
		if err != nil {
			return nil, err
		}
	}
	if serialOf(t) > v.state.Serial {
		committed.through = &lake.Bound{Last: s.Last}
	}
	committed.Contents, err = t.Contents(ctx)
	if err != nil {
		return nil, err
	}
	opened := &Table{Last: s.Last, columns: map[string]lake.Column{}, parts: append(parts, committed)}
	for _, known := range s.Columns {
		at := slices.IndexFunc(columns, func(c column) bool { return c.Key == known.Key })
		if at < 0 {
			return nil, fmt.Errorf("%s: %w", v.draft.lake.Qualify(s.Name), sqldb.ErrReshaped)
		}
		opened.columns[known.Name] = columns[at].Column
		if known.Key == s.Sequence {
			opened.sequence = columns[at].Column
		}
	}
	return opened, nil
}

// Scan calls each with the SEQUENCE and the named columns of the rows between two SEQUENCEs, both included. They come in no order.
func (t *Table) Scan(ctx context.Context, names []string, from, to int64, each func(sequence int64, cells []lake.Cell) error) error {
	columns := []lake.Column{t.sequence}
	for _, name := range names {
		columns = append(columns, t.columns[name])
	}
	for _, part := range t.parts {
		within := lake.Range{Column: t.sequence, From: from, To: to}
		if part.through != nil {
			within.To = min(to, part.through.Last)
		}
		err := part.Rows(ctx, columns, &within)(func(cells []lake.Cell) error { return each(cells[0].Int(), cells[1:]) })
		if err != nil {
			return err
		}
	}
	return nil
}
