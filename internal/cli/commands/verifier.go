package commands

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/varve-cdc/varve/internal/db/sqldb"
	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/fault"
	"github.com/varve-cdc/varve/internal/history"
	"github.com/varve-cdc/varve/internal/sink/mirror"
	"github.com/varve-cdc/varve/internal/sink/target"
)

const (
	// maxDifferences bounds the keys that are kept, and so the memory.
	maxDifferences = 100000
	// A key counts as different once it is, unchanged on both sides, in this many rounds.
	confirmingRounds = 3
)

// verifier compares one output with the source.
type verifier struct {
	*pipeline
	source delivery.Server
	target delivery.Target
	// mappings are those on the way to this output.
	mappings []mapping
	// mayFilter means that the config can keep a table from this output.
	mayFilter bool
	wait      time.Duration
	// rows and excused are counts of the last round.
	rows, excused int
}

type difference struct {
	what    string
	version int64
	order   int
}

func (v *verifier) canRead() bool {
	_, isCopy := v.target.(*mirror.Target)
	return isCopy || archiveOf(v.target) != nil
}

func (v *verifier) stored(ctx context.Context) (delivery.Stored, error) {
	return v.peek(ctx, v.target, delivery.Replication{Name: v.origin.Settings().Name})
}

func (v *verifier) tables(ctx context.Context, typed string) (names []event.TableName, err error) {
	stored, err := v.stored(ctx)
	if err != nil {
		return nil, err
	}
	if typed != "" {
		typed, err = followedTable(v.source, stored, typed)
		if err != nil {
			return nil, err
		}
	}
	tables, err := v.source.Tables(stored)
	for _, t := range tables {
		if typed == "" || typed == t.TableName.String() {
			names = append(names, t.TableName)
		}
	}
	return names, err
}

// settle compares until the differences are certain. The target is read later
// than the source, so a key that was being written can differ once, but not
// again with the same versions on both sides.
func (v *verifier) settle(ctx context.Context, table event.TableName) (map[string]difference, error) {
	suspects, moved, err := v.compare(ctx, table, nil)
	for round := 1; err == nil && moved && len(suspects) > 0 && round < confirmingRounds; round++ {
		suspects, moved, err = v.compare(ctx, table, suspects)
	}
	return suspects, err
}

func (v *verifier) compare(
	ctx context.Context,
	table event.TableName,
	suspects map[string]difference,
) (found map[string]difference, moved bool, err error) {
	before, err := v.stored(ctx)
	if err != nil {
		return nil, false, err
	}
	var ledger *history.Ledger
	if err := v.readTarget(ctx, table, func(columns []event.Column, key []string, _ func(*history.Ledger) (bool, error)) error {
		ledger = history.NewLedger(columns, key)
		return nil
	}); err != nil {
		return nil, false, err
	}
	defer ledger.Close()
	v.rows, v.excused = 0, 0
	until, err := v.source.Scan(ctx, before, table, func(row event.Image, version int64) error {
		v.rows++
		return v.mapped(table, ledger.Key, row, func(row event.Image) error { return ledger.Expect(row, version) })
	})
	if err != nil {
		return nil, false, err
	}
	if err := v.catchUp(ctx, table, until, ledger); err != nil {
		return nil, false, err
	}
	whole := false
	if err := v.readTarget(ctx, table, func(columns []event.Column, _ []string, fill func(*history.Ledger) (bool, error)) (err error) {
		if !(&event.Table{Columns: columns}).Equal(&event.Table{Columns: ledger.Columns}) {
			return errors.New("its columns changed during the check. Verify it again")
		}
		whole, err = fill(ledger)
		return err
	}); err != nil {
		return nil, false, err
	}
	after, err := v.stored(ctx)
	if err != nil {
		return nil, false, err
	}
	moved = after.CompleteThrough != before.CompleteThrough || after.Split
	found, err = v.differences(ledger, whole, suspects)
	return found, moved, err
}

// differences lists the keys that differ. With suspects, it keeps only those that differ as they did then.
func (v *verifier) differences(ledger *history.Ledger, whole bool, suspects map[string]difference) (map[string]difference, error) {
	found := map[string]difference{}
	err := ledger.Each(func(g *history.Group) error {
		if g.Excused {
			v.excused++
			return nil
		}
		d := difference{what: v.judge(g, whole), version: g.Version, order: len(found)}
		if d.what == "" || len(found) == maxDifferences {
			return nil
		}
		key := g.Sample.DescribeKey(ledger.Key)
		if suspects == nil || suspects[key].what == d.what && suspects[key].version == d.version {
			found[key] = d
		}
		return nil
	})
	return found, err
}

// judge says what is wrong with one key, or "". whole means that the target began with a snapshot.
func (v *verifier) judge(g *history.Group, whole bool) string {
	switch {
	case g.Differs() && len(g.Held) < len(g.Expected) && !whole:
		return "" // The row may be older than the history.
	case g.Differs() && len(g.Held) < len(g.Expected):
		return "missing from the target"
	case g.Differs() && len(g.Held) > len(g.Expected):
		return "not at the source"
	case g.Differs():
		return "values differ"
	case g.Broken && whole && len(v.mappings) == 0:
		return "a before-image is not the row that the log held"
	}
	return ""
}

// catchUp waits until the target has reached a position. If the pipeline is not
// running, it excuses the keys that the source still has changes for.
func (v *verifier) catchUp(ctx context.Context, table event.TableName, until string, ledger *history.Ledger) error {
	for deadline := time.Now().Add(v.wait); ; {
		running, err := v.source.Running(ctx)
		if errors.Is(err, delivery.ErrCannotTell) {
			err = nil // Such a source can be previewed beside a running pipeline.
		}
		stored, storedErr := v.stored(ctx)
		switch {
		case err != nil || storedErr != nil || stored.Position >= until:
			return cmp.Or(err, storedErr)
		case time.Now().After(deadline):
			return fmt.Errorf("the pipeline has not caught up within %s. Raise --wait", v.wait)
		case !running:
			return delivery.Preview(ctx, v.source.Open, stored, until, v.res.Logger(), func(e *event.Event) error { return v.excuse(e, table, ledger) })
		}
		if err := fault.Sleep(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
}

// excuse leaves the keys of a change that is not stored yet out of the comparison.
func (v *verifier) excuse(e *event.Event, table event.TableName, ledger *history.Ledger) error {
	if e.TableName != table || e.Op == event.Define {
		return nil
	}
	if e.Op == event.DDL {
		return errors.New("the source has a schema change or a TRUNCATE that is not stored yet. Run the pipeline first")
	}
	for _, row := range e.AppendLogRows(nil) {
		if err := v.mapped(table, ledger.Key, row.Image, ledger.Excuse); err != nil {
			return err
		}
	}
	return nil
}

// mapped passes a row through the pipeline's mappings. A value that they change
// is not compared, unless it is needed to find the row.
func (v *verifier) mapped(table event.TableName, key []string, row event.Image, then func(event.Image) error) (err error) {
	if len(v.mappings) == 0 {
		return then(row)
	}
	origin := &event.Event{Op: event.Insert, Source: v.origin.Settings().Name, TableName: table, Key: key, After: row}
	message := service.NewMessage(origin.AppendJSON(nil))
	for _, m := range v.mappings {
		apply := message.BloblangQuery
		if m.mutates {
			apply = message.BloblangMutate
		}
		message, err = apply(m.Executor)
		if err != nil || message == nil {
			return err
		}
	}
	body, _ := message.AsBytes() // It never fails.
	e, err := event.Parse(string(body))
	if err != nil {
		return err
	}
	for i, name := range e.After.Names {
		if was, _ := row.Get(name); !was.Equal(e.After.Values[i]) && !slices.Contains(key, name) {
			e.After.Values[i].Form = event.Unavailable
		}
	}
	return then(e.After)
}

// readTarget calls read with the table's columns in the target, and what fills a
// ledger with its rows and says whether those began with a snapshot.
func (v *verifier) readTarget(
	ctx context.Context,
	table event.TableName,
	read func([]event.Column, []string, func(*history.Ledger) (bool, error)) error,
) error {
	name := v.origin.Settings().Name
	if copies, isCopy := v.target.(*mirror.Target); isCopy {
		return target.Read(ctx, copies.Database, func(conn sqldb.Conn) error {
			c, err := mirror.Find(ctx, conn, name, table)
			if err != nil {
				return err
			}
			return read(c.Definition.Columns, c.Key, func(l *history.Ledger) (bool, error) {
				return v.origin.Settings().Snapshot, c.Scan(ctx, conn, l.Hold)
			})
		})
	}
	return history.ReadTable(ctx, []history.Archive{archiveOf(v.target)}, name, table.String(), func(t *history.Table) error {
		t.Warn = warnOnce()
		columns, key := t.Columns()
		if t.Definition != nil {
			columns = t.Definition.Columns
		}
		return read(columns, key, func(l *history.Ledger) (bool, error) {
			if err := t.CheckSequence(ctx); err != nil {
				return false, err
			}
			return t.Replay(ctx, l)
		})
	})
}
