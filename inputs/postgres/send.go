package postgres

import (
	"context"
	"slices"

	"github.com/varve-cdc/varve/internal/event"
)

// heldChange is a schema change of a table that the current transaction created.
//
// Tools such as pg_partman create a table and then attach it as a partition.
// That is no table of its own, so a new table's changes are held back until
// anything else is sent or the transaction ends.
type heldChange struct {
	table  *table
	name   event.TableName
	change *event.Change
}

// maxHeld bounds the memory for a transaction that creates very many tables.
const maxHeld = 1000

func (r *run) isHeld(t *table) bool {
	return slices.ContainsFunc(r.tx.held, func(h heldChange) bool { return h.table == t })
}

// sendCreation starts holding a new table's changes back.
func (r *run) sendCreation(t *table) {
	if len(r.tx.held) >= maxHeld {
		r.releaseHeld()
	}
	r.tx.held = append(r.tx.held, heldChange{t, t.TableName, &event.Change{Type: event.CreateTable, After: r.shapeOf(t).Table}})
}

func (r *run) sendDDL(t *table, change *event.Change) {
	if r.isHeld(t) && len(r.tx.held) < 2*maxHeld {
		r.tx.held = append(r.tx.held, heldChange{t, t.TableName, change})
		return
	}
	r.releaseHeld()
	r.out.DDL(t.TableName, change)
}

func (r *run) releaseHeld() {
	for _, h := range r.tx.held {
		r.out.DDL(h.name, h.change)
	}
	r.tx.held = nil
}

func (r *run) discardHeld(t *table) {
	r.tx.held = slices.DeleteFunc(r.tx.held, func(h heldChange) bool { return h.table == t })
}

// roomForRow lets the window close before a row. A restart could not find
// changes that are held back, so those go first.
func (r *run) roomForRow(ctx context.Context) error {
	r.releaseHeld()
	return r.feed.Room(ctx, r.here)
}

// roomForNote lets the window close before a note, unless changes are held back.
func (r *run) roomForNote(ctx context.Context) error {
	if len(r.tx.held) > 0 {
		return nil
	}
	return r.feed.Room(ctx, r.here)
}

func (r *run) announce(t *table, snapshot bool) {
	t.announced = r.shapeOf(t).Table
	r.out.Announce(t.TableName, t.announced, snapshot)
}

// sendRow sends a row whose text is still in the database's encoding.
func (r *run) sendRow(ctx context.Context, t *table, e *event.Event) error {
	if err := r.catalog.text.convertRow(ctx, t.TableName, r.shapeOf(t).Key, e.Before, e.After); err != nil {
		return err
	}
	r.sendConvertedRow(t, e)
	return nil
}

func (r *run) sendConvertedRow(t *table, e *event.Event) {
	shape := r.shapeOf(t)
	if e.After.Present() && shape.measure(e.After, r.catalog.text) {
		r.unsaved[t.OID] = true
	}
	r.releaseHeld()
	r.out.Row(t.TableName, t.announced, shape.Table, e)
	t.announced = e.Definition
}
