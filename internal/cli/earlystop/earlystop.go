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
// Benthos, with its streams started, begins to wait on its context.
type Holder struct {
	context.Context
	started   atomic.Bool
	listening chan struct{}
	once      sync.Once
}

// New returns a Holder that holds nothing yet.
func New() *Holder {
	return &Holder{Context: context.Background(), listening: make(chan struct{})}
}

// Options have a run hold signals from before its first line of log. Other commands are left alone.
func (h *Holder) Options() []service.CLIOptFunc {
	return []service.CLIOptFunc{service.CLIOptOnLoggerInit(h.hold), service.CLIOptOnStreamStart(h.noteStart)}
}

func (h *Holder) hold(*service.Logger) {
	if runtime.GOOS == "windows" {
		return // A process cannot signal itself there.
	}
	caught := make(chan os.Signal, 1)
	signal.Notify(caught, os.Interrupt, syscall.SIGTERM)
	go h.passOn(caught)
}

func (h *Holder) noteStart(*service.RunningStreamSummary) error {
	h.started.Store(true)
	return nil
}

// Done is that of a context that never ends.
func (h *Holder) Done() <-chan struct{} {
	if h.started.Load() {
		h.once.Do(func() { close(h.listening) })
	}
	return h.Context.Done()
}

func (h *Holder) passOn(caught chan os.Signal) {
	var early os.Signal
	select {
	case early = <-caught:
	case <-h.listening:
	}
	// Only one signal is held, so a second ends a start that hangs.
	signal.Stop(caught)
	close(caught)
	if early == nil {
		early = <-caught // One may have come just before Benthos listened.
	}
	if early == nil {
		return
	}
	<-h.listening
	// Neither call fails for a process's own id.
	self, _ := os.FindProcess(os.Getpid())
	_ = self.Signal(early)
}
