// Package earlystop makes a signal that comes while a pipeline starts an orderly stop.
//
// Benthos starts its streams first and listens for signals afterwards. One that
// came in between would kill a process that is already delivering changes.
package earlystop

import (
	"context"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// Holder keeps an early signal until Benthos listens. It is the context to run Benthos
// with, because Benthos has no hook for that moment: the only sign of it is that
// Benthos, with its streams started, asks its context for the channel to wait on.
type Holder struct {
	context.Context
	started  atomic.Bool
	holding  sync.Once
	handOver sync.Once
	// listening is closed once Benthos listens.
	listening chan struct{}
	// held gets the early signal, or nil, when the holding has ended.
	held chan os.Signal
}

// New returns a Holder that holds nothing yet.
func New() *Holder {
	return &Holder{Context: context.Background(), listening: make(chan struct{}), held: make(chan os.Signal, 1)}
}

// Options have a run hold signals from before its first line of log.
func (h *Holder) Options() []service.CLIOptFunc {
	hold := func(*service.Logger) { h.Hold() }
	return []service.CLIOptFunc{service.CLIOptOnLoggerInit(hold), service.CLIOptOnStreamStart(h.noteStart)}
}

// Done is that of a context that never ends.
func (h *Holder) Done() <-chan struct{} {
	if h.started.Load() {
		h.handOver.Do(h.passOn)
	}
	return h.Context.Done()
}

// Hold begins to hold signals, unless that has begun already.
func (h *Holder) Hold() {
	h.holding.Do(func() {
		if runtime.GOOS == "windows" {
			h.held <- nil // A process cannot signal itself there.
			return
		}
		caught := make(chan os.Signal, 1)
		signal.Notify(caught, os.Interrupt, syscall.SIGTERM)
		go func() { h.held <- h.firstOf(caught) }()
	})
}

func (h *Holder) noteStart(*service.RunningStreamSummary) error {
	h.started.Store(true)
	return nil
}

// firstOf catches one signal at most, so that a second ends a start that hangs.
func (h *Holder) firstOf(caught chan os.Signal) os.Signal {
	select {
	case early := <-caught:
		signal.Stop(caught)
		return early
	case <-h.listening:
		signal.Stop(caught)
		close(caught)
		return <-caught // One may have come just before.
	}
}

// passOn sends the held signal again, and returns when it has arrived.
//
// Benthos may have caught the same one. Its channel has room for one and is not read before
// this returns, so the copy is dropped. A later copy would cut shutdown_delay short.
func (h *Holder) passOn() {
	close(h.listening)
	early := <-h.held
	if early == nil {
		return
	}
	arrived := make(chan os.Signal, 1)
	signal.Notify(arrived, early)
	defer signal.Stop(arrived)
	self, err := os.FindProcess(os.Getpid())
	if err == nil && self.Signal(early) == nil {
		<-arrived
	}
}
