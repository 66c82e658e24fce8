package sqldb

import (
	"context"
	"slices"
	"sync"
)

// maxWriters bounds one output's connections, however many topics its input reads.
const maxWriters = 8

// Pool lends connections, each for one transaction.
type Pool struct {
	connect func(ctx context.Context, write bool) (Conn, error)
	// turns holds a token for each connection in use.
	turns chan struct{}

	mu sync.Mutex
	// idle is lent from its end, so that work which needs one connection keeps to the one with the warm caches.
	idle []Conn
}

// NewPool returns one without connections.
func NewPool(database Database) *Pool {
	return &Pool{connect: database.Connect, turns: make(chan struct{}, maxWriters)}
}

// Turn runs work, which has a connection of its own, when that will not be one too many.
func (p *Pool) Turn(ctx context.Context, work func() error) error {
	if err := p.takeTurn(ctx); err != nil {
		return err
	}
	defer p.endTurn()
	return work()
}

func (p *Pool) takeTurn(ctx context.Context) error {
	select {
	case p.turns <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (p *Pool) endTurn() { <-p.turns }

// Use calls work with a connection. If that fails, the connection is closed.
func (p *Pool) Use(ctx context.Context, work func(Conn) error) error {
	conn, err := p.Borrow(ctx)
	if err != nil {
		return err
	}
	err = work(conn)
	p.GiveBack(conn, err)
	return err
}

// Borrow is for work that outlasts a call. GiveBack must follow.
func (p *Pool) Borrow(ctx context.Context) (Conn, error) {
	if err := p.takeTurn(ctx); err != nil {
		return nil, err
	}
	if conn := p.takeIdle(); conn != nil {
		return conn, nil
	}
	conn, err := p.connect(ctx, true)
	if err != nil {
		p.endTurn()
	}
	return conn, err
}

// GiveBack closes the connection if the work on it has failed.
func (p *Pool) GiveBack(conn Conn, failure error) {
	defer p.endTurn()
	if failure != nil {
		conn.Close()
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, conn)
}

// takeIdle returns nil if none is.
func (p *Pool) takeIdle() Conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.idle) - 1
	if last < 0 {
		return nil
	}
	conn := p.idle[last]
	p.idle = slices.Delete(p.idle, last, last+1)
	return conn
}

// CloseIdle closes the connections that are not in use.
func (p *Pool) CloseIdle() {
	p.mu.Lock()
	idle := p.idle
	p.idle = nil
	p.mu.Unlock()
	for _, conn := range idle {
		conn.Close()
	}
}
