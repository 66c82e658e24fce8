package changelog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/varve-cdc/varve/internal/db/sqldb"
	"github.com/varve-cdc/varve/internal/db/sqlshape"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/event/evolve"
	"github.com/varve-cdc/varve/internal/logformat"
	"github.com/varve-cdc/varve/internal/sink/target"
)

// start begins a history for the event's table, or takes up the one that ended
// when a table of that name was dropped.
func (w *Writer) start(e *event.Event, definition *event.Table) *history {
	h := w.byName[e.TableName]
	if h == nil {
		h = &history{History: &logformat.History{ID: len(w.all) + 1, TableName: e.TableName, Layout: layoutOf(e)}}
		w.all[h.ID], w.byName[e.TableName] = h, h
		w.started[h.ID] = true
	}
	h.Dropped = false
	h.Diverged = ""
	h.Partial = e.IsPartial()
	h.Key = e.Key
	h.redefine(definition)
	return h
}

func (h *history) redefine(definition *event.Table) {
	h.Definition = definition
	if definition != nil {
		h.Key = definition.Key
	}
}

func (w *Writer) edit(ctx context.Context, h *history) target.Editor {
	log := h.Logs[len(h.Logs)-1]
	editor := target.Editor{Session: w.session, Table: &log.Table, Reserved: w.reserved, BeforeChange: func() error {
		w.changed[h.ID] = h
		if err := w.detachViews(ctx, h); err != nil {
			return err
		}
		err := w.flush(ctx, h)
		w.failed = log
		return err
	}}
	editor.GuardRetype = func(c *logformat.Column, retype func() (bool, error)) (bool, error) {
		return w.guardRetype(ctx, h, c, retype)
	}
	for _, prefix := range h.Layout.Prefixes() {
		for _, name := range h.Key {
			editor.Keys = append(editor.Keys, prefix+name)
		}
	}
	return editor
}

func (w *Writer) addRoles(ctx context.Context, h *history, roles ...string) error {
	for _, role := range roles {
		if h.Live().Role(role) == nil {
			if err := w.edit(ctx, h).AddRole(ctx, role); err != nil {
				return err
			}
		}
	}
	return nil
}

// createLog makes a new log in the shape of the history's definition or, if it
// has none, of the event's row.
func (w *Writer) createLog(ctx context.Context, h *history, e *event.Event) error {
	name, err := w.session.TableName(ctx, h.Definition.PlainName(h.TableName), "", h.TableName.String())
	if err != nil {
		return err
	}
	identity := fmt.Sprintf("%v %d %d", w.session.Owner, h.ID, len(h.Logs))
	h.Logs = append(h.Logs, &logformat.Log{Table: logformat.Table{Name: name, Mark: target.Mark(w.session.Conn, identity)}, First: h.last + 1})
	editor := w.edit(ctx, h)
	if err := editor.CheckWidth(len(e.Image().Names)); err != nil {
		return err
	}
	if h.Definition != nil {
		for _, field := range h.Layout.Fields(h.Definition.Columns...) {
			editor.Plan(field, true)
		}
	} else if e.Op.IsRow() {
		row := e.AppendLogRows(nil)[0]
		for i, name := range row.Names {
			editor.Plan(logformat.FieldOf(nil, h.Layout, name, row.Values[i]))
		}
	}
	for _, role := range w.options.Roles {
		editor.Columns = append(editor.Columns, editor.RoleColumn(role))
	}
	if err := editor.Create(ctx, []string{editor.Role(logformat.Sequence).Name}, true); err != nil {
		return err
	}
	if n := len(h.Logs); n > 1 && !h.Logs[n-2].Gone && !w.missing[h.Logs[n-2]] {
		if err := w.copyRights(ctx, h.Logs[n-2].Name, name); err != nil {
			return err
		}
	}
	return w.index(ctx, h)
}

// copyRights lets those who could read a log read its successor, and see no more in it.
func (w *Writer) copyRights(ctx context.Context, from, to string) error {
	unfit, err := w.session.Conn.CopyRowSecurity(ctx, from, to)
	if err != nil {
		return err
	}
	if unfit != "" {
		w.session.Log.Warnf("Row-level security hides every row of %s until you create its policies: those of %s were not copied, since this one does not fit: %s",
			w.session.Database.Qualify(to), from, unfit)
	}
	return w.session.Conn.CopyGrants(ctx, from, to)
}

// index gives the source's key a plain index. Earlier ones stay, for older rows.
func (w *Writer) index(ctx context.Context, h *history) error {
	for _, prefix := range h.Layout.Prefixes() {
		index := sqlshape.Index{Columns: h.Live().ColumnsOf(prefix, h.Key)}
		if index.Columns == nil || h.Live().HasIndex(index) {
			continue
		}
		err := w.edit(ctx, h).AddIndex(ctx, index)
		if err == nil && w.views.WidensKeys() {
			err = w.edit(ctx, h).AddWidenedIndex(ctx, index.Columns)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *Writer) backupSuffix(ctx context.Context, tag string) (string, error) {
	if tag == "" || len(tag) > 20 || strings.Trim(tag, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") != "" {
		return "", fmt.Errorf("a plan has the tag %.40q; a tag is 1 to 20 capital letters", tag)
	}
	run, err := w.readRun(ctx)
	if err != nil {
		return "", err
	}
	run.Backups++
	return fmt.Sprintf("_%s_%d", tag, run.Backups), nil
}

func (w *Writer) backUpLog(ctx context.Context, h *history, tag string) error {
	log := h.Live()
	suffix, err := w.backupSuffix(ctx, tag)
	if err != nil {
		return err
	}
	name, err := w.session.TableName(ctx, log.Name, suffix, h.TableName.String())
	if err != nil {
		return err
	}
	if err := w.edit(ctx, h).Rename(ctx, name); err != nil {
		return err
	}
	log.Backup = true
	log.Views, err = w.session.Conn.Views(ctx, name)
	for _, view := range log.Views {
		w.session.Log.Warn(log.Strands(view))
	}
	return err
}

func (w *Writer) dropLog(ctx context.Context, h *history) error {
	log := h.Live()
	err := w.edit(ctx, h).Drop(ctx)
	log.Gone = true
	return err
}

// define handles a table event. A definition may differ from the last without
// a schema change: a column was excluded, or the source reports no changes.
func (w *Writer) define(ctx context.Context, e *event.Event) error {
	h := w.byName[e.TableName]
	if h != nil && h.Live() != nil {
		unused := h.last == 0 && len(h.Logs) == 1 && !w.missing[h.Live()]
		switch {
		case h.Layout == layoutOf(e) && h.Definition.Equal(e.Definition):
			return nil
		case unused && (e.Snapshot || h.Layout != layoutOf(e)):
			if err := w.dropLog(ctx, h); err != nil {
				return err
			}
			h.Logs, h.Layout = nil, layoutOf(e)
		case h.Layout != layoutOf(e):
			return w.wrongLayout(h, layoutOf(e))
		case w.missing[h.Live()]:
			return nil // Its next row stops the run, unless a resync comes first.
		default:
			h.redefine(e.Definition)
			err := w.conform(ctx, h, e)
			w.addVersion(h, e, false)
			return err
		}
	}
	h = w.start(e, e.Definition)
	err := w.createLog(ctx, h, e)
	w.addVersion(h, e, e.Snapshot)
	return err
}

// conform gives the log a column of the right type for each of the definition's.
func (w *Writer) conform(ctx context.Context, h *history, e *event.Event) error {
	if h.Definition == nil {
		return w.index(ctx, h)
	}
	log := h.Live()
	lacking := slices.DeleteFunc(h.Layout.Fields(h.Definition.Columns...), func(field event.Column) bool {
		c := log.Field(field.Name)
		return c != nil && c.Source.Equal(field.Type)
	})
	if w.outgrows(log, len(lacking)) {
		return w.continueInNewLog(ctx, h, e)
	}
	if len(lacking) > 0 {
		for _, column := range h.Definition.Columns {
			if err := w.addColumn(ctx, h, column); err != nil {
				return err
			}
		}
	}
	return w.index(ctx, h)
}

// addColumn adds a source column's fields. One that is there already, as when a
// mapping added it first, is kept if it can take the type.
func (w *Writer) addColumn(ctx context.Context, h *history, column event.Column) error {
	editor := w.edit(ctx, h)
	fields := h.Layout.Fields(column)
	if c := editor.Field(fields[0].Name); c != nil && !c.Source.Equal(column.Type) {
		var err error
		if c.Source.Kind == "" || editor.Conn.Storage(column.Type).Equal(c.Type) {
			err = w.castColumn(ctx, h, column)
		} else {
			err = w.backUpColumn(ctx, h, column.Name, evolve.ColumnAltered)
		}
		if err != nil {
			return err
		}
	}
	for _, field := range fields {
		if editor.Field(field.Name) == nil {
			if _, err := editor.Add(ctx, field, true); err != nil {
				return err
			}
		}
	}
	return nil
}

// eachField calls act for the log's columns of one source column.
func (w *Writer) eachField(
	ctx context.Context,
	h *history,
	column string,
	act func(editor target.Editor, prefix string, c *logformat.Column) error,
) error {
	editor := w.edit(ctx, h)
	for _, prefix := range h.Layout.Prefixes() {
		if c := editor.Field(prefix + column); c != nil {
			if err := act(editor, prefix, c); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *Writer) backUpColumn(ctx context.Context, h *history, column, tag string) error {
	var suffix string
	return w.eachField(ctx, h, column, func(editor target.Editor, _ string, c *logformat.Column) (err error) {
		if suffix == "" {
			suffix, err = w.backupSuffix(ctx, tag)
			if err != nil {
				return err
			}
		}
		if err := editor.RenameColumn(ctx, c, editor.ColumnName(c.Name, suffix, c), ""); err != nil {
			return err
		}
		if _, err := editor.SetNotNull(ctx, c, false); err != nil {
			return err
		}
		return w.retireColumn(ctx, h.Live(), c)
	})
}

// retireColumn tells the user what of theirs still reads a column that has become a backup.
func (w *Writer) retireColumn(ctx context.Context, log *logformat.Log, c *logformat.Column) error {
	table := w.session.Database.Qualify(log.Name)
	views, policies, err := w.session.Conn.RetireColumn(ctx, log.Name, c.Name)
	for _, view := range views {
		w.session.Log.Warnf("The view %s reads the backup column %s of %s, which is NULL in new rows. Create it again", view, c.Name, table)
	}
	for _, policy := range policies {
		w.session.Log.Warnf("The policy %s reads the backup column %s, which is NULL in new rows, so row-level security now hides every row of %s. "+
			"Correct the policy, and then drop %s", policy, c.Name, table, sqldb.HidingPolicy)
	}
	return err
}

// castColumn leaves the column backed up, and not yet replaced, if the cast would lose anything.
func (w *Writer) castColumn(ctx context.Context, h *history, column event.Column) error {
	lossless := true
	err := w.eachField(ctx, h, column.Name, func(editor target.Editor, _ string, c *logformat.Column) (err error) {
		if lossless {
			lossless, err = editor.Retype(ctx, c, column.Type)
			if lossless {
				c.Source = column.Type
			}
		}
		return err
	})
	var kept target.KeptTypeError
	if errors.As(err, &kept) {
		return w.backUpKept(ctx, h, column.Name, kept)
	}
	if err != nil || lossless {
		return err
	}
	w.session.Log.Warnf("The history of %s.%s cannot be cast to %s without loss, so the column is backed up", h.TableName, column.Name, column.Type)
	return w.backUpColumn(ctx, h, column.Name, evolve.ColumnAltered)
}
