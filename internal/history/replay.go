package history

import (
	"context"
	"fmt"
	"slices"

	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/logformat"
)

// Columns lists the table's columns and key at the end of its history.
func (t *Table) Columns() ([]event.Column, []string) {
	v := t.Latest()
	return t.ColumnsAt(v), v.Key
}

// Replay adds the whole history to a ledger that has the table's Columns, and
// reports whether that began with the table's rows of the time.
func (t *Table) Replay(ctx context.Context, l *Ledger) (whole bool, err error) {
	end, err := t.end(ctx)
	if err != nil {
		return false, err
	}
	end.version = len(t.All) - 1
	return t.replay(ctx, end, l)
}

func (t *Table) replay(ctx context.Context, at point, l *Ledger) (whole bool, err error) {
	start := at.version
	for start > 0 && !t.All[start].Empty {
		start--
	}
	for _, v := range t.All[start : at.version+1] {
		if v.Change != nil && v.Change.Type == event.Diverged {
			t.Warn(
				fmt.Sprintf("%s diverged from its history in transaction %d, so this may not be what it held: %s", t.TableName, v.TransactionID, v.Change.Reason),
			)
		}
	}
	origins := t.Origins(at.version)
	values := make([]event.Value, len(l.Names))
	first := t.All[start]
	return first.Empty &&
			!first.Change.Restarts(), t.scan(
			ctx,
			point{first.First - 1, start},
			at,
			func(version int, q logformat.Projection) (visit, error) {
				places := make([]int, len(values))
				for i, o := range origins[version][:len(values)] {
					places[i] = slices.Index(q.Names, o.Name)
					if q.Discarded(o.Name) {
						return visit{}, t.discarded(o.Name)
					}
				}
				add := func(does byte, sequence int64, row event.Image) error {
					for i, o := range origins[version][:len(values)] {
						values[i] = o.Fill
						if places[i] >= 0 {
							values[i] = row.Values[places[i]]
						}
						for _, kind := range o.Types {
							values[i] = kind.Meaning(values[i])
						}
					}
					return l.add(does, sequence, values)
				}
				return visit{each: func(e *Entry) error {
					if e.Op == "" {
						return t.lacks(logformat.OpType)
					}
					if e.Before.Present() {
						if err := add(removes, e.Sequence, e.Before); err != nil || !e.After.Present() {
							return err
						}
					}
					switch e.Op {
					case event.Upsert:
						return add(replaces, e.Sequence, e.After)
					case event.Update:
						return add(continues, e.Sequence, e.After)
					case event.UpdateAfter:
						return add(continues, e.Sequence-1, e.After)
					default:
						return add(adds, e.Sequence, e.After)
					}
				}}, nil
			},
		)
}

// AsOf gives the rows that the table held, in key order, after their columns.
func (t *Table) AsOf(ctx context.Context, w When, columns func([]string), each func(event.Image) error) error {
	at, err := t.upTo(ctx, w)
	if err != nil {
		return err
	}
	v := t.All[at.version]
	born := v.Change != nil && at.version == 0 && w.id != 0 && w.id < v.TransactionID
	if born || at.sequence == 0 && at.version == 0 && t.HasSnapshot {
		return t.outside(ctx)
	}
	if v.Change != nil && v.Change.Type == event.DropTable {
		return fmt.Errorf("%s did not exist then: transaction %d had dropped it", t.TableName, v.TransactionID)
	}
	l := NewLedger(t.ColumnsAt(v), v.Key)
	defer l.Close()
	whole, err := t.replay(ctx, at, l)
	if err != nil {
		return err
	}
	if !whole {
		t.Warn(fmt.Sprintf("The history of %s did not start with a snapshot, so rows that have not changed since are missing", t.TableName))
	}
	columns(l.Names)
	return l.Each(func(g *Group) error {
		for _, row := range g.Held {
			if err := each(row); err != nil {
				return err
			}
		}
		return nil
	})
}
