package target

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/varve-cdc/varve/internal/fault"

	"github.com/varve-cdc/varve/internal/db/sqldb"
	"github.com/varve-cdc/varve/internal/db/sqlshape"
	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/logformat"
)

// FormatVersion covers the position and state tables and all that is in them.
// Format 2 may store a log's version as an edit of the one before it. Format 3 adds partial
// tables, which an earlier release would take for whole, and hashes, prunes and erasures. Each reads all of those before it.
const FormatVersion = 3

// The tables that every output keeps, in any letter case.
const (
	PositionTable = "change_log_position"
	StateTable    = "change_log_state"
)

// The kinds of record in the state table. An output may add its own.
const (
	KindNote    = "note"
	KindRequest = "request"
	KindTable   = "table"
)

// Types of the columns of our own tables.
var (
	TextType = event.Type{Kind: event.KindText}
	NameType = sqldb.Label(64)
	IntType  = event.Type{Kind: event.KindInt64}
	TimeType = event.Type{Kind: event.KindTimestampTZ, Scale: 6}
	// longName keeps the state table's key within every database's limit.
	longName = sqldb.Label(250)
)

// Layout describes one of our own tables. Its first Key columns are its key.
type Layout struct {
	Name    string
	Key     int
	Columns []sqlshape.Column
}

// In returns the table as the dialect has it.
func (l Layout) In(d sqldb.Dialect) sqldb.Table {
	t := sqldb.Table{Name: d.Fold(l.Name), Mark: Mark(d, l.Name), KeyIsMark: true}
	for i, c := range l.Columns {
		c.Name = d.Fold(c.Name)
		c.NotNull = i < l.Key
		if c.NotNull {
			c.Type = d.KeyStorage(c.Type)
		} else {
			c.Type = d.Storage(c.Type)
		}
		t.Columns = append(t.Columns, c)
	}
	t.Key.Columns = sqldb.Names(t.Columns[:l.Key])
	return t
}

var ownerColumns = []sqlshape.Column{{Name: "replication", Type: NameType}, {Name: "output", Type: sqldb.Label(8)}, {Name: "part", Type: longName}}

var (
	positionLayout = Layout{PositionTable, 3, append(slices.Clone(ownerColumns),
		sqlshape.Column{Name: "format_version", Type: IntType}, sqlshape.Column{Name: "token", Type: NameType},
		sqlshape.Column{Name: "position", Type: TextType}, sqlshape.Column{Name: "complete_through", Type: IntType},
		sqlshape.Column{Name: "checkpoint", Type: TextType}, sqlshape.Column{Name: "counters", Type: TextType})}
	stateLayout = Layout{StateTable, 5, append(slices.Clone(ownerColumns),
		sqlshape.Column{Name: "kind", Type: sqldb.Label(8)}, sqlshape.Column{Name: "name", Type: NameType},
		sqlshape.Column{Name: "value", Type: TextType})}
)

// Owner is whose rows of those tables are meant.
type Owner struct {
	delivery.Replication
	// Output is "log" or "copy".
	Output string
}

// State reads and writes one owner's rows.
type State struct {
	Conn sqldb.Conn
	Owner
}

func (s State) fold(names ...string) []string {
	folded := make([]string, len(names))
	for i, name := range names {
		folded[i] = s.Conn.Fold(name)
	}
	return folded
}

func (s State) table(name string) string { return s.Conn.Name(s.Conn.Fold(name)) }

// Column quotes the name of a column of ours.
func (s State) Column(name string) string { return s.Conn.Quote(s.Conn.Fold(name)) }

// Where picks the owner's rows of a table.
func (s State) Where(q *sqldb.Statement) string {
	return " WHERE " + q.Equal(" AND ", s.fold("replication", "output", "part"), sqldb.Text(s.Name), sqldb.Text(s.Output), sqldb.Text(s.Part))
}

// OwnerValues is a row of the owner's.
func (s State) OwnerValues(more ...event.Value) []event.Value {
	return append([]event.Value{event.Text(s.Name), event.Text(s.Output), event.Text(s.Part)}, more...)
}

// Position is an owner's row of the position table.
type Position struct {
	Owner
	delivery.Checkpoint
	// Counters is the output's own state that changes with every window.
	Counters string
	format   string
}

// Positions reads every owner's position.
func Positions(ctx context.Context, conn sqldb.Conn) ([]Position, error) {
	return State{Conn: conn}.positions(ctx, "")
}

// Position reads the owner's position. Its Serial is zero if there is none.
func (s State) Position(ctx context.Context) (Position, error) {
	q := sqldb.Statement{Dialect: s.Conn}
	where := s.Where(&q)
	found, err := s.positions(ctx, where, q.Args...)
	if len(found) == 0 {
		return Position{Owner: s.Owner}, err
	}
	return found[0], found[0].Check()
}

// Check refuses a position that a newer varve wrote.
func (p Position) Check() error {
	if format, _ := strconv.Atoi(p.format); format < 1 || format > FormatVersion {
		return fault.NewerFormat.Of(fmt.Errorf("the position of the replication %q has format version %s, and this varve reads up to %d. Upgrade varve",
			p.Name, p.format, FormatVersion))
	}
	return nil
}

// IsCurrent reports whether it has today's format, which earlier releases refuse.
func (p Position) IsCurrent() bool { return p.format == strconv.Itoa(FormatVersion) }

func (s State) positions(ctx context.Context, where string, args ...sqldb.Arg) ([]Position, error) {
	columns := sqldb.QuoteAll(s.Conn, s.fold("replication", "output", "part", "format_version", "checkpoint", "counters"))
	rows, err := sqldb.Texts(ctx, s.Conn, "SELECT "+columns+" FROM "+s.table(PositionTable)+where, 6, args...)
	positions := make([]Position, len(rows))
	for i, row := range rows {
		p := &positions[i]
		p.Name = row[0]
		p.Output = row[1]
		p.Part = row[2]
		p.format = row[3]
		p.Counters = row[5]
		if err := json.Unmarshal([]byte(row[4]), &p.Checkpoint); err != nil && p.Check() == nil {
			return nil, Damaged(err)
		}
	}
	return positions, err
}

// Damaged reports stored state that cannot be read.
func Damaged(err error) error {
	return fault.DamagedState.Of(fmt.Errorf("varve's state in %s or %s is damaged: %w. Restore the target from a backup", PositionTable, StateTable, err))
}

// Records reads the records of a kind whose names start with prefix.
func (s State) Records(ctx context.Context, kind, prefix string) (map[string]string, error) {
	q := sqldb.Statement{Dialect: s.Conn}
	columns := s.fold("name", "value")
	sql := "SELECT " + sqldb.QuoteAll(s.Conn, columns) + " FROM " + s.table(StateTable)
	sql += s.Where(&q) + " AND " + q.Equal("", s.fold("kind"), sqldb.Text(kind))
	if prefix != "" {
		sql += " AND " + s.Conn.Quote(columns[0]) + " LIKE " + q.Add(sqldb.Text(prefix+"%"))
	}
	rows, err := sqldb.Texts(ctx, s.Conn, sql, 2, q.Args...)
	records := make(map[string]string, len(rows))
	for _, row := range rows {
		name, value := row[0], row[1]
		if strings.HasPrefix(name, "#") {
			long, rest, _ := strings.Cut(value, "\n")
			if err := json.Unmarshal([]byte(long), &name); err != nil {
				return nil, Damaged(err)
			}
			value = rest
		}
		records[name] = value
	}
	return records, err
}

// Put sets records of a kind. An empty value deletes its record.
func (s State) Put(ctx context.Context, kind string, records map[string]string) error {
	if len(records) == 0 {
		return nil
	}
	var keys, rows [][]event.Value
	for _, name := range slices.Sorted(maps.Keys(records)) {
		value := records[name]
		// A name that a key column might not keep apart goes into the value.
		if len(name) > NameType.Length || name != strings.ToLower(name) || strings.HasPrefix(name, "#") {
			if value != "" {
				value = event.Marshal(name) + "\n" + value
			}
			name = "#" + logformat.Digest(name, 32)
		}
		keys = append(keys, s.OwnerValues(event.Text(kind), event.Text(name)))
		if value != "" {
			rows = append(rows, s.OwnerValues(event.Text(kind), event.Text(name), event.Text(value)))
		}
	}
	t := stateLayout.In(s.Conn)
	// Each window of a snapshot sets a few records of these kinds, for which one round trip is quicker than two.
	// Other kinds are set by commands too, whose role may lack the right to update.
	const few = 10
	isRoutine := (kind == KindNote || kind == KindRuns) && len(rows) == len(keys) && len(rows) <= few
	if upserter, canUpsert := s.Conn.(sqldb.Upserter); canUpsert && isRoutine {
		return upserter.Upsert(ctx, t, sqldb.RowsOf(rows))
	}
	if err := s.Conn.DeleteKeys(ctx, t.Name, t.Columns[:stateLayout.Key], sqldb.RowsOf(keys)); err != nil || len(rows) == 0 {
		return err
	}
	return s.Conn.Load(ctx, t.Name, t.Columns, sqldb.RowsOf(rows))
}

// Decode parses records into values of one type.
func Decode[T any](records map[string]string) ([]*T, error) {
	decoded, err := logformat.Decode[T](records)
	if err != nil {
		return nil, Damaged(err)
	}
	return decoded, nil
}
