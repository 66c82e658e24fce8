package sqldb

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/varve-cdc/varve/internal/db/pgclient"
	"github.com/varve-cdc/varve/internal/db/sqlshape"
	"github.com/varve-cdc/varve/internal/event"
)

const (
	// maxInsertedValues is up to where INSERT is used. COPY is quicker for more, but has the server answer before each table's rows.
	maxInsertedValues = 200
	// maxPrepared bounds the server's memory for one connection's plans.
	maxPrepared = 200
)

// LoadAndCommit implements Hurrier.
func (c *postgresConn) LoadAndCommit(ctx context.Context, all []Insertion, build func(*Statement) string) (err error) {
	if isFew(all) && !c.isPooled() {
		err = c.insertAndCommit(ctx, all, build)
	} else {
		err = c.copyAndCommit(ctx, all, build)
	}
	return explainPostgres(pgclient.Explain(err))
}

func isFew(all []Insertion) bool {
	values := 0
	for _, in := range all {
		if len(in.Columns) == 0 {
			return false // VALUES cannot spell such rows.
		}
		values += in.Rows.Count * len(in.Columns)
	}
	return values <= maxInsertedValues
}

// copyAndCommit has all in one query, so that no failure can leave the commit to run by itself.
func (c *postgresConn) copyAndCommit(ctx context.Context, all []Insertion, build func(*Statement) string) error {
	last := build(&Statement{Dialect: c, IsInline: true})
	_, err := c.copyAll(ctx, copiesOf(all), failingUnlessOne(last)+";COMMIT")
	return err
}

// insertAndCommit has all in one pipeline, of which the server skips the rest after a failure.
func (c *postgresConn) insertAndCommit(ctx context.Context, all []Insertion, build func(*Statement) string) error {
	pipeline := c.pg.StartPipeline(ctx)
	for _, in := range all {
		if in.Rows.Count > 0 {
			c.queue(pipeline, c.rememberedInsertSQL(in), paramsOfRows(in))
		}
	}
	last := Statement{Dialect: c}
	sql := failingUnlessOne(build(&last))
	c.queue(pipeline, sql, paramsOf(last.Args))
	// A pipeline is a transaction of its own, and never idle. So a BEGIN that has yet to be sent is left out.
	unsentBegin := c.takeBegin()
	if unsentBegin == "" {
		pipeline.SendQueryParams("COMMIT", nil, nil, nil, nil)
	}
	sendErr := pipeline.Sync()
	return cmp.Or(sendErr, pipeline.Close())
}

// insertKey picks the INSERT that was last made for so many rows of a table.
type insertKey struct {
	schema, table string
	rows          int
}

type rememberedInsert struct {
	columns []sqlshape.Column
	sql     string
}

// rememberedInsertSQL spares a small window the making of its statements, which is a tenth of its processor time.
func (c *postgresConn) rememberedInsertSQL(in Insertion) string {
	isSame := func(a, b sqlshape.Column) bool { return a.Name == b.Name && a.Type.Native == b.Type.Native }
	key := insertKey{c.schema, in.Table, in.Rows.Count}
	if last, exists := c.inserts[key]; exists && slices.EqualFunc(last.columns, in.Columns, isSame) {
		return last.sql
	}
	if len(c.inserts) == maxPrepared {
		clear(c.inserts)
	}
	sql := c.insertSQL(in)
	c.inserts[key] = rememberedInsert{slices.Clone(in.Columns), sql}
	return sql
}

// insertSQL fails in the two cases in which an INSERT would not do what COPY does. One is that the table has a rule.
// The other is that a column has changed its type since the statement was prepared, while its parameter
// keeps the old one. The server refuses that for a result, so the result has a NULL of each column.
func (c *postgresConn) insertSQL(in Insertion) string {
	var markers, results []string
	for i := range in.Rows.Count * len(in.Columns) {
		markers = append(markers, c.Param(i+1))
	}
	var rows []string
	for row := range slices.Chunk(markers, len(in.Columns)) {
		rows = append(rows, "("+strings.Join(row, ", ")+")")
	}
	for _, column := range in.Columns {
		// The label makes another statement of it once we have changed the type ourselves.
		results = append(results, c.Quote(column.Name)+" AS "+c.Quote(column.Type.Native))
	}
	const forTheServersLog = " /* Division by zero means that the table has a rule. */"
	table := c.Name(in.Table)
	return fmt.Sprintf("WITH stored AS (INSERT INTO %s (%s) VALUES %s RETURNING %s) "+
		"SELECT stored.*, 1 / (NOT c.relhasrules)::int FROM pg_class c LEFT JOIN stored ON false WHERE c.oid = %s::regclass"+forTheServersLog,
		table, QuoteAll(c, Names(in.Columns)), strings.Join(rows, ", "), strings.Join(results, ", "), pgclient.Literal(table))
}

func paramsOfRows(in Insertion) [][]byte {
	params := make([][]byte, 0, in.Rows.Count*len(in.Columns))
	values := make([]event.Value, len(in.Columns))
	for i := range in.Rows.Count {
		clear(values)
		in.Rows.Fill(i, values)
		for j := range values {
			params = append(params, paramOf(&in.Columns[j].Type, values[j]))
		}
	}
	return params
}

// queue prepares a statement while there is room, since to plan it takes longer than to store a few rows.
// It may count it as prepared at once, because the connection is given up after any failure.
func (c *postgresConn) queue(pipeline *pgconn.Pipeline, sql string, params [][]byte) {
	name, isPrepared := c.prepared[sql]
	if !isPrepared && len(c.prepared) == maxPrepared {
		pipeline.SendQueryParams(sql, params, nil, nil, nil)
		return
	}
	if !isPrepared {
		// A name that follows from the text never stands for two statements, whoever shares the server's session.
		name = fmt.Sprintf("varve_%.16x", sha256.Sum256([]byte(sql)))
		pipeline.SendPrepare(name, sql, nil)
		c.prepared[sql] = name
	}
	pipeline.SendQueryPrepared(name, params, nil, nil)
}
