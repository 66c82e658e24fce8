package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/event/collapse"
	"github.com/varve-cdc/varve/internal/logformat"
)

// netColumns come before the table's in a net change, as in SQL Server.
var netColumns = []string{"__$start_lsn", "__$operation", "__$update_mask"}

// Net gives the net changes of an inclusive range, after their columns. A schema
// change closes the window, so each row has the columns of its time.
func (t *Table) Net(ctx context.Context, from, to When, filter collapse.Filter, columns func([]string), each func(event.Image) error) error {
	start, err := t.before(ctx, from)
	if err != nil {
		return err
	}
	end, err := t.upTo(ctx, to)
	if err != nil {
		return err
	}
	if end.sequence < start.sequence || from.id > to.id && to.id != 0 || !to.Time.IsZero() && from.Time.After(to.Time) {
		return errors.New("the range ends before it starts")
	}
	names := slices.Clone(netColumns)
	for i := end.version; i >= start.version; i-- {
		v := t.All[i]
		if i == end.version || t.LastSequence(i) > max(start.sequence, v.First-1) {
			names = append(names, slices.DeleteFunc(besideOurs(t.NamesAt(v)), func(name string) bool { return slices.Contains(names, name) })...)
		}
		if i > start.version && v.Change != nil && (v.Empty && v.Change.Type != event.CreateTable || v.Change.Type == event.Diverged) {
			t.Warn(
				fmt.Sprintf(
					"Transaction %d is a %s of %s, which changed rows without logging them. They are not among these changes",
					v.TransactionID,
					v.Change.Type,
					t.TableName,
				),
			)
		}
	}
	columns(names)

	var window []*event.Event
	flush := func() error {
		results, err := collapse.Net(window, collapse.Options{Filter: filter, LastValues: true})
		for i := 0; i < len(results) && err == nil; i++ {
			e := results[i].Event
			row := e.Image()
			position := event.TextOrNull(e.Position)
			if !position.Known() {
				position = logformat.CountOrNull(e.TransactionID)
			}
			err = each(event.Image{Names: slices.Concat(netColumns, besideOurs(row.Names)),
				Values: append([]event.Value{position, event.Int(int64(e.Operation)), event.TextOrNull(e.UpdateMask)}, row.Values...)})
		}
		window = nil
		return err
	}
	previous := start.version
	err = t.scan(ctx, start, end, func(version int, q logformat.Projection) (visit, error) {
		v := t.All[version]
		if at := slices.IndexFunc(q.Names, q.Discarded); at >= 0 {
			return visit{}, t.discarded(q.Names[at])
		}
		closed := slices.ContainsFunc(t.All[previous+1:version+1], func(v *logformat.Version) bool { return v.Change != nil })
		previous = version
		if closed {
			if err := flush(); err != nil {
				return visit{}, err
			}
		}
		var before event.Image
		return visit{each: func(e *Entry) error {
			change := &event.Event{Op: e.Op, TableName: t.TableName, Key: v.Key, DeferrableKey: v.Definition != nil && v.Definition.DeferrableKey,
				Before: e.Before, After: e.After, Transaction: event.Transaction{TransactionID: e.TransactionID.Int()}, Position: e.Position.Text}
			switch {
			case e.Op == "":
				return t.lacks(logformat.OpType)
			case !cmp.Or(e.Position, e.TransactionID).Known():
				return t.lacks(logformat.TransactionID)
			case e.Op == event.Upsert && filter != collapse.WithMerge:
				t.Warn("The log holds upserts, which do not say whether their row existed, so an insert may show as an update, or leave a delete")
			case e.Op == event.UpdateBefore:
				before = e.Before
				return nil
			case e.Op == event.UpdateAfter:
				change.Op = event.Update
				change.Before = before
			}
			window = append(window, change)
			return nil
		}}, nil
	})
	if err != nil {
		return err
	}
	return flush()
}

func besideOurs(names []string) []string {
	names = slices.Clone(names)
	for i, name := range names {
		if slices.Contains(netColumns, name) {
			names[i] += "_source"
		}
	}
	return names
}
