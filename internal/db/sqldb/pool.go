package sqldb

import (
	"context"
)

// maxWriters bounds one output's connections, however many topics its input reads.
const maxWriters = 8

// Pool lends connections, each for one transaction.
type Pool struct {
	connect func(ctx context.Context, write bool) (Conn, error)
	// turns holds a token for each connection in use.
	turns chan struct{}
	idle  chan Conn
}

// NewPool returns one without connections.
func NewPool(database Database) *Pool {
	return &Pool{connect: database.Connect, turns: make(chan struct{}, maxWriters), idle: make(chan Conn, maxWriters)}
}

// Turn runs work, which has a connection of its own, when that will not be one too many.
func (p *Pool) Turn(ctx context.Context, work func() error) error {
	select {
	case p.turns <- struct{}{}:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	defer func() { <-p.turns }()
	return work()
}

// Use calls work with a connection. If that fails, the connection is closed.
func (p *Pool) Use(ctx context.Context, work func(Conn) error) error {
	return p.Turn(ctx, func() (err error) {
		var conn Conn
		select {
		case conn = <-p.idle:
		default:
			conn, err = p.connect(ctx, true)
		}
		if err != nil {
			return err
		}
		if err := work(conn); err != nil {
			conn.Close()
			return err
		}
		p.idle <- conn
		return nil
	})
}

// CloseIdle closes the connections that are not in use.
func (p *Pool) CloseIdle() {
	for {
		select {
		case conn := <-p.idle:
			conn.Close()
		default:
			return
		}
	}
}
