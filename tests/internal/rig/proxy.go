package rig

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Proxy stands between varve and a database, to break their connections.
type Proxy struct {
	dsn, address string
	listener     net.Listener
	delay        time.Duration
	// LoseCommits is how many COMMITs are to reach the server and get no reply.
	LoseCommits atomic.Int32
	down        atomic.Bool
	flow        sync.RWMutex
	hold        atomic.Pointer[Hold]

	mu    sync.Mutex
	conns []net.Conn
}

// NewProxy listens on loopback until the end of the test.
func NewProxy(t testing.TB, db Database) *Proxy { return NewSlowProxy(t, db, 0) }

// NewSlowProxy is a proxy through which data takes that much longer, each way.
func NewSlowProxy(t testing.TB, db Database, delay time.Duration) *Proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	location, err := url.Parse(db.DSN())
	require.NoError(t, err)
	p := &Proxy{dsn: db.DSN(), address: location.Host, listener: listener, delay: delay}
	t.Cleanup(func() { _ = listener.Close(); p.Cut() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(client)
		}
	}()
	return p
}

// DSN leads to the database through the proxy.
func (p *Proxy) DSN() string {
	return strings.Replace(p.dsn, p.address, p.listener.Addr().String(), 1)
}

// Cut closes all connections.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		_ = conn.Close()
	}
	p.conns = nil
}

// Down cuts all connections, and refuses new ones until up is called.
func (p *Proxy) Down() (up func()) {
	p.down.Store(true)
	p.Cut()
	return func() { p.down.Store(false) }
}

// Stall holds all traffic back until resume is called.
func (p *Proxy) Stall() (resume func()) {
	p.flow.Lock()
	return p.flow.Unlock
}

// Hold keeps one message from the server, so that a test can act at an exact step of varve's.
type Hold struct {
	text      string
	isReached atomic.Bool
	released  context.Context
	// Release lets the message through.
	Release context.CancelFunc
}

// IsReached reports whether the message has come.
func (h *Hold) IsReached() bool { return h.isReached.Load() }

// HoldAt holds back the next message to the server that contains the text.
func (p *Proxy) HoldAt(t testing.TB, text string) *Hold {
	h := &Hold{text: text}
	h.released, h.Release = context.WithCancel(t.Context())
	p.hold.Store(h)
	return h
}

func (p *Proxy) holdIfAsked(sent []byte) {
	h := p.hold.Load()
	if h != nil && bytes.Contains(sent, []byte(h.text)) && h.isReached.CompareAndSwap(false, true) {
		<-h.released.Done()
	}
}

func (p *Proxy) serve(client net.Conn) {
	defer client.Close()
	if p.down.Load() {
		return
	}
	server, err := net.Dial("tcp", p.address)
	if err != nil {
		return
	}
	defer server.Close()
	p.mu.Lock()
	p.conns = append(p.conns, client, server)
	p.mu.Unlock()
	go func() {
		p.pipe(client, server, func([]byte) {})
		_ = client.Close()
	}()
	p.pipe(server, client, func(sent []byte) {
		p.holdIfAsked(sent)
		if isCommit(sent) && p.LoseCommits.Load() > 0 {
			p.LoseCommits.Add(-1)
			_ = client.Close()
		}
	})
}

// preparedName matches in a pipeline of varve's prepared statements, which commits at its end.
var preparedName = regexp.MustCompile(`\x00varve_[0-9a-f]{32}\x00`)

// isCommit knows both of PostgreSQL's protocols, and SQL Server's request to its transaction manager.
func isCommit(sent []byte) bool {
	isParsedAndBound := bytes.Contains(sent, []byte("\x00COMMIT\x00\x00\x00B"))
	followsRows := bytes.Contains(sent, []byte(";COMMIT\x00"))
	return isParsedAndBound || followsRows || preparedName.Match(sent) || bytes.HasSuffix(sent, []byte("COMMIT\x00")) || len(sent) > 30 && sent[0] == 14 && sent[30] == 7
}

func (p *Proxy) pipe(to io.Writer, from io.Reader, see func([]byte)) {
	if p.delay > 0 {
		var drain func()
		to, drain = delayed(to, p.delay)
		defer drain()
	}
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		p.flow.RLock()
		see(buffer[:n])
		p.flow.RUnlock()
		if _, writeErr := to.Write(buffer[:n]); err != nil || writeErr != nil {
			return
		}
	}
}
