package sqldb

import (
	"context"
	"encoding/binary"
	"io"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/varve-cdc/varve/internal/db/pgclient"
	"github.com/varve-cdc/varve/internal/db/pgtext"
	"github.com/varve-cdc/varve/internal/db/sqlshape"
	"github.com/varve-cdc/varve/internal/event"
)

// copyChunk is how much is encoded before it is sent, so that both sides work at once.
const copyChunk = 32 << 10

// copying is one COPY statement.
type copying struct {
	Insertion
	// index is its place among the insertions that were asked for.
	index int
	// packers has one for each column if the format is binary, and is otherwise nil.
	packers []pgtext.Packer
	// sent counts the rows that have gone out.
	sent int
}

func (c *postgresConn) Load(ctx context.Context, table string, columns []sqlshape.Column, rows Rows) error {
	_, err := c.LoadAll(ctx, []Insertion{{Table: table, Columns: columns, Rows: rows}})
	return err
}

func (c *postgresConn) LoadAll(ctx context.Context, all []Insertion) (failed int, err error) {
	copies := copiesOf(all)
	// Choosing the formats takes one statement for all of the tables.
	failed, err = len(all), c.choosePackers(ctx, copies)
	for err == nil && len(copies) > 0 {
		failed, err = c.copyAll(ctx, copies, "")
		copies = restAsText(copies)
	}
	return failed, explainPostgres(pgclient.Explain(err))
}

func copiesOf(all []Insertion) []*copying {
	copies := make([]*copying, len(all))
	for i, in := range all {
		copies[i] = &copying{Insertion: in, index: i}
	}
	return copies
}

// copyAll sends every COPY and its rows without waiting for an answer, since a
// window that touches many tables would spend its time on round trips. pgconn
// cannot do that. After an error the server skips the rest.
func (c *postgresConn) copyAll(ctx context.Context, copies []*copying, then string) (failed int, err error) {
	var sql strings.Builder
	sql.WriteString(c.takeBegin())
	for _, in := range copies {
		sql.WriteString(c.copySQL(in.Insertion))
		if in.packers != nil {
			sql.WriteString(" (FORMAT binary)")
		}
		sql.WriteString(";")
	}
	query, err := (&pgproto3.Query{String: sql.String() + then}).Encode(nil)
	if err != nil {
		return 0, err
	}
	socket := c.pg.Conn()
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		_ = writeCopies(socket, query, copies) // The reader sees a broken connection too.
	}()
	done, err := c.awaitCopies(ctx, len(copies))
	if err != nil {
		// The transaction is given up, and the connection with it.
		_ = socket.SetWriteDeadline(time.Now())
	}
	<-sent
	return copies[min(done, len(copies)-1)].index, err
}

func (c *postgresConn) copySQL(in Insertion) string {
	return c.texts.of(textKey{kind: copyText, schema: c.schema, table: in.Table}, in.Columns, func() string {
		if len(in.Columns) == 0 {
			return "COPY " + c.Name(in.Table) + " FROM STDIN"
		}
		return "COPY " + c.Name(in.Table) + " (" + QuoteAll(c, Names(in.Columns)) + ") FROM STDIN"
	})
}

// awaitCopies lets the answers gather while many are to come. Waking for each costs both sides as much as a few rows do.
func (c *postgresConn) awaitCopies(ctx context.Context, count int) (done int, err error) {
	const many, pause = 100, 2 * time.Millisecond
	for {
		if count-done > many && c.pg.Frontend().ReadBufferLen() == 0 {
			time.Sleep(pause)
		}
		received, err := c.pg.ReceiveMessage(ctx)
		switch m := received.(type) {
		case nil:
			return done, err
		case *pgproto3.ErrorResponse:
			return done, pgconn.ErrorResponseToPgError(m)
		case *pgproto3.CommandComplete:
			if strings.HasPrefix(string(m.CommandTag), "COPY") {
				done++
			}
		case *pgproto3.ReadyForQuery:
			return done, nil
		}
	}
}

// writeCopies writes what buffer holds, and then each table's CopyData and CopyDone messages.
func writeCopies(socket io.Writer, buffer []byte, copies []*copying) error {
	someAreLeft := false
	for _, in := range copies {
		values := make([]event.Value, len(in.Columns))
		if in.packers != nil {
			buffer = append(buffer, binaryHeader...)
		}
		waitsForTheRest := in.ComesLast && someAreLeft
		for goesOn := in.sent < in.Rows.Count && !waitsForTheRest; goesOn; {
			buffer, goesOn = in.appendChunk(buffer, values)
			if len(buffer) >= copyChunk {
				if _, err := socket.Write(buffer); err != nil {
					return err
				}
				buffer = buffer[:0]
			}
		}
		if in.packers != nil {
			buffer = append(buffer, binaryTrailer...)
		}
		buffer = append(buffer, 'c', 0, 0, 0, 4)
		someAreLeft = someAreLeft || in.sent < in.Rows.Count
	}
	_, err := socket.Write(buffer)
	return err
}

// appendChunk appends a CopyData message, and reports whether the statement takes more. values is scratch space.
func (in *copying) appendChunk(buffer []byte, values []event.Value) (_ []byte, goesOn bool) {
	start := len(buffer)
	buffer = append(buffer, 'd', 0, 0, 0, 0)
	isTaken := true
	for isTaken && in.sent < in.Rows.Count && len(buffer)-start < copyChunk {
		clear(values)
		in.Rows.Fill(in.sent, values)
		if in.packers == nil {
			buffer = appendTextRow(buffer, in.Columns, values)
		} else {
			buffer, isTaken = appendBinaryRow(buffer, in.packers, values)
		}
		if isTaken {
			in.sent++
		}
	}
	binary.BigEndian.PutUint32(buffer[start+1:], uint32(len(buffer)-start-1))
	return buffer, isTaken && in.sent < in.Rows.Count
}

func appendTextRow(buffer []byte, columns []sqlshape.Column, values []event.Value) []byte {
	for i := range values {
		if i > 0 {
			buffer = append(buffer, '\t')
		}
		buffer = pgtext.AppendCopyValue(buffer, &columns[i].Type, values[i])
	}
	return append(buffer, '\n')
}
