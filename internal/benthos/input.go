package benthos

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varve-cdc/varve/internal/fault"

	"github.com/Jeffail/shutdown"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/varve-cdc/varve/internal/delivery"
)

const (
	// buildTime is how long Benthos gets to build the outputs. One that comes
	// later costs a restart of the session, and nothing else.
	buildTime = 200 * time.Millisecond
	// lateOutputTime is the further patience for an output that would explain an error.
	lateOutputTime = time.Second
)

// input is a service.BatchInput to Benthos, and a delivery.Pipeline to the engine.
type input struct {
	origin delivery.Origin
	engine *delivery.Engine
	res    *service.Resources
	hub    *hub
	built  time.Time
	// outputResources holds the labels of the config's output resources.
	outputResources []string
	// isStrict means that outputs which are not ours reject a message that a processor failed on.
	isStrict bool
	shortcut Shortcut
	received *service.MetricCounter

	start      sync.Once
	stop       *shutdown.Signaller
	departures chan departure
	// committing holds the batches that are acknowledged and perhaps not stored yet. A shutdown waits for them, so that they need not be sent again.
	committing acknowledged
	// isParsed is set once a message has reached a component of ours in parsed form.
	isParsed atomic.Bool

	// These belong to the goroutine of Connect and ReadBatch.
	held       *departure
	shownCause string
}

type departure struct {
	batch   service.MessageBatch
	passage *delivery.Passage
}

func newInput(res *service.Resources, origin delivery.Origin) (*input, error) {
	place, err := inspect(res)
	if err != nil {
		return nil, err
	}
	if err := place.manager.watchBuffers(); err != nil {
		return nil, err
	}
	outputResources, err := place.manager.outputResources()
	if err != nil {
		return nil, err
	}
	in := &input{
		origin:          origin,
		res:             res,
		hub:             hubOf(res, place.stream),
		built:           time.Now(),
		outputResources: outputResources,
		isStrict:        place.manager.isStrict(),
		shortcut:        takeShortcut(place),
		received:        res.Metrics().NewCounter("input_received"),
		stop:            shutdown.NewSignaller(),
		departures:      make(chan departure),
	}
	in.engine = &delivery.Engine{
		Settings: origin.Settings(),
		Pipeline: in,
		Log:      res.Logger(),
		Metrics:  newMetrics(res.Metrics(), origin.Settings().Name),
		Stopping: in.stop.IsSoftStopSignalled,
	}
	// A stream's own input is built before all else of it. An input inside another may be built at any time.
	if place.isStreamsInput() {
		in.hub.startStream()
	}
	return in, nil
}

// Connect implements service.BatchInput. The engine waits outages out, since Benthos would also
// retry what can never succeed. This only has Benthos's /ready follow the engine's health.
func (in *input) Connect(ctx context.Context) error {
	in.start.Do(func() { go in.run() })
	for {
		report, changed := in.engine.Health.Watch()
		if report.State == delivery.Running {
			return nil
		}
		// Benthos logs each error, so it gets a cause once.
		if report.Cause != "" && report.Cause != in.shownCause {
			in.shownCause = report.Cause
			return service.NewErrBackOff(fmt.Errorf("%s: %s", report.State, report.Cause), time.Millisecond)
		}
		select {
		case <-changed:
		case next := <-in.departures:
			in.held = &next // Only a batch that passes can show that an outage is over.
			return nil
		case <-in.stop.HasStoppedChan():
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (in *input) run() {
	defer in.stop.TriggerHasStopped()
	ctx, cancel := in.stop.SoftStopCtx(context.Background())
	defer cancel()
	// Benthos would build output resources at their first message: too late to resume from them.
	for _, label := range in.outputResources {
		// One that cannot be built is reported by whatever refers to it.
		_ = in.res.AccessOutput(ctx, label, func(*service.ResourceOutput) {})
	}
	if err := in.engine.Run(ctx, in.origin); err != nil {
		halt(in.res.Logger(), err)
	}
}

// ReadBatch implements service.BatchInput.
func (in *input) ReadBatch(ctx context.Context) (service.MessageBatch, service.AckFunc, error) {
	next, err := in.nextDeparture(ctx)
	if err != nil {
		return nil, nil, err
	}
	passage := next.passage
	acknowledge := func(ctx context.Context, refusal error) error {
		if err := in.failureBehind(refusal); err != nil {
			passage.Fail(err)
		}
		passage.Acknowledge(refusal)
		// Waiting here would keep Benthos from letting go of the messages.
		in.committing.add(passage.Settled(), ctx.Done())
		return nil
	}
	return next.batch, acknowledge, nil
}

func (in *input) nextDeparture(ctx context.Context) (departure, error) {
	in.shownCause = ""
	if held := in.held; held != nil {
		in.held = nil
		return *held, nil
	}
	for {
		report, changed := in.engine.Health.Watch()
		if report.State != delivery.Running && !in.stop.IsHasStoppedSignalled() {
			return departure{}, service.ErrNotConnected
		}
		select {
		case next := <-in.departures:
			return next, nil
		case <-changed:
		case <-in.stop.HasStoppedChan():
			return departure{}, service.ErrEndOfInput
		case <-ctx.Done():
			return departure{}, ctx.Err()
		}
	}
}

// failureBehind returns the processor's failure that caused a refusal, if one did.
// Benthos has no type for that error, so only its words tell it from an outage.
// Without error_handling.strict they come from reject_errored, which asks for a retry.
func (in *input) failureBehind(refusal error) error {
	if !in.isStrict || refusal == nil || !strings.Contains(refusal.Error(), "due to failed processing") {
		return nil
	}
	return fault.Processor.Of(fmt.Errorf("a processor failed on a message: %w", fault.Private(refusal)))
}

// Close implements service.BatchInput.
func (in *input) Close(ctx context.Context) error {
	in.start.Do(in.stop.TriggerHasStopped) // In case it never ran.
	in.committing.wait()
	in.stop.TriggerSoftStop()
	select {
	case <-in.stop.HasStoppedChan():
	case <-ctx.Done():
	}
	return nil
}

// Outputs implements delivery.Pipeline.
func (in *input) Outputs(ctx context.Context) []*delivery.Output {
	return in.hub.awaitOutputs(ctx, in.built.Add(buildTime))
}

// AwaitLateOutputs implements delivery.Pipeline.
func (in *input) AwaitLateOutputs(ctx context.Context) bool {
	return len(in.hub.awaitOutputs(ctx, in.built.Add(buildTime+lateOutputTime))) > 0
}

// Send implements delivery.Pipeline.
func (in *input) Send(ctx context.Context, passage *delivery.Passage) error {
	warnOfMappedRenames(in.res.Logger(), passage.Parcels)
	select {
	case in.departures <- departure{in.batchOf(passage), passage}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (in *input) batchOf(passage *delivery.Passage) service.MessageBatch {
	if in.shortcut != Envelope {
		return messagesOf(passage, &in.isParsed)
	}
	countEnclosed(in.received, len(passage.Parcels))
	return service.MessageBatch{envelopeOf(passage)}
}

// ReadsJSON implements delivery.Pipeline.
func (in *input) ReadsJSON() bool { return in.shortcut == NoShortcut }

// Vouch implements delivery.Pipeline.
func (in *input) Vouch(known []*delivery.Output) error { return in.hub.vouch(known) }
