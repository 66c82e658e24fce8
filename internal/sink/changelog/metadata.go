package changelog

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/varve-cdc/varve/internal/fault"

	"github.com/varve-cdc/varve/internal/sink/hashes"

	"github.com/varve-cdc/varve/internal/db/sqldb"
	"github.com/varve-cdc/varve/internal/db/sqlshape"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/logformat"
	"github.com/varve-cdc/varve/internal/sink/target"
)

// The tables that replications share, and users may purge.
var (
	descriptionLayout = target.Layout{Name: logformat.DescriptionTable, Key: 1, Columns: []sqlshape.Column{
		{Name: logformat.DDLType, Type: event.Type{Kind: event.KindInt32}}, {Name: logformat.DDLDescription, Type: target.NameType}}}
	commitLayout = target.Layout{Name: logformat.CommitTable, Key: 2, Columns: []sqlshape.Column{
		{Name: logformat.RunID, Type: target.NameType},
		{Name: logformat.TransactionID, Type: target.IntType},
		{Name: logformat.CommitTimestamp, Type: target.TimeType},
	}}
)

func ddlLayout(runID string) target.Layout {
	return target.Layout{Name: "change_log_ddl_" + strings.ToLower(runID), Key: 1, Columns: []sqlshape.Column{
		{Name: logformat.DDLSequence, Type: target.IntType}, {Name: logformat.DDLType, Type: event.Type{Kind: event.KindInt32}},
		{Name: logformat.DDLInfo, Type: target.TextType}, {Name: logformat.DDLObject, Type: target.TextType},
		{Name: logformat.DDLTimestamp, Type: target.TimeType}, {Name: logformat.TransactionID, Type: target.IntType}}}
}

const kindRun = "run"

// run holds what a run counts across its tables, also across processes.
type run struct {
	Backups int64 `json:"backups"`
	Changes int64 `json:"changes"`
}

func (w *Writer) runState() target.State {
	state := w.session.State
	state.Part = ""
	return state
}

// readRun reads the run's counts, once in a transaction and under its lock.
func (w *Writer) readRun(ctx context.Context) (*run, error) {
	if w.run != nil {
		return w.run, nil
	}
	if err := w.session.Lock(ctx); err != nil {
		return nil, err
	}
	var err error
	w.run, err = storedRun(ctx, w.session.State, w.counters.RunID)
	return w.run, err
}

func storedRun(ctx context.Context, state target.State, runID string) (*run, error) {
	state.Part = ""
	records, err := state.Records(ctx, kindRun, "")
	counts := &run{}
	if text := records[strings.ToLower(runID)]; text != "" {
		if err := json.Unmarshal([]byte(text), counts); err != nil {
			return counts, target.Damaged(err)
		}
	}
	return counts, err
}

func (w *Writer) openMetadata(ctx context.Context) error {
	positions, err := target.Positions(ctx, w.session.Conn)
	if err != nil {
		return err
	}
	for _, p := range positions {
		var other logformat.Counters
		if p.Output == logformat.Output && p.Name != w.session.Name && json.Unmarshal([]byte(p.Counters), &other) == nil &&
			strings.EqualFold(other.RunID, w.counters.RunID) {
			return fault.NameInUse.Of(fmt.Errorf("the replication %q already uses the run_id %q in this schema. Choose another run_id", p.Name, other.RunID))
		}
	}
	if strings.EqualFold(w.counters.RunID, "type_to_description") {
		return fault.NameInUse.Of(fmt.Errorf("the run_id %q would give the DDL table the name of another. Choose another run_id", w.counters.RunID))
	}
	if err := w.session.Ensure(ctx, descriptionLayout, commitLayout, ddlLayout(w.counters.RunID)); err != nil {
		return err
	}
	w.commitTable = commitLayout.In(w.session.Conn)
	return w.describeTypes(ctx)
}

func (w *Writer) describeTypes(ctx context.Context) error {
	conn := w.session.Conn
	t := descriptionLayout.In(conn)
	present, err := sqldb.Texts(ctx, conn, "SELECT "+conn.Quote(t.Columns[0].Name)+" FROM "+conn.Name(t.Name), 1)
	rows := slices.DeleteFunc(logformat.DescriptionRows(), func(wanted []event.Value) bool {
		return slices.ContainsFunc(present, func(row []string) bool { return row[0] == wanted[0].Text })
	})
	if err != nil || len(rows) == 0 {
		return err
	}
	return conn.Load(ctx, t.Name, t.Columns, sqldb.RowsOf(rows))
}

func (w *Writer) recordDDL(ctx context.Context, e *event.Event) error {
	run, err := w.readRun(ctx)
	if err != nil {
		return err
	}
	run.Changes++
	record := logformat.DDLRecord(w.counters.RunID, run.Changes, e)
	// The run is in the table's name, and the description in a table of its own.
	var row []event.Value
	for _, column := range ddlLayout(w.counters.RunID).Columns {
		value, _ := record.Get(column.Name)
		row = append(row, value)
	}
	w.ddlRows = append(w.ddlRows, row)
	return nil
}

func (w *Writer) writeDDLRecords(ctx context.Context) error {
	conn := w.session.Conn
	if w.run != nil {
		if err := w.runState().Put(ctx, kindRun, map[string]string{strings.ToLower(w.counters.RunID): event.Marshal(w.run)}); err != nil {
			return err
		}
	}
	if len(w.ddlRows) > 0 {
		t := ddlLayout(w.counters.RunID).In(conn)
		if err := conn.Load(ctx, t.Name, t.Columns, sqldb.RowsOf(w.ddlRows)); err != nil {
			return err
		}
		if err := w.describeTypes(ctx); err != nil {
			return err
		}
	}
	if len(w.ddlRows) > 0 && w.options.Seals {
		return DDLStream(w.session.State, w.counters.RunID).Hash(ctx, w.run.Changes-int64(len(w.ddlRows))+1, w.run.Changes)
	}
	return nil
}

// DDLStream is a run's DDL table, as seals cover it.
func DDLStream(state target.State, runID string) hashes.Stream {
	return hashes.DDL(state, runID, ddlLayout(runID))
}

// DDLCount is how many rows have been written to that table.
func DDLCount(ctx context.Context, state target.State, runID string) (int64, error) {
	counts, err := storedRun(ctx, state, runID)
	return counts.Changes, err
}

// mapCommits returns the rows that give the window's transactions their commit times.
func (w *Writer) mapCommits(ctx context.Context) ([]sqldb.Insertion, error) {
	if len(w.commits) == 0 {
		return nil, nil
	}
	conn := w.session.Conn
	t := w.commitTable
	commits := w.commits // The rows may be asked for after the window has been cleared.
	rows := sqldb.Rows{Count: len(commits), Fill: func(i int, values []event.Value) {
		// Deleting by key asks for the first two only.
		copy(values, logformat.CommitRecord(w.counters.RunID, commits[i]).Values)
	}}
	// Parts that share a transaction each come across it.
	if w.session.Part != "" {
		if err := w.session.Lock(ctx); err != nil {
			return nil, err
		}
		if err := conn.DeleteKeys(ctx, t.Name, t.Columns[:2], rows); err != nil {
			return nil, err
		}
	}
	// A user's row trigger on this table may look for the transaction's rows.
	return []sqldb.Insertion{{Table: t.Name, Columns: t.Columns, Rows: rows, ComesLast: true}}, nil
}

func (w *Writer) unmapAfter(ctx context.Context, id int64) error {
	conn := w.session.Conn
	t := commitLayout.In(conn)
	q := sqldb.Statement{Dialect: conn}
	sql := "DELETE FROM " + conn.Name(t.Name) + " WHERE " + q.Equal("", []string{t.Columns[0].Name}, sqldb.Text(w.counters.RunID)) +
		" AND " + conn.Quote(t.Columns[1].Name) + " > " + q.Add(sqldb.Int(id))
	_, err := conn.Exec(ctx, sql, q.Args...)
	return err
}

// Finish implements target.Writer.
func (w *Writer) Finish(ctx context.Context) error {
	if !w.options.Cleanup {
		return nil
	}
	return dropOwn(ctx, w.session.Conn, ddlLayout(w.counters.RunID))
}

func dropOwn(ctx context.Context, conn sqldb.Conn, layouts ...target.Layout) error {
	tables, err := conn.Tables(ctx, "")
	for i := 0; i < len(layouts) && err == nil; i++ {
		if name := conn.Fold(layouts[i].Name); tables[conn.Canonical(name)] {
			err = conn.DropTable(ctx, name)
		}
	}
	return err
}
