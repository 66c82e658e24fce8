// Package sqldb is what the SQL outputs and the reading commands need of a
// database, behind one interface. The polling inputs query through it too.
package sqldb

import (
	"context"
	"errors"
	"strings"

	"github.com/varve-cdc/varve/internal/db/pgtext"
	"github.com/varve-cdc/varve/internal/db/sqlshape"
	"github.com/varve-cdc/varve/internal/event"
)

// OwnPrefix starts the name of a constraint on every table that varve makes.
// It is how a target tells our tables from its users', and how a source that
// is also a target keeps them out of its own stream.
const OwnPrefix = "varve_own"

// Table describes a table of ours.
type Table struct {
	Name    string
	Columns []sqlshape.Column
	// Mark names the constraint that shows the table to be ours: its primary
	// key if KeyIsMark, and otherwise a check that always holds.
	Mark      string
	Key       sqlshape.Index
	KeyIsMark bool
	// Indexes are those that were added to it, which a new table has none of.
	Indexes []sqlshape.Index
}

const labelDialect = "ascii"

// Label is the type of our own names, whose characters take one byte each.
func Label(length int) event.Type {
	return event.Type{Kind: event.KindText, Length: length, Dialect: labelDialect}
}

// Arg is a statement's argument.
type Arg struct {
	Type  event.Type
	Value event.Value
	// packed, if set, stands for both. It is for PostgreSQL alone.
	packed *pgtext.PackedArray
}

// Text is a text argument.
func Text(s string) Arg { return Arg{Type: event.Type{Kind: event.KindText}, Value: event.Text(s)} }

// Int is an integer argument.
func Int(n int64) Arg { return Arg{Type: event.Type{Kind: event.KindInt64}, Value: event.Int(n)} }

// argsOf gives each column's value its type. Any values beyond the columns are left out.
func argsOf(columns []sqlshape.Column, values []event.Value) []Arg {
	args := make([]Arg, len(columns))
	for i, column := range columns {
		args[i] = Arg{Type: column.Type, Value: values[i]}
	}
	return args
}

// Rows gives row i of Count by filling values, which come cleared. A row may be asked for more than once.
type Rows struct {
	Count int
	Fill  func(i int, values []event.Value)
}

// Insertion is rows for the columns of a table.
type Insertion struct {
	Table   string
	Columns []sqlshape.Column
	Rows    Rows
	// IsWatched means that a foreign key or a trigger would notice if a statement ended early.
	IsWatched bool
	// ComesLast means that its rows follow all rows of the insertions before it. Otherwise only each table's own keep their order.
	ComesLast bool
}

// Update sets columns in the rows of a table that have a key.
type Update struct {
	Table string
	// Columns ends with the Key columns that pick the rows. Those before are set.
	Columns []sqlshape.Column
	Key     int
	Values  []event.Value
}

// RowsOf gives rows that are already in memory.
func RowsOf(rows [][]event.Value) Rows {
	return Rows{len(rows), func(i int, values []event.Value) { copy(values, rows[i]) }}
}

// Dialect is what is known of a database without connecting to it.
type Dialect interface {
	// Fold gives one of our own names the database's unquoted case.
	Fold(name string) string
	// Canonical is equal for two names that the database takes to be the same.
	Canonical(name string) string
	// Reserved reports whether no column can have the name.
	Reserved(column string) bool
	Limits() Limits
	// Storage returns the type that keeps every value of t, with its SQL in Native.
	Storage(t event.Type) event.Type
	// KeyStorage is Storage for a column that must be indexed.
	KeyStorage(t event.Type) event.Type
	// Keeps reports whether storage is known to hold every value of t. If not,
	// each value is checked.
	Keeps(storage, t event.Type) bool
	Indexable(storage event.Type) bool
	Quote(name string) string
	// Literal spells a value of a type, for a statement that cannot have arguments.
	Literal(t event.Type, v event.Value) string
	// Select is the expression that reads a column without loss.
	Select(c sqlshape.Column) string
	// Param is the placeholder for argument i, from 1.
	Param(i int) string
	// marker is what stands for an argument, and whether the placeholder is in it.
	marker(param string, a Arg) (text string, takes bool)
	// Limit makes a query that has an ORDER BY return its first n rows.
	Limit(query string, n int) string
}

// Limits are the most bytes in a name and the most columns in a table.
type Limits struct {
	Name, Columns int
	// PlainTables means that a table's name has only a to z, digits and underscores, and starts with none of the last.
	PlainTables bool
	// KeepsTypes means that stored values are not rewritten, so that few changes of a column's type can be made.
	KeepsTypes bool
	// OneNull means that a unique index takes two NULLs for equal.
	OneNull bool
	// SlowUpdates means that Conn.UpdateKeys takes a round trip for each row.
	SlowUpdates bool
}

// Conn is a connection to one schema of a database, for one goroutine. Its
// errors are marked where they are transient, and show no values.
type Conn interface {
	Dialect
	// Name qualifies and quotes a table's name.
	Name(table string) string
	// Beside gives the same transaction for another schema, after Lock. It is not to be committed or closed.
	Beside(schema string) Conn

	// Begin starts a transaction. One that only reads sees a single moment, if
	// the database can give that without holding up the writer.
	Begin(ctx context.Context, write bool) error
	Commit(ctx context.Context) error
	// CommitIfOne runs a statement, and commits if that has changed exactly one row. Otherwise the connection must be closed.
	CommitIfOne(ctx context.Context, sql string, args ...Arg) (isCommitted bool, err error)
	// Close rolls back what is not committed.
	Close()
	Exec(ctx context.Context, sql string, args ...Arg) (int64, error)
	// Query calls each with every row, as values of the types, until it fails.
	Query(ctx context.Context, sql string, types []event.Type, each func([]event.Value) error, args ...Arg) error

	// Lock keeps other writers from changing the schema until the commit, and
	// creates the schema if it is missing.
	Lock(ctx context.Context) error
	// Tables reports, by canonical name, whether each table of the schema is ours.
	// If only is not empty, no other is listed.
	Tables(ctx context.Context, only string) (map[string]bool, error)

	Load(ctx context.Context, table string, columns []sqlshape.Column, rows Rows) error
	// KeepShape comes before a table's columns are read by names that the transaction has read elsewhere.
	// On PostgreSQL it fails with ErrReshaped if they have changed since, and keeps them from changing.
	KeepShape(ctx context.Context, table string) error
	// LoadAll loads several tables, without waiting between them where the database
	// allows that. With an error it returns the index of the one that failed, or len(all) if it cannot tell.
	LoadAll(ctx context.Context, all []Insertion) (failed int, err error)
	// DeleteAbove deletes the rows in which a column of integers is greater than last.
	DeleteAbove(ctx context.Context, table, column string, last int64) error
	HasNull(ctx context.Context, table, column string) (bool, error)
	// DeleteKeys deletes the rows that have one of the keys.
	DeleteKeys(ctx context.Context, table string, key []sqlshape.Column, keys Rows) error
	// UpdateKeys gives the rows that have a key new values. Each of rows is its key's values, then the columns'.
	// It returns the numbers of those whose key no row has.
	UpdateKeys(ctx context.Context, table string, key, columns []sqlshape.Column, rows Rows) (missing []int, err error)
	// DeleteCopies deletes counts[i] rows equal to row i, and returns the total.
	DeleteCopies(ctx context.Context, t Table, columns []sqlshape.Column, rows Rows, counts []int) (int64, error)
	// Accepts settles whether the type holds a value that event.Type is unsure of.
	Accepts(ctx context.Context, t event.Type, v event.Value) (bool, error)

	Dependents

	CreateTable(ctx context.Context, t Table) error
	RenameTable(ctx context.Context, from, to string) error
	DropTable(ctx context.Context, table string) error
	CopyGrants(ctx context.Context, from, to string) error
	AddColumn(ctx context.Context, table string, c sqlshape.Column) error
	RenameColumn(ctx context.Context, table, from, to string) error
	// DropColumn and SetNotNull take the table as they are to leave it.
	DropColumn(ctx context.Context, t Table, column string) error
	SetNotNull(ctx context.Context, t Table, c sqlshape.Column) error
	// Retype gives a column that is in no index another type, and reports
	// false, changing nothing, if that would lose part of a value.
	Retype(ctx context.Context, t Table, change Retyping) (bool, error)
	CreateIndex(ctx context.Context, table string, index sqlshape.Index) error
	DropIndex(ctx context.Context, table string, index sqlshape.Index) error
}

// Hurrier is a Conn that can load rows and commit in one round trip.
type Hurrier interface {
	// LoadAndCommit is LoadAll and then CommitIfOne. Its error does not tell which has failed.
	LoadAndCommit(ctx context.Context, all []Insertion, last Update) error
}

// Overlapper is a Conn whose transaction can add rows to a table while another that has done so commits.
type Overlapper interface {
	// IsDirect is false behind a pooler, where a second connection might wait for the first to be closed.
	IsDirect() bool
	// HasTriggers reports whether any table of the schema has one, and so might notice that the other's rows are missing.
	HasTriggers(ctx context.Context) (bool, error)
}

// Upserter is a Conn that can replace rows in one statement.
type Upserter interface {
	// Upsert stores rows in a table with a primary key, in place of any that have their keys. No two may share a key.
	Upsert(ctx context.Context, t Table, rows Rows) error
}

// Retyping is a column's change of storage type. From and To are the types
// that the stored values stand for, before and after.
type Retyping struct {
	Column   sqlshape.Column
	Storage  event.Type
	From, To event.Type
}

// Database is where a DSN and a schema lead.
type Database struct {
	// Place names it for people, without secrets.
	Place string
	// Schema is empty where the database has none.
	Schema  string
	Dialect Dialect
	// Connect opens a connection. One for reading creates nothing.
	Connect func(ctx context.Context, write bool) (Conn, error)
	// Writers shares connections for writing.
	Writers *Pool
}

// Qualify names a table for people.
func (d Database) Qualify(table string) string {
	return event.TableName{Schema: d.Schema, Table: table}.String()
}

// Address is a database as configured.
type Address struct {
	DSN, Schema string
	// Driver is the database/sql driver for Db2.
	Driver string
	// Primary overrides a DSN's wish for a readable secondary.
	Primary bool
}

func placeOf(database, schema string) string {
	if schema == "" {
		return database
	}
	return database + ", schema " + schema
}

var schemes = map[string]func(Address) (Database, error){}

// Resolve checks an address, without connecting.
func Resolve(a Address) (Database, error) {
	scheme, _, _ := strings.Cut(a.DSN, ":")
	if strings.Contains(scheme, "=") {
		scheme = "postgres" // libpq's keyword form
	}
	if resolve := schemes[strings.ToLower(scheme)]; resolve != nil {
		database, err := resolve(a)
		database.Writers = NewPool(database)
		return database, err
	}
	return Database{}, errors.New("the dsn must start with postgres://, sqlite:, sqlserver:// or db2://")
}

// ResolveAs is Resolve for a source, which must be of the dialect.
func ResolveAs(d Dialect, a Address) (Database, error) {
	database, err := Resolve(a)
	if err == nil && database.Dialect != d {
		err = errors.New("the dsn is for another kind of database than this input reads")
	}
	return database, err
}
