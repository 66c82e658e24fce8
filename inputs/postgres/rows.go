package postgres

import (
	"context"
	"encoding/binary"
	"slices"
	"strconv"

	"github.com/varve-cdc/varve/internal/db/pgtext"
	"github.com/varve-cdc/varve/internal/event"
)

func (d *decoder) decodeRow(ctx context.Context, data []byte) error {
	if len(data) < 6 {
		return errShortMessage
	}
	w := d.wire[binary.BigEndian.Uint32(data[1:])]
	if w == nil {
		return errShortMessage
	}
	if w.Namespace == d.triggerSchema {
		if isSession, err := d.readSessionNote(ctx, data); isSession || err != nil {
			return err
		}
	}
	isNew := d.count()
	if !isNew && (w.Namespace == d.object || d.byLeaf[w.RelationID] != nil) {
		if err := d.continuity.replayed(d.tx.transaction); err != nil {
			return err
		}
	}
	switch {
	case w.Namespace == d.triggerSchema && data[0] == 'I':
		fields, _, err := d.readTuple(string(data[5:]))
		if err != nil || len(fields) != 2 {
			return errShortMessage
		}
		return d.readNote(ctx, fields[1].text, isNew)
	case !isNew:
		w.fresh = false
		return nil
	case w.Namespace == d.object && d.baseline.PoolSince == 0 && data[0] == 'U':
		return d.readHeartbeat(ctx, string(data[5:]))
	case w.Namespace == d.triggerSchema || w.Namespace == d.object:
		return nil
	}
	if d.byLeaf[w.RelationID] != nil {
		if err := d.roomForRow(ctx); err != nil {
			return err
		}
	}
	t, err := d.bind(ctx, w)
	if t == nil {
		return err
	}
	e, err := d.readImages(w, data[0], string(data[5:]))
	if err != nil {
		return err
	}
	// Any change shows that its leaf has rows. The leaf's size may have been read after a later DROP or TRUNCATE.
	if w.leaf != nil && !w.leaf.Filled {
		w.leaf.Filled = true
		d.Keep(t)
	}
	if t.reading != nil {
		return d.sendRowAmidSnapshot(ctx, t, e)
	}
	d.moveToMessage()
	return d.sendRow(ctx, t, e)
}

// readHeartbeat looks for the source's format in an update of the replication's row.
func (d *decoder) readHeartbeat(ctx context.Context, body string) error {
	fields, _, err := d.readTuple(body)
	if err != nil || len(fields) < 2 {
		return errShortMessage
	}
	if format, _ := strconv.Atoi(fields[1].text); format >= 2 {
		return d.switchToPool(ctx)
	}
	return nil
}

// readImages is written by hand because pglogrepl allocates for each value.
func (d *decoder) readImages(w *wireTable, op byte, body string) (*event.Event, error) {
	e := &event.Event{Op: event.Insert}
	for body != "" {
		kind := body[0]
		fields, rest, err := d.readTuple(body)
		if err != nil || len(fields) != len(w.places) {
			return nil, errShortMessage
		}
		image := event.Image{Names: w.shape.names, Values: make([]event.Value, len(w.shape.names))}
		for i, f := range fields {
			switch at := w.places[i]; {
			case at < 0:
			case f.kind == 'u' || kind == 'K' && w.Columns[i].Flags&1 == 0:
				image.Values[at].Form = event.Unavailable
			case f.kind == 't':
				image.Values[at] = w.shape.decode(at, f.text)
			case kind != 'N' && w.shape.nullInOldRow != nil:
				image.Values[at] = w.shape.nullInOldRow[at]
			}
		}
		body = rest
		if kind == 'N' {
			e.After = image
		} else {
			e.Before = image
		}
	}
	switch op {
	case 'D':
		e.Op = event.Delete
	case 'U':
		e.Op = event.Update
		if !e.Before.Present() {
			// The server leaves the old row out when its identity is unchanged.
			e.Before = e.After.KeyOnly(w.identity())
		}
		e.After = e.After.FilledFrom(e.Before)
	}
	return e, nil
}

// readTuple reads a tuple with its leading kind. The fields last until the next call.
func (d *decoder) readTuple(body string) (fields []wireField, rest string, err error) {
	if len(body) < 3 {
		return nil, "", errShortMessage
	}
	fields, rest = d.fields[:0], body[3:]
	for range int(body[1])<<8 | int(body[2]) {
		if rest == "" || rest[0] != 'n' && rest[0] != 'u' && (rest[0] != 't' || len(rest) < 5) {
			return nil, "", errShortMessage
		}
		f := wireField{kind: rest[0]}
		rest = rest[1:]
		if f.kind == 't' {
			size := int(binary.BigEndian.Uint32([]byte(rest[:4])))
			if size > len(rest)-4 {
				return nil, "", errShortMessage
			}
			f.text, rest = rest[4:4+size], rest[4+size:]
		}
		fields = append(fields, f)
	}
	d.fields = fields
	return fields, rest, nil
}

func (d *decoder) sendBornRow(ctx context.Context, record string) error {
	t := d.byLeaf[d.tx.born.table]
	if t == nil {
		return nil
	}
	if err := d.roomForRow(ctx); err != nil {
		return err
	}
	fields := pgtext.AppendRecordFields(nil, record)
	if len(t.Columns) > 0 && len(fields) != len(t.Columns) {
		return errShortMessage
	}
	for i, c := range slices.Backward(t.Columns) {
		if c.ExcludedBy != "" {
			fields = slices.Delete(fields, i, i+1)
		}
	}
	if !t.Leaves[0].Filled {
		t.Leaves[0].Filled = true
		d.Keep(t)
	}
	d.moveToMessage()
	e := &event.Event{Op: event.Insert, After: d.shapeOf(t).image(fields)}
	if d.tx.born.inUTF8 {
		d.sendConvertedRow(t, e)
		return nil
	}
	return d.sendRow(ctx, t, e)
}
