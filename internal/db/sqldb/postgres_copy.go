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

func (c *postgresConn) Load(ctx context.Context, table string, columns []sqlshape.Column, rows Rows) error {
	_, err := c.LoadAll(ctx, []Insertion{{table, columns, rows}})
	return err
}

// LoadAll sends every COPY and its rows without waiting for an answer, since a
// window that touches many tables would spend its time on round trips. pgconn
// cannot do that. After an error the server skips the rest.
func (c *postgresConn) LoadAll(ctx context.Context, all []Insertion) (failed int, err error) {
	if len(all) == 0 {
		return 0, nil
	}
	var sql strings.Builder
	sql.WriteString(c.takeBegin())
	for _, in := range all {
		sql.WriteString("COPY " + c.Name(in.Table))
		if len(in.Columns) > 0 {
			sql.WriteString(" (" + QuoteAll(c, Names(in.Columns)) + ")")
		}
		sql.WriteString(" FROM STDIN;")
	}
	query, err := (&pgproto3.Query{String: sql.String()}).Encode(nil)
	if err != nil {
		return 0, err
	}
	socket := c.pg.Conn()
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		_ = writeCopies(socket, query, all) // The reader sees a broken connection too.
	}()
	done, err := c.awaitCopies(ctx)
	if err != nil {
		// The transaction is given up, and the connection with it.
		_ = socket.SetWriteDeadline(time.Now())
	}
	<-sent
	return min(done, len(all)-1), explainPostgres(pgclient.Explain(err))
}

func (c *postgresConn) awaitCopies(ctx context.Context) (done int, err error) {
	for {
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
func writeCopies(socket io.Writer, buffer []byte, all []Insertion) error {
	for _, in := range all {
		values := make([]event.Value, len(in.Columns))
		for row := 0; row < in.Rows.Count; {
			start := len(buffer)
			for buffer = append(buffer, 'd', 0, 0, 0, 0); row < in.Rows.Count && len(buffer)-start < copyChunk; row++ {
				clear(values)
				in.Rows.Fill(row, values)
				buffer = appendCopyRow(buffer, in.Columns, values)
			}
			binary.BigEndian.PutUint32(buffer[start+1:], uint32(len(buffer)-start-1))
			if len(buffer) >= copyChunk {
				if _, err := socket.Write(buffer); err != nil {
					return err
				}
				buffer = buffer[:0]
			}
		}
		buffer = append(buffer, 'c', 0, 0, 0, 4)
	}
	_, err := socket.Write(buffer)
	return err
}

func appendCopyRow(buffer []byte, columns []sqlshape.Column, values []event.Value) []byte {
	for i := range values {
		if i > 0 {
			buffer = append(buffer, '\t')
		}
		buffer = pgtext.AppendCopyValue(buffer, &columns[i].Type, values[i])
	}
	return append(buffer, '\n')
}
