package postgres

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/varve-cdc/varve/internal/db/pgtext"
	"github.com/varve-cdc/varve/internal/event"
)

var errShortMessage = errors.New("the source sent a malformed pgoutput message")

// current is the transaction being decoded, or an interlude in its place.
type current struct {
	transaction
	open         bool
	txid, commit string
	// ordinal counts messages before any filter, so that it is the same on every
	// replay. Those up to stored were sent in an earlier session.
	ordinal, stored uint64

	rewrites map[oid]evidence
	// lastSearched is the latest note for which the trigger searched the query string.
	lastSearched note
	held         []heldChange
	born         bornRows
}

// wholeTransaction is current.stored for a transaction of which nothing is new.
const wholeTransaction = 1<<64 - 1

// bornRows says which logical messages hold the rows that a table was created with.
type bornRows struct {
	table  oid
	prefix string
	// inUTF8 is set in format 1. Otherwise they are in the database's encoding.
	inUTF8 bool
}

// streamUntil decodes until everything committed before stop has been sent. If
// stop is zero, it decodes until a survey is due.
func (r *run) streamUntil(ctx context.Context, stop lsn) error {
	for r.tx.open || !r.arrived(stop) {
		m, err := r.stream.receive()
		if err != nil {
			return err
		}
		switch {
		case m.data == nil && r.tx.open:
		case m.data == nil:
			err = r.idle(m, stop)
		case m.data[0] == 'B':
			err = r.begin(ctx, m, stop)
		default:
			err = r.decode(ctx, m.data)
		}
		if err != nil {
			return err
		}
		if r.out.Halt != nil && !r.tx.open {
			return r.out.Halt
		}
	}
	return nil
}

func (r *run) arrived(stop lsn) bool {
	if stop == 0 {
		return r.surveyDue.Load() && !r.from.Repeat
	}
	return r.LSN >= stop && r.continuity.proven
}

// reach notes that everything committed before to has been decoded.
func (r *run) reach(to lsn) error {
	if err := r.continuity.reach(to); err != nil || !r.continuity.proven {
		return err
	}
	r.stream.mayConfirm.Store(true)
	if r.advance(to) {
		return r.feed.Commit(r.here())
	}
	return nil
}

func (r *run) idle(m wireMessage, stop lsn) error {
	if stop != 0 && m.end > stop {
		r.stream.unread()
		return r.reach(stop)
	}
	err := r.reach(m.end)
	if m.caughtUp {
		r.feed.CaughtUp(m.sent)
	}
	return err
}

func (r *run) begin(ctx context.Context, m wireMessage, stop lsn) error {
	if len(m.data) < 21 {
		return errShortMessage
	}
	tx := transaction{lsn(binary.BigEndian.Uint64(m.data[1:])), binary.BigEndian.Uint32(m.data[17:]), int64(binary.BigEndian.Uint64(m.data[9:]))}
	if stop != 0 && tx.LSN >= stop {
		r.stream.unread()
		return r.reach(stop)
	}
	if err := r.continuity.begin(tx); err != nil {
		return err
	}
	committed := serverTime(tx.Time)
	r.stream.behind.Store(m.sent.Sub(committed) > backlogAge)
	if r.from.Repeat {
		if err := r.reach(tx.LSN); err != nil {
			return err
		}
	}
	r.tx = current{transaction: tx, open: true}
	if r.advance(tx.LSN); tx.LSN < r.LSN {
		r.tx.stored = wholeTransaction
		return nil
	}
	r.tx.stored = r.Ordinal
	return r.feed.Begin(ctx, committed)
}

func serverTime(micros int64) time.Time {
	const epoch = 946684800 * 1e6
	return time.UnixMicro(micros + epoch)
}

func (r *run) decode(ctx context.Context, data []byte) error {
	switch data[0] {
	case 'I', 'U', 'D':
		return r.decodeRow(ctx, data)
	case 'C':
		if len(data) < 18 {
			return errShortMessage
		}
		r.finishNotes()
		r.tx.open = false
		if r.tx.LSN == r.LSN {
			r.Counted = false
		}
		return r.reach(lsn(binary.BigEndian.Uint64(data[10:])))
	case 'O', 'Y':
		return nil
	}
	parsed, err := pglogrepl.Parse(data)
	if err != nil {
		return fmt.Errorf("%w: %w", errShortMessage, err)
	}
	switch m := parsed.(type) {
	case *pglogrepl.RelationMessage:
		return r.learnLayout(ctx, m)
	case *pglogrepl.TruncateMessage:
		if r.count() {
			r.moveToMessage()
			r.truncate(m.RelationIDs)
		}
	case *pglogrepl.LogicalDecodingMessage:
		if m.Transactional && r.tx.born.prefix != "" && m.Prefix == r.tx.born.prefix && r.count() {
			return r.sendBornRow(ctx, string(m.Content))
		}
	}
	return nil
}

// count numbers a message, and reports whether it is new.
func (r *run) count() bool {
	if r.tx.ordinal++; r.tx.ordinal <= r.tx.stored {
		return false
	}
	r.Last = r.tx.transaction
	return true
}

func (r *run) moveToMessage() { r.Ordinal, r.Step = r.tx.ordinal, 0 }

func (r *run) decodeRow(ctx context.Context, data []byte) error {
	if len(data) < 6 {
		return errShortMessage
	}
	w := r.wire[binary.BigEndian.Uint32(data[1:])]
	if w == nil {
		return errShortMessage
	}
	isNew := r.count()
	if !isNew && (w.Namespace == r.object || r.byLeaf[w.RelationID] != nil) {
		if err := r.continuity.replayed(r.tx.transaction); err != nil {
			return err
		}
	}
	switch {
	case w.Namespace == r.triggerSchema && data[0] == 'I':
		fields, _, err := r.readTuple(string(data[5:]))
		if err != nil || len(fields) != 2 {
			return errShortMessage
		}
		return r.readNote(ctx, fields[1].text, isNew)
	case !isNew:
		w.fresh = false
		return nil
	case w.Namespace == r.object && r.baseline.PoolSince == 0 && data[0] == 'U':
		return r.readHeartbeat(ctx, string(data[5:]))
	case w.Namespace == r.triggerSchema || w.Namespace == r.object:
		return nil
	}
	if r.byLeaf[w.RelationID] != nil {
		if err := r.roomForRow(ctx); err != nil {
			return err
		}
	}
	t, err := r.bind(ctx, w)
	if t == nil {
		return err
	}
	e, err := r.readImages(w, data[0], string(data[5:]))
	if err != nil {
		return err
	}
	if e.Op == event.Insert && w.leaf != nil && !w.leaf.Filled {
		w.leaf.Filled = true
		r.keep(t)
	}
	r.moveToMessage()
	return r.sendRow(ctx, t, e)
}

// readHeartbeat looks for the source's format in an update of the replication's row.
func (r *run) readHeartbeat(ctx context.Context, body string) error {
	fields, _, err := r.readTuple(body)
	if err != nil || len(fields) < 2 {
		return errShortMessage
	}
	if format, _ := strconv.Atoi(fields[1].text); format >= 2 {
		return r.switchToPool(ctx)
	}
	return nil
}

// readImages is written by hand because pglogrepl allocates for each value.
func (r *run) readImages(w *wireTable, op byte, body string) (*event.Event, error) {
	e := &event.Event{Op: event.Insert}
	for body != "" {
		kind := body[0]
		fields, rest, err := r.readTuple(body)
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
		if body = rest; kind == 'N' {
			e.After = image
		} else {
			e.Before = image
		}
	}
	switch op {
	case 'D':
		e.Op = event.Delete
	case 'U':
		if e.Op = event.Update; !e.Before.Present() {
			// The server leaves the old row out when its identity is unchanged.
			e.Before = e.After.KeyOnly(w.identity())
		}
		e.After = e.After.FilledFrom(e.Before)
	}
	return e, nil
}

func (w *wireTable) identity() (names []string) {
	for _, c := range w.Columns {
		if c.Flags&1 != 0 {
			names = append(names, c.Name)
		}
	}
	return names
}

type wireField struct {
	kind byte
	text string
}

// readTuple reads a tuple with its leading kind. The fields last until the next call.
func (r *run) readTuple(body string) (fields []wireField, rest string, err error) {
	if len(body) < 3 {
		return nil, "", errShortMessage
	}
	fields, rest = r.fields[:0], body[3:]
	for range int(body[1])<<8 | int(body[2]) {
		if rest == "" || rest[0] != 'n' && rest[0] != 'u' && (rest[0] != 't' || len(rest) < 5) {
			return nil, "", errShortMessage
		}
		f := wireField{kind: rest[0]}
		if rest = rest[1:]; f.kind == 't' {
			size := int(binary.BigEndian.Uint32([]byte(rest[:4])))
			if size > len(rest)-4 {
				return nil, "", errShortMessage
			}
			f.text, rest = rest[4:4+size], rest[4+size:]
		}
		fields = append(fields, f)
	}
	r.fields = fields
	return fields, rest, nil
}

func (r *run) sendBornRow(ctx context.Context, record string) error {
	t := r.byLeaf[r.tx.born.table]
	if t == nil {
		return nil
	}
	if err := r.roomForRow(ctx); err != nil {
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
		r.keep(t)
	}
	r.moveToMessage()
	e := &event.Event{Op: event.Insert, After: r.shapeOf(t).image(fields)}
	if r.tx.born.inUTF8 {
		r.sendConvertedRow(t, e)
		return nil
	}
	return r.sendRow(ctx, t, e)
}

// Locate implements emit.Cursor.
func (r *run) Locate(e *event.Event) {
	if r.tx.commit == "" {
		r.tx.txid, r.tx.commit = strconv.FormatUint(uint64(r.tx.XID), 10), event.FormatTime(serverTime(r.tx.Time))
	}
	e.Position, e.TxID, e.CommitTime = r.position(), r.tx.txid, r.tx.commit
}
