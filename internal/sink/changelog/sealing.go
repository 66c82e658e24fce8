package changelog

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math"
	"strings"

	"github.com/varve-cdc/varve/internal/db/pgtext"
	"github.com/varve-cdc/varve/internal/db/sqldb"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/logformat"
	"github.com/varve-cdc/varve/internal/logformat/proof"
	"github.com/varve-cdc/varve/internal/sink/hashes"
	"github.com/varve-cdc/varve/internal/sink/target"
)

// openSeals finds out whether the log has hashes. Those must stay provable, even where new rows get none.
func (w *Writer) openSeals(ctx context.Context) error {
	if w.options.Seals {
		if err := hashes.Begin(ctx, w.session); err != nil {
			return err
		}
	}
	identity, err := hashes.Identity(ctx, w.session.State)
	w.hasHashes = identity != ""
	return err
}

func (w *Writer) rowsOf(h *history) hashes.Stream {
	return hashes.Rows(w.session.State, h.History, func(log *logformat.Log) bool { return !log.Gone && !w.missing[log] })
}

// readsBackAsWritten reports whether waiting rows can be hashed as they are. A digest is
// of what the target holds, so any that it may spell in its own way are read back for that.
func (w *Writer) readsBackAsWritten(h *history) bool {
	_, isPostgres := w.session.Database.Dialect.(sqldb.Postgres)
	_, isSQLite := w.session.Database.Dialect.(sqldb.SQLite)
	if !isPostgres && !isSQLite {
		return false
	}
	columns := h.Live().Columns
	for i := range h.pending {
		row := &h.pending[i]
		for j, place := range row.places {
			if !isKeptAsItIs(columns[place], &row.Values[j], isPostgres) {
				return false
			}
		}
	}
	return true
}

func isKeptAsItIs(c *logformat.Column, v *event.Value, isPostgres bool) bool {
	switch {
	case !v.Known() || c.Type.Kind.IsInteger() || c.Type.Kind == event.KindBoolean:
		return true
	case c.Type.Native == "text" || !isPostgres && c.Type.Kind == event.KindText:
		return strings.IndexByte(v.Text, 0) < 0
	case v.Unchecked:
		return false
	}
	// It is the server's own text for this very type.
	return !isPostgres || c.Source.Dialect == pgtext.Dialect && c.Source.Native == c.Type.Native
}

// forgetColumn comes before a column is dropped from the live log.
func (w *Writer) forgetColumn(ctx context.Context, h *history, c *logformat.Column) error {
	log := h.Live()
	if !w.hasHashes || h.last < log.First {
		return nil
	}
	if err := w.session.Lock(ctx); err != nil {
		return err
	}
	return w.rowsOf(h).Forget(ctx, logformat.Runs{{log.First, h.last}}, []string{log.CellID(log.PlaceOf(c))}, false)
}

// unhashAfter goes with the rows after a SEQUENCE.
func (w *Writer) unhashAfter(ctx context.Context, h *history, last int64) error {
	if !w.hasHashes {
		return nil
	}
	if err := w.session.Lock(ctx); err != nil {
		return err
	}
	return w.rowsOf(h).Delete(ctx, last+1, math.MaxInt64)
}

// guardRetype lets a column change its type only if each digest holds. Only the target
// knows what its cast does, so that is tried, and if it fails the window is written again without.
func (w *Writer) guardRetype(ctx context.Context, h *history, c *logformat.Column, retype func() (bool, error)) (bool, error) {
	if !w.hasHashes {
		return retype()
	}
	if err := w.flush(ctx, h); err != nil {
		return false, err
	}
	log := h.Live()
	identity := fmt.Sprint(log.Mark, " ", log.PlaceOf(c))
	before, err := w.digestOf(ctx, log, c)
	switch {
	case err != nil:
		return false, err
	case before == "":
		return retype()
	case w.sealedTypes[identity]:
		return false, target.KeptTypeError{Column: c, IsSealed: true}
	}
	done, err := retype()
	if err != nil || !done {
		return done, err
	}
	after, err := w.digestOf(ctx, log, c)
	if err == nil && after != before {
		w.sealedTypes[identity] = true
		err = target.ErrAgain
	}
	return err == nil, err
}

// digestOf sums up a column's values. It is empty if all are NULL.
func (w *Writer) digestOf(ctx context.Context, log *logformat.Log, c *logformat.Column) (digest string, err error) {
	conn := w.session.Conn
	sql := "SELECT " + conn.Select(c.Column) + " FROM " + conn.Name(log.Name) + " WHERE " + conn.Quote(c.Name) + " IS NOT NULL" +
		" ORDER BY " + conn.Quote(log.Role(logformat.Sequence).Name)
	hash := sha256.New()
	hasValues := false
	err = conn.Query(ctx, sql, []event.Type{c.Type}, func(row []event.Value) error {
		text := proof.TextOf(&c.Type, row[0])
		hasValues = true
		_, err := fmt.Fprint(hash, len(text), ":", text)
		return err
	})
	if !hasValues {
		return "", err
	}
	return string(hash.Sum(nil)), err
}
