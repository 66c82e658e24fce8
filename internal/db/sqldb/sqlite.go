package sqldb

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/varve-cdc/varve/internal/db/sqlshape"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/fault"
)

func init() { schemes["sqlite"] = resolveSQLite }

// SQLite is the dialect of SQLite.
type SQLite struct{ ansi }

// Canonical implements Dialect.
func (SQLite) Canonical(name string) string { return strings.ToLower(name) }

// Reserved implements Dialect.
func (SQLite) Reserved(column string) bool { return strings.EqualFold(column, "_rowid_") }

// Limits implements Dialect. SQLite has no limit on names.
func (SQLite) Limits() Limits { return Limits{Name: 1000, Columns: 2000} }

// KeyStorage implements Dialect.
func (d SQLite) KeyStorage(t event.Type) event.Type { return d.Storage(t) }

// Keeps implements Dialect.
func (d SQLite) Keeps(storage, t event.Type) bool {
	return storage.Kind == event.KindText || storage.Equal(d.Storage(t))
}

// Indexable implements Dialect.
func (SQLite) Indexable(event.Type) bool { return true }

// Storage implements Dialect. NaN and the infinities are text in a REAL column.
func (SQLite) Storage(t event.Type) event.Type {
	switch {
	case t.Kind == event.KindBoolean:
		return event.Type{Kind: event.KindBoolean, Native: "BOOLEAN"}
	case t.Kind.IsInteger():
		return event.Type{Kind: event.KindInt64, Native: "INTEGER"}
	case t.Kind.IsFloat():
		return event.Type{Kind: event.KindFloat64, Native: "REAL"}
	case t.Kind == event.KindBinary:
		return event.Type{Kind: event.KindBinary, Native: "BLOB"}
	}
	return event.Type{Kind: event.KindText, Native: "TEXT"}
}

func resolveSQLite(a Address) (Database, error) {
	path := strings.TrimPrefix(a.DSN[len("sqlite:"):], "//")
	if path == "" || path == ":memory:" {
		return Database{}, errors.New("the dsn needs the path of a file, like sqlite:history.db")
	}
	if _, err := os.Stat(path); err != nil && strings.Contains(path, "?") {
		return Database{}, errors.New("the dsn is the path of a file, and takes no options. Remove what follows the question mark")
	}
	path, err := filepath.Abs(path)
	return Database{
		Place: "sqlite:" + path, Dialect: SQLite{},
		Connect: func(ctx context.Context, write bool) (Conn, error) { return connectSQLite(ctx, path, write) },
	}, err
}

type sqliteConn struct {
	SQLite
	driverConn
}

func connectSQLite(ctx context.Context, path string, write bool) (Conn, error) {
	options := "mode=rwc&_txlock=immediate&_pragma=busy_timeout(5000)&_pragma=journal_mode(wal)&_pragma=synchronous(full)&_pragma=cache_size(-16000)"
	if !write {
		if _, err := os.Stat(path); errors.Is(err, os.ErrNotExist) {
			return nil, fmt.Errorf("%w: the file does not exist", ErrNoTable)
		}
		options = "mode=rw&_pragma=busy_timeout(5000)&_pragma=query_only(1)"
	}
	return openSQLite(ctx, SQLiteURL(path, options))
}

// SQLiteURL is how the driver is told of a file, whose path is absolute.
func SQLiteURL(path, options string) string {
	location := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: options}
	return location.String()
}

// InMemory returns a way to connect to a new SQLite database, which lasts while one connection is open.
func InMemory() func(ctx context.Context) (Conn, error) {
	location := SQLiteURL(rand.Text(), "vfs=memdb")
	return func(ctx context.Context) (Conn, error) { return openSQLite(ctx, location) }
}

func openSQLite(ctx context.Context, location string) (Conn, error) {
	db, err := sql.Open("sqlite", location)
	if err != nil {
		return nil, err
	}
	c := &sqliteConn{driverConn: driverConn{bind: bindValue, scan: scanValue, explain: explainSQLite, maxParams: 100}}
	return c, c.open(ctx, db, c)
}

func explainSQLite(err error) error {
	var refusal *sqlite.Error
	if !errors.As(err, &refusal) {
		return err
	}
	switch code, text := refusal.Code(), err.Error(); {
	case code&0xff == sqlite3.SQLITE_BUSY || code&0xff == sqlite3.SQLITE_LOCKED:
		return fault.Transient(fmt.Errorf("another program has locked the file: %w", err))
	case code&0xff == sqlite3.SQLITE_FULL || code == sqlite3.SQLITE_IOERR_WRITE:
		return fault.Unwritable.Of(fmt.Errorf("the target's disk is full, or failing: %w. Make room and start again; nothing is lost", err))
	case code&0xff == sqlite3.SQLITE_READONLY:
		return fault.Unwritable.Of(fmt.Errorf("the target is read-only: %w. Make the file and its folder writable", err))
	case code&0xff == sqlite3.SQLITE_CANTOPEN:
		return fault.Unwritable.Of(fmt.Errorf("%w. Its folder must exist, and not be read-only", err))
	case code&0xff == sqlite3.SQLITE_NOTADB:
		return fmt.Errorf("%w. Give the path of a SQLite file, or of one to create", err)
	case code == sqlite3.SQLITE_CONSTRAINT_PRIMARYKEY || code == sqlite3.SQLITE_CONSTRAINT_UNIQUE:
		return fmt.Errorf("%w: %w", ErrDuplicate, err)
	case code&0xff == sqlite3.SQLITE_CONSTRAINT || code&0xff == sqlite3.SQLITE_TOOBIG:
		return fault.Value.Of(err)
	case strings.Contains(text, "error in view") || strings.Contains(text, "error in trigger") || strings.Contains(text, "error in index"):
		return blocked(err)
	case strings.Contains(text, "too many columns"):
		return fmt.Errorf("%w: %w", ErrTooWide, err)
	case strings.Contains(text, "no such table"):
		return fmt.Errorf("%w: %w", ErrNoTable, err)
	}
	return err
}

func (c *sqliteConn) Name(table string) string { return c.Quote(table) }

// Beside gives the file's one schema.
func (c *sqliteConn) Beside(string) Conn { return c }

func (c *sqliteConn) Begin(ctx context.Context, _ bool) error { return c.begin(ctx, nil) }

// Lock has nothing to do: a transaction that writes has the file to itself.
func (c *sqliteConn) Lock(context.Context) error { return nil }

// CopyGrants has nothing to do: SQLite has no grants.
func (c *sqliteConn) CopyGrants(context.Context, string, string) error { return nil }

// OwnView is in the text of each view of ours in a SQLite file.
const OwnView = "/* " + OwnPrefix + " */"

func (c *sqliteConn) Tables(ctx context.Context, only string) (map[string]bool, error) {
	return c.listTables(ctx, `SELECT name, type = 'table' AND instr(sql, 'CONSTRAINT "`+OwnPrefix+`') > 0 OR type = 'view' AND instr(sql, '`+OwnView+`') > 0
		FROM sqlite_schema WHERE ?1 = '' OR name = ?1 COLLATE NOCASE`, Text(only))
}

func (c *sqliteConn) Load(ctx context.Context, table string, columns []sqlshape.Column, rows Rows) error {
	return c.insert(ctx, c.Name(table), columns, rows, 10)
}

func (c *sqliteConn) DeleteCopies(ctx context.Context, t Table, columns []sqlshape.Column, rows Rows, counts []int) (int64, error) {
	table, width := t.Name, len(columns)
	scratch := make([]sqlshape.Column, width+1)
	tests := []string{"1"}
	for i := range scratch {
		scratch[i] = (sqlshape.Column{Name: fmt.Sprint("c", i), Type: c.Storage(Int(0).Type)})
		if i < width {
			scratch[i].Type = columns[i].Type
			tests = append(tests, fmt.Sprintf("t.%s IS g.c%d", c.Quote(columns[i].Name), i))
		}
	}
	if err := c.run(
		ctx,
		strings.Replace(c.createSQL(Table{Name: "varve_gone", Columns: scratch, KeyIsMark: true}), "TABLE", "TEMP TABLE", 1),
	); err != nil {
		return 0, err
	}
	err := c.insert(ctx, "temp.varve_gone", scratch, Rows{rows.Count, func(i int, values []event.Value) {
		rows.Fill(i, values[:width])
		values[width] = event.Int(int64(counts[i]))
	}}, 10)
	if err != nil {
		return 0, err
	}
	deleted, err := c.Exec(ctx, fmt.Sprintf(`DELETE FROM main.%[1]s WHERE _rowid_ IN (SELECT id FROM (
		SELECT t._rowid_ AS id, g.c%[2]d AS wanted, row_number() OVER (PARTITION BY g._rowid_) AS copy
		FROM main.%[1]s t JOIN temp.varve_gone g ON %[3]s) WHERE copy <= wanted)`, c.Name(table), width, strings.Join(tests, " AND ")))
	if err != nil {
		return 0, err
	}
	return deleted, c.run(ctx, "DROP TABLE temp.varve_gone")
}

// DropTable checks the views itself, since SQLite would leave one broken.
func (c *sqliteConn) DropTable(ctx context.Context, table string) error {
	if err := c.standard.DropTable(ctx, table); err != nil {
		return err
	}
	views, err := Texts(
		ctx,
		c,
		"SELECT name FROM sqlite_schema WHERE type = 'view' AND instr(lower(sql), lower(?)) > 0",
		1,
		Text(strings.ReplaceAll(table, `"`, `""`)),
	)
	for _, view := range views {
		if _, err := c.Exec(ctx, "SELECT 1 FROM "+c.Quote(view[0])+" LIMIT 0"); errors.Is(err, ErrNoTable) {
			return blocked(fmt.Errorf("the view %s reads %s", view[0], table))
		}
	}
	return err
}

func (c *sqliteConn) CreateTable(ctx context.Context, t Table) error {
	if len(t.Columns) == 0 || strings.HasPrefix(strings.ToLower(t.Name), "sqlite_") {
		return fmt.Errorf("SQLite cannot have the table %s: it has no columns, or its name is reserved. Leave it out with exclude_tables", t.Name)
	}
	return c.run(ctx, c.createSQL(t))
}

func (c *sqliteConn) CreateIndex(ctx context.Context, table string, index sqlshape.Index) error {
	if index.Primary {
		return c.rebuild(ctx, table, func(t *Table) { t.Key = index }, nil)
	}
	return c.standard.CreateIndex(ctx, table, index)
}

func (c *sqliteConn) DropIndex(ctx context.Context, table string, index sqlshape.Index) error {
	if index.Primary {
		return c.rebuild(ctx, table, func(t *Table) { t.Key = sqlshape.Index{} }, nil)
	}
	return c.standard.DropIndex(ctx, table, index)
}

func (c *sqliteConn) Retype(ctx context.Context, t Table, change Retyping) (bool, error) {
	table := t.Name
	lossless, same, err := change.try(ctx, c, table)
	if !lossless || same && change.Storage.Equal(change.Column.Type) {
		return lossless, err
	}
	return true, c.rebuild(ctx, table, func(t *Table) {
		t.Columns[slices.Index(Names(t.Columns), change.Column.Name)].Type = change.Storage
	}, &change)
}

var sqliteMark = regexp.MustCompile(`CONSTRAINT "(` + OwnPrefix + `\w*)" (PRIMARY)?`)

// rebuild makes a change that ALTER TABLE cannot, by copying the table. Views
// stay as they are, and its indexes and triggers are made again.
func (c *sqliteConn) rebuild(ctx context.Context, table string, edit func(*Table), retyping *Retyping) error {
	const scratch = scratchTable
	objects, err := Texts(ctx, c, "SELECT sql FROM sqlite_schema WHERE tbl_name = ? COLLATE NOCASE AND sql IS NOT NULL AND type <> 'view' "+
		"ORDER BY type <> 'table'", 1, Text(table))
	if err != nil {
		return err
	}
	t, err := c.describe(ctx, table, objects[0][0])
	if err != nil {
		return err
	}
	edit(&t)
	t.Name = scratch
	var kept []string
	var sources []string
	for _, column := range t.Columns {
		kept, sources = append(kept, c.Quote(column.Name)), append(sources, "t."+c.Quote(column.Name))
	}
	from := c.Name(table) + " t"
	if retyping != nil {
		if err := c.convertInto(ctx, table, *retyping); err != nil {
			return err
		}
		sources[slices.Index(Names(t.Columns), retyping.Column.Name)] = "v.value"
		from += " JOIN temp.varve_converted v ON v.id = t._rowid_"
	}
	statements := []string{
		c.createSQL(t),
		"INSERT INTO " + scratch + " (" + strings.Join(kept, ", ") + ") SELECT " + strings.Join(sources, ", ") + " FROM " + from,
		"DROP TABLE IF EXISTS temp.varve_converted", "DROP TABLE " + c.Name(table),
		"PRAGMA legacy_alter_table = on", "ALTER TABLE " + scratch + " RENAME TO " + c.Name(table), "PRAGMA legacy_alter_table = off",
	}
	for _, object := range objects[1:] {
		statements = append(statements, object[0])
	}
	for i := 0; i < len(statements) && err == nil; i++ {
		err = c.run(ctx, statements[i])
	}
	return err
}

func (c *sqliteConn) describe(ctx context.Context, table, definition string) (Table, error) {
	mark := sqliteMark.FindStringSubmatch(definition)
	columns, err := Texts(ctx, c, `SELECT name, type, "notnull", dflt_value, hidden FROM pragma_table_xinfo(?) ORDER BY cid`, 5, Text(table))
	if err != nil || mark == nil {
		return Table{}, errors.Join(err, fmt.Errorf("cannot read the definition of %s", table))
	}
	t := Table{Mark: mark[1], KeyIsMark: mark[2] != "", Key: sqlshape.Index{Name: "varve_key"}}
	for _, column := range columns {
		if column[3] != "" || column[4] != "0" {
			return t, blocked(fmt.Errorf("the column %s of %s has a default or is generated", column[0], table))
		}
		t.Columns = append(t.Columns, sqlshape.Column{Name: column[0], Type: event.Type{Native: column[1]}, NotNull: column[2] == "1"})
	}
	key, err := Texts(ctx, c, "SELECT name FROM pragma_table_info(?) WHERE pk > 0 ORDER BY pk", 1, Text(table))
	for _, column := range key {
		t.Key.Columns = append(t.Key.Columns, column[0])
	}
	return t, err
}

// convertInto fills a scratch table with a column's new values, by row id.
func (c *sqliteConn) convertInto(ctx context.Context, table string, change Retyping) error {
	columns := []sqlshape.Column{{Name: "id", Type: c.Storage(Int(0).Type)}, {Name: "value", Type: change.Storage}}
	if err := c.run(ctx, "CREATE TEMP TABLE varve_converted (id INTEGER PRIMARY KEY, value "+change.Storage.Native+")"); err != nil {
		return err
	}
	var page [][]event.Value
	flush := func() error {
		err := c.insert(ctx, "temp.varve_converted", columns, RowsOf(page), 50)
		page = page[:0]
		return err
	}
	err := c.Query(
		ctx,
		"SELECT _rowid_, "+c.Quote(change.Column.Name)+" FROM "+c.Name(table),
		[]event.Type{columns[0].Type, change.Column.Type},
		func(row []event.Value) error {
			row[1], _ = change.convert(row[1])
			page = append(page, row)
			if len(page) < 500 {
				return nil
			}
			return flush()
		},
	)
	return errors.Join(err, flush())
}

func (c *sqliteConn) DeleteKeys(ctx context.Context, table string, key []sqlshape.Column, keys Rows) error {
	return c.inBatches(
		ctx,
		key,
		keys,
		100,
		"DELETE FROM "+c.Name(table)+" WHERE ",
		"("+strings.Join(quoteEach(c, Names(key)), " = ? AND ")+" = ?)",
		" OR ",
	)
}
