package target

import (
	"context"
	"fmt"
	"slices"

	"github.com/varve-cdc/varve/internal/fault"

	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/logformat"
)

// Admit changes the table so that it takes the row: a table of ours never
// refuses one, and never cuts or rounds a value.
func (e Editor) Admit(ctx context.Context, ev *event.Event, layout event.Layout, row event.Image) ([]int, error) {
	b := &logformat.Binding{Names: row.Names, Definition: ev.Definition, Places: make([]int, 0, len(row.Names))}
	if err := e.CheckWidth(len(row.Names)); err != nil {
		return nil, err
	}
	places := e.FieldPlaces()
	for i, name := range row.Names {
		field, declared := logformat.FieldOf(ev.Definition, layout, name, row.Values[i])
		place, exists := places[name]
		if !exists {
			place = len(e.Columns)
			if _, err := e.Add(ctx, field, declared); err != nil {
				return nil, err
			}
		}
		c := e.Columns[place]
		trusted := declared && c.Source.Equal(field.Type) && e.Conn.Keeps(c.Type, c.Source)
		if v := row.Values[i]; v.Unchecked || !trusted {
			if err := e.Widen(ctx, c, v); err != nil {
				return nil, fmt.Errorf("%s: %w", ev.Describe(), err)
			}
		}
		b.Places = append(b.Places, place)
		b.Columns = append(b.Columns, c)
		b.Trusted = append(b.Trusted, trusted)
	}
	for _, c := range e.Columns {
		if !c.NotNull || c.Field == "" {
			continue
		}
		if v, _ := row.Get(c.Field); !v.Known() && (v.Form == event.Null || !e.KeepsUnavailable) {
			e.Log.Warnf("The column %s of %s is no longer NOT NULL: the %s has no value for it", c.Name, e.Database.Qualify(e.Table.Name), ev.Describe())
			if _, err := e.SetNotNull(ctx, c, false); err != nil {
				return nil, err
			}
		}
	}
	e.Binding = b
	return b.Places, nil
}

func (e Editor) holds(ctx context.Context, storage event.Type, v event.Value) (bool, error) {
	if fit := storage.Holds(v); fit != event.FitUnsure {
		return fit == event.FitYes, nil
	}
	return e.Conn.Accepts(ctx, storage, v)
}

// Widen gives a column a type that holds v, if its own does not.
func (e Editor) Widen(ctx context.Context, c *logformat.Column, v event.Value) error {
	if c.Meaning.Kind != event.KindUnknown || !v.Known() {
		if ok, err := e.holds(ctx, c.Type, v); ok || err != nil {
			return err
		}
	}
	was := c.Type
	for _, wider := range c.Meaning.Wider(v) {
		ok, err := e.holds(ctx, e.storage(c.Field, wider), v)
		if ok {
			ok, err = e.Retype(ctx, c, wider)
		}
		if ok && c.Source.Kind != "" {
			e.Log.Warnf("The column %s of %s is now %s, for a value that %s cannot hold", c.Name, e.Database.Qualify(e.Table.Name), c.Type, was)
		}
		if ok || err != nil {
			return err
		}
	}
	if e.Conn.Limits().KeepsTypes {
		return KeptTypeError{Column: c}
	}
	if slices.Contains(e.Keys, c.Field) {
		e.Keys = nil // The value matters more than the index.
		return e.Widen(ctx, c, v)
	}
	return fault.Value.Of(fmt.Errorf("no type of the target holds both the value of %s and those stored in %s. "+
		"Convert it with a mapping, or leave it out with exclude_columns", c.Field, e.Database.Qualify(e.Table.Name)))
}

// KeptTypeError says that a column must keep its type, so that a value which does not fit needs a new one.
type KeptTypeError struct {
	Column *logformat.Column
	// IsSealed means that another type would spell its values differently, rather than that the target refuses.
	IsSealed bool
}

func (e KeptTypeError) Error() string { return "the column " + e.Column.Name + " must keep its type" }
