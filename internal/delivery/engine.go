package delivery

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/fault"
)

// ErrRestart ends a session so that the next can start from what is stored.
var ErrRestart = errors.New("restart")

// Pipeline is what stands between an input and its outputs. It may repeat,
// reorder, split, delay and drop events, as long as it acknowledges a passage
// only after the last of them has arrived.
type Pipeline interface {
	// Outputs returns those of ours that the pipeline has so far.
	Outputs(ctx context.Context) []*Output
	// AwaitLateOutputs reports whether any turn up after Outputs has found none.
	AwaitLateOutputs(ctx context.Context) bool
	// ReadsJSON is false if the JSON of rows need not be made for it.
	ReadsJSON() bool
	// Send returns once the pipeline has taken the passage, which is never empty.
	Send(ctx context.Context, passage *Passage) error
	// Vouch comes before each commit. It returns ErrRestart if the outputs are not
	// the known ones any more, and another error if acknowledgements do not wait for them.
	Vouch(known []*Output) error
}

// Output is one of our outputs in a pipeline. Its address is its identity.
type Output struct {
	Target Target
	// NeverRetried means that the pipeline cannot send it an event twice. Equal
	// events are then what a mapping has made, and are all stored.
	NeverRetried bool
	// inUse keeps a Report from being written beside a window, with which it could deadlock.
	// An overlapped commit is outside it: PostgreSQL locks only the rows that are written.
	inUse sync.RWMutex
}

// Logger takes messages for the user.
type Logger interface {
	Info(message string)
	Warn(message string)
}

// Metrics is told what an engine does.
type Metrics interface {
	Retried()
	// DroppedRepeat counts a record that the source sent again.
	DroppedRepeat()
	ShowDiverged(table event.TableName, diverged bool)
	// ShowProgress is told of a snapshot as it goes. At its end, Estimate is Rows.
	ShowProgress(p Progress)
	// ShowSetAside says whether any output skips the table.
	ShowSetAside(table event.TableName, isAside bool)
	// Stored may be called for several windows at once.
	Stored(parcels []Parcel)
	// ShowHealth is told once a second, and of each change.
	ShowHealth(r Report)
}

// Origin is a configured input.
type Origin interface {
	Settings() Settings
	// Drive runs the input's replications, by Engine.Replicate, until they end.
	Drive(ctx context.Context, engine *Engine) error
}

// Engine delivers the changes of one input.
type Engine struct {
	Settings Settings
	Pipeline Pipeline
	Log      Logger
	Metrics  Metrics
	// Stopping reports whether the process has been asked to stop.
	Stopping func() bool
	Health   Health
}

// Run drives an input until it ends, and keeps its Report known. Without a failure, it returns nil.
func (e *Engine) Run(ctx context.Context, origin Origin) error {
	finish := e.startReporting(ctx)
	err := origin.Drive(ctx, e)
	switch {
	case ctx.Err() != nil:
		finish("it was asked to", false)
		err = nil // Whatever the stop has interrupted is no failure.
	case err != nil:
		finish(fault.DescribeInPublic(err, fault.Source), true)
	default:
		finish("it reached the end of its input", false)
	}
	return err
}

// Replicate runs sessions until one ends the input, fails for good, or ctx ends.
func (e *Engine) Replicate(ctx context.Context, part string, open Opener) error {
	pulse := e.Health.join(part)
	defer pulse.leave()
	ctx = context.WithValue(ctx, pulseKey{}, pulse)
	shownAside := map[event.TableName]bool{}
	var backoff fault.Backoff
	for ctx.Err() == nil {
		s := &session{Engine: e, replication: Replication{e.Settings.Name, part}, pulse: pulse, shownAside: shownAside}
		err := s.run(ctx, open)
		if s.progressed {
			backoff = fault.Backoff{}
		}
		switch {
		case ctx.Err() != nil, errors.Is(err, ErrRestart):
			continue
		case fault.IsTransient(err):
			_ = s.waitOut(ctx, &backoff, theSource, err) // It fails only when ctx has ended.
		case err != nil && s.usedOwnStore && e.Pipeline.AwaitLateOutputs(ctx):
			// The session looked for its position in the wrong place, which explains the error.
			continue
		default:
			return err
		}
	}
	return nil
}

// waitOut pauses after an outage of the source, the pipeline or a target's place.
func (s *session) waitOut(ctx context.Context, backoff *fault.Backoff, of string, outage error) error {
	s.noteOutage(of, outage)
	s.Metrics.Retried()
	return backoff.Wait(ctx)
}

func (s *session) noteOutage(of string, outage error) {
	outage = fault.Transient(outage)
	s.Log.Warn("Will try again: " + fault.Describe(outage, fault.Outage))
	s.pulse.startOutage(of, fault.DescribeInPublic(outage, fault.Outage))
}

func (s *session) noteAnswer(of string) {
	if lasted, hadOutage := s.pulse.endOutage(of); hadOutage {
		s.Log.Info(fmt.Sprintf("Recovered after %s: %s works again", lasted.Round(100*time.Millisecond), of))
	}
}
