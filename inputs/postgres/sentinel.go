package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/varve-cdc/varve/internal/db/pgclient"
	"github.com/varve-cdc/varve/internal/fault"
)

// codeGaveWay is the SQLSTATE by which sentinel.sql says that it ended the reader.
const codeGaveWay = "VV001"

var errGaveWay = errors.New("varve gave way to a statement that was waiting for its lock")

// reader is a connection that holds locks at the source, and gives way to the application.
//
// A second connection, its sentinel, ends it as soon as anything waits for it.
// The sentinel's loop runs inside the server, so it acts also while varve is
// held up by its target, frozen, or cut off.
type reader struct {
	catalog
	stopSentinel context.CancelFunc
	// ended is closed once the sentinel has ended, with verdict.
	ended   chan struct{}
	verdict error
}

// beginReading opens a read-only transaction: in an exported snapshot, if one is named.
func (c *config) beginReading(ctx context.Context, snapshot string) (*reader, error) {
	sql := "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; "
	if snapshot != "" {
		sql += "SET TRANSACTION SNAPSHOT " + pgclient.Literal(snapshot) + "; "
	}
	return c.openReader(ctx, func(conn catalog) ([][]string, error) {
		return conn.Rows(ctx, sql+conn.PinSQL("SET LOCAL")+"SELECT pid, virtualtransaction, NULL FROM pg_locks WHERE pid = pg_backend_pid()")
	})
}

// connectReader opens a reader for one short transaction after another.
func (c *config) connectReader(ctx context.Context) (*reader, error) {
	return c.openReader(ctx, func(conn catalog) ([][]string, error) {
		return conn.Rows(ctx, "SELECT pid, NULL, backend_start FROM pg_stat_get_activity(pg_backend_pid())")
	})
}

// openReader has the sentinel watch what identify selects: a backend, with its transaction or else its start.
func (c *config) openReader(ctx context.Context, identify func(catalog) ([][]string, error)) (*reader, error) {
	conn, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	r := &reader{catalog: conn, ended: make(chan struct{})}
	rows, err := identify(conn)
	if err == nil {
		err = r.postSentinel(ctx, render("sentinel.sql", struct{ PID, Transaction, Start, Code string }{rows[0][0], rows[0][1], rows[0][2], codeGaveWay}))
	}
	if err != nil {
		conn.Release()
		return nil, err
	}
	return r, nil
}

func (r *reader) postSentinel(ctx context.Context, watch string) error {
	sentinel, err := r.connect(ctx)
	if err != nil {
		return err
	}
	ctx, r.stopSentinel = context.WithCancel(ctx)
	socket := r.PgConn.Conn()
	go func() {
		r.verdict = sentinel.Run(ctx, watch)
		// Whatever ended the sentinel, nothing may be read without one.
		_ = socket.Close()
		close(r.ended)
		sentinel.Release()
	}()
	return nil
}

// explain says so if err, an error of the transaction, came from its sentinel.
func (r *reader) explain(err error) error {
	if !fault.IsTransient(err) {
		return err
	}
	select {
	case <-r.ended:
	case <-time.After(time.Second):
		return err
	}
	switch {
	case pgclient.HasCode(r.verdict, codeGaveWay):
		return fault.Transient(errGaveWay)
	case r.verdict != nil && !fault.IsTransient(r.verdict) && !errors.Is(r.verdict, context.Canceled):
		return fault.Right.Of(fmt.Errorf("cannot watch for statements that wait for varve's locks: %w. "+
			"The role must be able to read pg_locks, use PL/pgSQL and end its own connections", r.verdict))
	}
	return err
}

// release ends the transaction. It may be called again.
func (r *reader) release() {
	r.Release()
	// The sentinel sees that by itself. Cancelling it would leave an error in the server's log.
	select {
	case <-r.ended:
	case <-time.After(time.Second):
	}
	r.stopSentinel()
	<-r.ended
}
