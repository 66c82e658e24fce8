package delivery

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/Jeffail/shutdown"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/varve-cdc/varve/internal/fault"
)

// buildTime is how long Benthos gets to build the outputs. One that comes later
// costs a restart of the session, and nothing else.
const buildTime = 200 * time.Millisecond

// ErrRestart ends a session so that the next can start from what is stored.
var ErrRestart = errors.New("restart")

// Input adapts a source to Benthos.
type Input struct {
	settings Settings
	origin   Origin
	res      *service.Resources
	log      *service.Logger
	hub      *hub
	metrics  *metrics
	built    time.Time

	start   sync.Once
	stop    *shutdown.Signaller
	batches chan departure
	// acksWait is set once an output has seen that acknowledgements wait for it.
	acksWait atomic.Bool
	// drained is signalled when the pipeline has ended behind this input.
	drained *shutdown.Signaller
}

type departure struct {
	batch service.MessageBatch
	ack   service.AckFunc
}

func newInput(res *service.Resources, origin Origin) *Input {
	settings := origin.Settings()
	in := &Input{
		settings: settings, origin: origin, res: res, log: res.Logger(), hub: hubOf(res), built: time.Now(),
		metrics: newMetrics(res.Metrics(), settings.Name),
		stop:    shutdown.NewSignaller(), drained: shutdown.NewSignaller(), batches: make(chan departure),
	}
	in.hub.addInput(in)
	return in
}

// Connect implements service.BatchInput. Outages are handled by Replicate,
// since Benthos would also retry what can never succeed.
func (in *Input) Connect(context.Context) error {
	in.start.Do(func() {
		go func() {
			defer in.stop.TriggerHasStopped()
			ctx, cancel := in.stop.SoftStopCtx(context.Background())
			defer cancel()
			buildOutputResources(ctx, in.res)
			if err := in.origin.Drive(ctx, in); err != nil && ctx.Err() == nil {
				halt(in.log, err)
			}
		}()
	})
	return nil
}

// Replicate runs sessions until one ends the input, fails for good, or ctx ends.
func (in *Input) Replicate(ctx context.Context, part string, open Opener) error {
	var backoff fault.Backoff
	for ctx.Err() == nil {
		s := &session{Input: in, replication: Replication{in.settings.Name, part}}
		err := s.run(ctx, open)
		if s.progressed {
			backoff = fault.Backoff{}
		}
		switch {
		case ctx.Err() != nil, errors.Is(err, ErrRestart):
		case fault.IsTransient(err):
			_ = in.waitOut(ctx, &backoff, err) // It fails only when ctx has ended.
		case err == nil || !s.missedOutputs(ctx):
			return err
		}
	}
	return nil
}

func (in *Input) waitOut(ctx context.Context, backoff *fault.Backoff, outage error) error {
	in.log.Warnf("Will try again: %v", outage)
	in.metrics.retried()
	return backoff.Wait(ctx)
}

// ReadBatch implements service.BatchInput.
func (in *Input) ReadBatch(ctx context.Context) (service.MessageBatch, service.AckFunc, error) {
	select {
	case d := <-in.batches:
		return d.batch, d.ack, nil
	case <-in.stop.HasStoppedChan():
		return nil, nil, service.ErrEndOfInput
	case <-in.drained.SoftStopChan():
		return nil, nil, service.ErrEndOfInput
	case <-ctx.Done():
		return nil, nil, ctx.Err()
	}
}

// awaitDrained ends the input and waits until the pipeline has ended too.
func (in *Input) awaitDrained(ctx context.Context) error {
	in.drained.TriggerSoftStop()
	select {
	case <-in.drained.HasStoppedChan():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (in *Input) outputClosed(ctx context.Context) {
	in.drained.TriggerHasStopped()
	if in.drained.IsSoftStopSignalled() {
		in.awaitStopped(ctx)
	}
}

// Close implements service.BatchInput.
func (in *Input) Close(ctx context.Context) error {
	if !in.drained.IsSoftStopSignalled() {
		in.start.Do(in.stop.TriggerHasStopped)
		in.stop.TriggerSoftStop()
		in.awaitStopped(ctx)
	}
	return nil
}

func (in *Input) awaitStopped(ctx context.Context) {
	select {
	case <-in.stop.HasStoppedChan():
	case <-ctx.Done():
	}
}
