package rig

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"
)

// Client is one connection of an application, whose statements may have to wait.
type Client struct {
	conn *pgconn.PgConn
	// answer is not nil while a statement is under way.
	answer chan string
}

// Connect opens a connection that lasts until Close, or the end of the test.
func Connect(t testing.TB, db PostgresDB) *Client {
	conn, err := pgconn.Connect(context.Background(), db.DSN())
	require.NoError(t, err)
	c := &Client{conn: conn}
	t.Cleanup(c.Close)
	return c
}

// Close ends the connection, and with it its transaction.
func (c *Client) Close() { _ = c.conn.Conn().Close() }

// PID is its backend's.
func (c *Client) PID() int { return int(c.conn.PID()) }

// Run runs statements that must succeed, and returns their last row, if any.
func (c *Client) Run(t testing.TB, sql string) (value string) {
	t.Helper()
	results, err := c.conn.Exec(context.Background(), sql).ReadAll()
	require.NoError(t, err, sql)
	for _, row := range results[len(results)-1].Rows {
		value = string(bytes.Join(row, []byte("|")))
	}
	return value
}

// Start sends statements without waiting for them.
func (c *Client) Start(sql string) {
	answer := make(chan string, 1)
	c.answer = answer
	go func() { answer <- describe(c.conn.Exec(context.Background(), sql).ReadAll()) }()
}

// Answer waits that long for what Start began.
func (c *Client) Answer(patience time.Duration) (answer string, done bool) {
	select {
	case answer = <-c.answer:
		c.answer = nil
		return answer, true
	case <-time.After(patience):
		return "", false
	}
}

func describe(results []*pgconn.Result, err error) string {
	var said []byte
	for _, result := range results {
		said = fmt.Appendf(said, "%s", result.CommandTag)
		for _, row := range result.Rows {
			said = fmt.Appendf(said, " (%s)", bytes.Join(row, []byte("|")))
		}
		said = append(said, "; "...)
	}
	var refusal *pgconn.PgError
	if errors.As(err, &refusal) {
		return string(said) + "error " + refusal.Code
	} else if err != nil {
		return string(said) + err.Error()
	}
	return string(said)
}

// Turn is statements on the connection of that name.
type Turn struct{ Client, SQL string }

// Play takes the turns one after the other, and tells what each gave and which had
// to wait for another client. One client at a time may be left waiting: a second
// is cancelled, so that the story never depends on who wins a deadlock. A wait
// for anything but a client shows only if it lasts beyond a second.
func Play(t testing.TB, db PostgresDB, turns []Turn) (story []string) {
	p := &play{TB: t, observer: Connect(t, db), clients: map[string]*Client{}}
	defer p.observer.Close()
	for _, turn := range turns {
		if p.clients[turn.Client] == nil {
			p.clients[turn.Client] = Connect(t, db)
			p.clients[turn.Client].Run(t, "SET deadlock_timeout = '1h'")
			defer p.clients[turn.Client].Close()
		}
		p.take(turn)
	}
	if p.waiting != nil {
		p.cancel(*p.waiting)
	}
	return p.story
}

type play struct {
	testing.TB
	observer *Client
	clients  map[string]*Client
	waiting  *Turn
	story    []string
}

func (p *play) take(turn Turn) {
	if p.waiting != nil && p.waiting.Client == turn.Client {
		p.cancel(*p.waiting)
		p.waiting = nil
	}
	p.clients[turn.Client].Start(turn.SQL)
	done := p.settle(turn)
	if !done {
		p.tell(turn, "waits")
	}
	switch {
	case !done && p.waiting == nil:
		p.waiting = &turn
		return
	case !done:
		p.cancel(turn)
	}
	if p.waiting != nil && p.settle(*p.waiting) {
		p.waiting = nil
	}
}

func (p *play) tell(turn Turn, what string) {
	p.story = append(p.story, turn.Client+": "+turn.SQL+" -> "+what)
}

func (p *play) cancel(turn Turn) {
	client := p.clients[turn.Client]
	p.observer.Run(p, fmt.Sprintf("SELECT pg_cancel_backend(%d)", client.PID()))
	answer, done := client.Answer(time.Minute)
	require.True(p, done, "%s cannot be cancelled", turn.SQL)
	p.tell(turn, answer)
}

// settle reports whether a turn has ended, or else waits for another client.
// It goes by the server's own clock of the wait, so that a slow machine is no wait.
func (p *play) settle(turn Turn) bool {
	client, pids, saidLong := p.clients[turn.Client], "0", false
	for _, name := range slices.Sorted(maps.Keys(p.clients)) {
		pids += "," + strconv.Itoa(p.clients[name].PID())
	}
	for deadline := time.Now().Add(time.Minute); ; {
		if answer, done := client.Answer(10 * time.Millisecond); done {
			p.tell(turn, answer)
			return true
		}
		// The publications of varve's pool are tried for a millisecond each.
		switch p.observer.Run(p, fmt.Sprintf(`SELECT CASE
			WHEN pg_blocking_pids(pid) && '{%s}' AND clock_timestamp() - waitstart > CASE locktype WHEN 'object' THEN interval '1s' ELSE '30ms' END THEN 'client'
			WHEN clock_timestamp() - waitstart > '1s' THEN 'other' END FROM pg_locks WHERE pid = %d AND NOT granted`, pids, client.PID())) {
		case "client":
			return false
		case "other":
			if !saidLong {
				saidLong = true
				p.tell(turn, "waits over a second for something else")
			}
		}
		require.True(p, time.Now().Before(deadline), "%s does not end", turn.SQL)
	}
}
