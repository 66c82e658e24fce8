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
func (c *postgresConn) LoadAndCommit(ctx context.Context, all []Insertion, last Update) (err error) {
	if isFew(all) && c.IsDirect() {
		err = c.insertAndCommit(ctx, all, last)
	} else {
		err = c.copyAndCommit(ctx, all, last)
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
func (c *postgresConn) copyAndCommit(ctx context.Context, all []Insertion, last Update) error {
	inline := Statement{Dialect: c, IsInline: true}
	_, err := c.copyAll(ctx, copiesOf(all), failingUnlessOne(inline.Update(c, last))+";COMMIT")
	return err
}

// insertAndCommit has all in one pipeline, of which the server skips the rest after a failure.
func (c *postgresConn) insertAndCommit(ctx context.Context, all []Insertion, last Update) error {
	pipeline := c.pg.StartPipeline(ctx)
	for _, in := range all {
		if in.Rows.Count > 0 {
			c.queue(pipeline, c.insertSQL(in), paramsOfRows(in.Columns, in.Rows))
		}
	}
	c.queue(pipeline, c.updateSQL(last), paramsOfRows(last.Columns, RowsOf([][]event.Value{last.Values})))
	// A pipeline is a transaction of its own, and never idle. So a BEGIN that has yet to be sent is left out.
	unsentBegin := c.takeBegin()
	if unsentBegin == "" {
		pipeline.SendQueryParams("COMMIT", nil, nil, nil, nil)
	}
	sendErr := pipeline.Sync()
	return cmp.Or(sendErr, pipeline.Close())
}

// insertSQL fails in the two cases in which an INSERT would not do what COPY does.
//
// One is that the table has a rule. The server refuses most rules inside WITH, and cannot return tableoid through the rest.
// The other is that a column has changed its type since the statement was prepared, while its parameter
// keeps the old one. The server refuses that for a result, so the result has a column of each type.
func (c *postgresConn) insertSQL(in Insertion) string {
	return c.texts.of(textKey{insertText, c.schema, in.Table, in.Rows.Count}, in.Columns, func() string {
		table := c.Name(in.Table)
		var markers, rows, results []string
		for i := range in.Rows.Count * len(in.Columns) {
			markers = append(markers, c.Param(i+1))
		}
		for row := range slices.Chunk(markers, len(in.Columns)) {
			rows = append(rows, "("+strings.Join(row, ", ")+")")
		}
		for _, column := range in.Columns {
			// The label makes another statement of it once we have changed the type ourselves.
			results = append(results, "(NULL::"+table+")."+c.Quote(column.Name)+" AS "+c.Quote(column.Type.Native))
		}
		const forTheServersLog = " /* This is meant to fail if the table has a rule. */"
		return fmt.Sprintf("WITH stored AS (INSERT INTO %s (%s) VALUES %s RETURNING tableoid) SELECT %s WHERE false"+forTheServersLog,
			table, QuoteAll(c, Names(in.Columns)), strings.Join(rows, ", "), strings.Join(results, ", "))
	})
}

func (c *postgresConn) updateSQL(u Update) string {
	return c.texts.of(textKey{updateText, c.schema, u.Table, u.Key}, u.Columns, func() string {
		q := Statement{Dialect: c}
		return failingUnlessOne(q.Update(c, u))
	})
}

func paramsOfRows(columns []sqlshape.Column, rows Rows) [][]byte {
	params := make([][]byte, 0, rows.Count*len(columns))
	values := make([]event.Value, len(columns))
	for i := range rows.Count {
		clear(values)
		rows.Fill(i, values)
		for j := range values {
			params = append(params, paramOf(&columns[j].Type, values[j]))
		}
	}
	return params
}

// unread stands for a result that nobody looks at. With it, pgconn does not ask the server to describe that each time.
var unread = []pgconn.FieldDescription{{}}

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
	pipeline.SendQueryStatement(&pgconn.StatementDescription{Name: name, Fields: unread}, params, nil, nil)
}
