// Package history answers questions from a stored change log: what happened to
// a row, what a table held, and what changed, net. It reads across backup tables
// and renamed columns, and stops at the last transaction that is wholly stored.
package history

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/varve-cdc/varve/internal/db/sqldb"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/history/suggest"
	"github.com/varve-cdc/varve/internal/sink/changelog"
	"github.com/varve-cdc/varve/internal/sink/target"
)

// Table is one table's history, as of its connection's moment.
type Table struct {
	*changelog.History
	Position target.Position
	// Rows is the last SEQUENCE that is stored, unfinished snapshots aside.
	Rows int64
	// Warn is told what a reader of an answer must know.
	Warn func(string)

	state    target.State
	versions []*changelog.Version
	// missing lists the logs that someone has dropped.
	missing []*changelog.Log
}

func (t *Table) present(log *changelog.Log) bool { return !slices.Contains(t.missing, log) }

// Tables lists a replication's histories by name.
func Tables(ctx context.Context, conn sqldb.Conn, replication string) ([]*Table, error) {
	positions, err := target.Positions(ctx, conn)
	if errors.Is(err, sqldb.ErrNoTable) {
		return nil, errors.New("the target holds no log yet. Run the pipeline first")
	}
	var tables []*Table
	for _, p := range positions {
		if p.Name != replication || p.Output != changelog.Output {
			continue
		}
		if err := p.Check(); err != nil {
			return nil, err
		}
		var counters changelog.Counters
		if err := json.Unmarshal([]byte(p.Counters), &counters); err != nil {
			return nil, target.Damaged(err)
		}
		state := target.State{Conn: conn, Owner: p.Owner}
		histories, err := changelog.Histories(ctx, state)
		if err != nil {
			return nil, err
		}
		for _, h := range slices.DeleteFunc(histories, func(h *changelog.History) bool { return h.Superseded }) {
			t := &Table{History: h, Position: p, Rows: counters.Sequences[h.ID], state: state, Warn: func(string) {}}
			if counters.Unfinished != nil {
				if before, ok := counters.Unfinished.Sequences[h.ID]; ok {
					t.Rows = before
				}
			}
			tables = append(tables, t)
		}
	}
	slices.SortFunc(tables, func(a, b *Table) int { return strings.Compare(a.TableName.String(), b.TableName.String()) })
	return tables, err
}

// Open finds the table that a person means, by today's name or an earlier one.
func Open(ctx context.Context, conn sqldb.Conn, replication, typed string) (*Table, error) {
	tables, err := Tables(ctx, conn, replication)
	if err != nil {
		return nil, err
	}
	names := make([]event.TableName, len(tables))
	for i, t := range tables {
		names[i] = t.TableName
	}
	at, unknown := suggest.Table(typed, names)
	if unknown == nil {
		return tables[at], tables[at].Load(ctx)
	}
	for _, t := range tables {
		if err := t.Load(ctx); err != nil {
			return nil, err
		}
		if slices.ContainsFunc(t.versions, func(v *changelog.Version) bool {
			return v.TableName != t.TableName && (v.Table == typed || v.TableName.String() == typed)
		}) {
			return t, nil
		}
	}
	return nil, unknown
}

// Load reads the table's versions, which every question needs.
func (t *Table) Load(ctx context.Context) (err error) {
	if t.versions, err = t.ReadVersions(ctx, t.state); err == nil && len(t.versions) == 0 {
		return target.Damaged(fmt.Errorf("%s has no versions", t.TableName))
	}
	// Not every target shows one moment, and a later version's rows are not counted.
	t.versions = t.versions[:min(len(t.versions), t.Versions)]
	for _, log := range t.Logs {
		var found map[string]bool
		if err == nil {
			found, err = t.state.Conn.Tables(ctx, log.Name)
		}
		if !found[t.state.Conn.Canonical(log.Name)] {
			t.missing = append(t.missing, log)
		}
	}
	return err
}

// Changes lists the table's schema changes, oldest first.
func (t *Table) Changes() []*changelog.Version {
	return slices.DeleteFunc(slices.Clone(t.versions), func(v *changelog.Version) bool { return v.Change == nil })
}

// last is the last SEQUENCE of version i. It is below First if it has no rows.
func (t *Table) last(i int) int64 {
	if i+1 < len(t.versions) {
		return t.versions[i+1].First - 1
	}
	return t.Rows
}

func (t *Table) logOf(v *changelog.Version) *changelog.Log { return t.Logs[min(v.Log, len(t.Logs)-1)] }

// stored returns the log's column for a field under a version, or nil.
func (t *Table) stored(v *changelog.Version, field string) *target.Column {
	if at, ok := v.Fields[field]; ok && at < len(t.logOf(v).Columns) {
		return t.logOf(v).Columns[at]
	}
	return nil
}

// columns lists a version's columns: the source's, then those that rows added.
func (t *Table) columns(v *changelog.Version) []event.Column {
	var columns []event.Column
	if v.Definition != nil {
		columns = slices.Clone(v.Definition.Columns)
	}
	prefixes := t.Layout.Prefixes()
	fields := slices.SortedFunc(maps.Keys(v.Fields), func(a, b string) int { return cmp.Compare(v.Fields[a], v.Fields[b]) })
	for _, field := range fields {
		name, ok := strings.CutPrefix(field, prefixes[len(prefixes)-1])
		if c := t.stored(v, field); ok && c != nil && (v.Definition == nil || c.Source.Kind == "") &&
			!slices.ContainsFunc(columns, func(c event.Column) bool { return c.Name == name }) {
			columns = append(columns, event.Column{Name: name, Type: c.Meaning})
		}
	}
	return columns
}

func namesOf(columns []event.Column) []string { return (&event.Table{Columns: columns}).Names() }

// origin is where a column of a later version is under an earlier one.
type origin struct {
	// name is empty if the column was added in between, with fill in its rows.
	name string
	fill event.Value
	// types lists the types that it has been given since, oldest first.
	types []event.Type
}

// origins traces the columns of version to back to each version up to it.
func (t *Table) origins(to int) [][]origin {
	traced := make([][]origin, to+1)
	for _, c := range t.columns(t.versions[to]) {
		traced[to] = append(traced[to], origin{name: c.Name})
	}
	for i := to; i > 0; i-- {
		traced[i-1] = slices.Clone(traced[i])
		change := t.versions[i].Change
		for j := range traced[i] {
			o := &traced[i-1][j]
			now, _ := t.versions[i].Definition.Column(o.name)
			switch {
			case change == nil || o.name == "":
			case change.Type == event.RenameColumn && o.name == change.NewColumn:
				o.name = change.Column
			case change.Type == event.AddColumn && o.name == change.Column:
				if o.name = ""; change.Fill != nil {
					o.fill = *change.Fill
				}
			case change.Type == event.AlterColumn && o.name == change.Column:
				if was, _ := t.versions[i-1].Definition.Column(o.name); !was.Type.Equal(now.Type) {
					o.types = append([]event.Type{now.Type}, o.types...)
				}
			}
		}
	}
	return traced
}

func (t *Table) lacks(role string) error {
	return fmt.Errorf("this needs the column %s, which the log of %s lacks, at least in part. Have it in the output's columns", role, t.TableName)
}

func (t *Table) purged(from, to int64) error {
	return fmt.Errorf("this needs the rows with SEQUENCE %d to %d of %s, which are gone: they were purged, or log_and_apply_ddl dropped them with their table", from, to, t.TableName)
}

// CheckSequence refuses a history that has lost rows from anywhere but its start,
// where users purge.
func (t *Table) CheckSequence(ctx context.Context) error {
	conn, next := t.state.Conn, int64(0)
	for _, log := range t.Logs {
		if log.Gone || !t.present(log) {
			next = 0
			continue
		}
		key := conn.Quote(log.Role(changelog.Sequence).Name)
		err := conn.Query(ctx, "SELECT count(*), min("+key+"), max("+key+") FROM "+conn.Name(log.Name), slices.Repeat([]event.Type{{Kind: event.KindInt64}}, 3), func(row []event.Value) error {
			count, first, last := row[0].Int(), row[1].Int(), row[2].Int()
			if count > 0 && (last-first+1 != count || next != 0 && first != next) {
				return fmt.Errorf("SEQUENCE has a gap in or before %s, which holds %d rows numbered from %d to %d", log.Name, count, first, last)
			}
			next = max(next, last+min(count, 1))
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
