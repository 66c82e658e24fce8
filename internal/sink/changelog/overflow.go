package changelog

import (
	"context"
	"errors"
	"slices"

	"github.com/varve-cdc/varve/internal/db/sqldb"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/event/evolve"
	"github.com/varve-cdc/varve/internal/logformat"
)

// Adapt implements target.Writer. A new log has no backup columns, so a row
// that was too big for the old one may fit.
func (w *Writer) Adapt(err error) bool {
	log := w.failed
	if !errors.Is(err, sqldb.ErrTooWide) || log == nil || w.crowded[log.Mark] || !hasBackups(log) {
		return false
	}
	w.crowded[log.Mark] = true
	return true
}

func hasBackups(log *logformat.Log) bool {
	return slices.ContainsFunc(log.Columns, func(c *logformat.Column) bool { return c.Field == "" && c.Role == "" })
}

// outgrows reports whether more columns would only fit into a new log. One
// place is kept for the column of unavailable values.
func (w *Writer) outgrows(log *logformat.Log, more int) bool {
	return more > 0 && len(log.Columns)+more >= w.session.Conn.Limits().Columns && hasBackups(log)
}

func (w *Writer) continueInNewLog(ctx context.Context, h *history, e *event.Event) error {
	log := h.Live()
	if err := w.backUpLog(ctx, h, evolve.Full); err != nil {
		return err
	}
	w.session.Log.Warnf("The log of %s has reached the target's limit on columns or row size. It continues in a new table, after %s",
		h.TableName, w.session.Database.Qualify(log.Name))
	err := w.createLog(ctx, h, e)
	if e.Op != event.DDL {
		w.addVersion(h, e, false)
	}
	return err
}
