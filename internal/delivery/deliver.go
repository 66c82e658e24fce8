package delivery

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/fault"
)

// stallTime is when a passage that has not come back is worth a warning.
const stallTime = 30 * time.Second

// deliver sends a window through the pipeline and commits it everywhere.
func (s *session) deliver(ctx context.Context, feed *Feed, d *draft) error {
	if d.sent != nil {
		defer d.sent.end()
	}
	end := d.end.Checkpoint()
	if end.Position < s.at.Position {
		return fmt.Errorf("the position ran backwards, from %s to %s", s.at.Position, end.Position)
	}
	nothingNew := d.isEmpty() && !d.interlude && end.Position == s.at.Position && end.State == s.at.State
	if nothingNew {
		return nil
	}
	end.Interlude = d.interlude
	end.Replay = nil
	end.CommitTime = cmp.Or(lastCommitTime(d.parcels), end.CommitTime)
	mayDefer, lagsFrom, err := s.prepareToDefer(ctx, end, d)
	if err != nil {
		return err
	}
	if d.interlude && len(s.keepers) > 1 {
		// Rows are kept out of a replay: it would show each target what the pipeline hides from it.
		end.Revocable = d.partOf
		if d.partOf == "" {
			end.Replay = replayOf(d.parcels)
		}
	}
	window := Window{Notes: d.lastNotes()}
	if d.interlude {
		window.Served = s.requests
		s.requests = nil
	}
	s.pulse.carry(earlier(time.Now(), earlier(s.pendingSince(), d.waitingSince())))
	trip := &trip{parcels: d.parcels, split: s.at.Split || end.Split, keepers: s.keepers, sent: d.sent, mayDefer: mayDefer}
	// A pending window was full, so the backlog is likely to last even if this one is not.
	if (d.isFull || s.hasPending()) && s.mayGiveHeadStart() {
		trip.backlog = feed
	}
	trip.mayOverlap = s.mayOverlap(d, end)
	trip.mayHoldBack = s.mayHoldBack(d, end)
	window.End = s.follow(end)
	window.End.LagsFrom = lagsFrom
	trip.windowFor = func(*keeper) Window { return window }
	if err := s.carry(ctx, trip); err != nil {
		return err
	}
	if !s.hasPending() {
		s.pulse.carry(time.Time{})
	}
	s.progressed = true
	return s.confirm(ctx)
}

// lastCommitTime is empty if no change has one.
func lastCommitTime(parcels []Parcel) string {
	for _, parcel := range slices.Backward(parcels) {
		if parcel.Event.CommitTime != "" && parcel.Event.Op != event.Define {
			return parcel.Event.CommitTime
		}
	}
	return ""
}

// follow numbers the checkpoint that comes after the last.
func (s *session) follow(end Checkpoint) Checkpoint {
	end.Serial = s.at.Serial + 1
	end.Token = rand.Text()
	end.LagsFrom = 0
	if end.CommitTime == "" {
		end.CommitTime = s.at.CommitTime
	}
	s.at = end
	return end
}

// trip is one window's way into some targets.
type trip struct {
	parcels []Parcel
	split   bool
	// mayDefer means that it need not be durable in one target before it goes into the next.
	mayDefer bool
	// mayOverlap means that the next window need not wait for its commit, and mayHoldBack that it may wait for the next.
	mayOverlap, mayHoldBack bool
	// sent is the first passage, if that is on its way already.
	sent *departure
	// backlog is set if its next window may have a head start.
	backlog *Feed
	// keepers are those that have yet to store it.
	keepers   []*keeper
	windowFor func(*keeper) Window
	// cuts says from which parcel on each keeper sets a table aside.
	cuts map[*keeper][]cut
}

// carry has each keeper store what the pipeline makes of the parcels. After
// a table is set aside, they go through the pipeline again, without its rows.
func (s *session) carry(ctx context.Context, t *trip) error {
	for {
		l := t.load(s.Settings.Name)
		err := s.pass(ctx, t, l.parcels, func(arrived map[*Output][]Arrival) error {
			if t.backlog == nil {
				return s.store(ctx, t, l, arrived)
			}
			return s.withHeadStart(ctx, t.backlog, func() error { return s.store(ctx, t, l, arrived) })
		})
		if err == nil {
			s.count(l.parcels, t.backlog != nil)
			s.showAside(t.parcels)
			return nil
		}
		if s.Settings.SetsAside && s.setAside(t, l, err) {
			continue
		}
		if fault.CodeOf(err) == fault.Processor {
			return fmt.Errorf("%w. Nothing of its batch was stored; fix the processor and start again", err)
		}
		return err
	}
}

// count tells the metrics of a window that every keeper has taken.
func (s *session) count(parcels []Parcel, hasBacklog bool) {
	switch {
	case s.hasPending():
		// It is counted once it is stored.
	case hasBacklog:
		s.countLater(parcels)
	default:
		s.Metrics.Stored(parcels)
	}
}

// countLater does not keep the next window waiting.
func (s *session) countLater(parcels []Parcel) {
	s.counting.Go(func() { s.Metrics.Stored(parcels) })
}

// store takes each keeper off the trip once it has the window.
func (s *session) store(ctx context.Context, t *trip, l *load, arrived map[*Output][]Arrival) error {
	windows := make([]Window, len(t.keepers))
	for i, k := range t.keepers {
		windows[i] = t.windowFor(k)
		if k.output == nil {
			continue
		}
		var err error
		windows[i].Events, err = k.output.arrange(l.parcels, arrived[k.output], k.held.Joined, l.unwanted[k])
		if err != nil {
			return err
		}
	}
	for _, w := range windows {
		k := t.keepers[0]
		isPending := t.mayOverlap && k.overlap(ctx, w, l.parcels) || t.mayHoldBack && k.holdBack(w, l.parcels)
		if !isPending {
			if err := k.commitAside(ctx, w, l.aside[k]); err != nil {
				return blame(err, k, arrived[k.output])
			}
		}
		if !t.mayDefer {
			if err := k.settle(ctx); err != nil {
				return err
			}
		}
		t.keepers = t.keepers[1:]
	}
	return nil
}

// pass sends parcels through the pipeline, again if an output that is not ours
// refuses them, and then calls store with what has reached our outputs.
func (s *session) pass(ctx context.Context, t *trip, parcels []Parcel, store func(map[*Output][]Arrival) error) error {
	if len(parcels) == 0 {
		if err := s.Pipeline.Vouch(s.outputs); err != nil {
			return err
		}
		return store(nil)
	}
	var backoff fault.Backoff
	for {
		refusal, err := s.passOnce(ctx, t, parcels, store)
		if err != nil {
			return err
		}
		if refusal == nil {
			s.noteAnswer(thePipeline)
			return nil
		}
		if err := s.finishPending(ctx); err != nil {
			return err
		}
		if err := s.waitOut(ctx, &backoff, thePipeline, fmt.Errorf("an output refused a batch: %w", fault.Private(refusal))); err != nil {
			return err
		}
	}
}

func (s *session) passOnce(ctx context.Context, t *trip, parcels []Parcel, store func(map[*Output][]Arrival) error) (refusal, err error) {
	sent := t.sent
	t.sent = nil
	var answer answer
	if sent != nil {
		defer sent.end()
		answer, err = s.travel(ctx, sent.Passage, sent.handedOver)
	} else {
		passage := newPassage(parcels, t.split)
		defer passage.settle()
		answer, err = s.travel(ctx, passage, func() error { return s.Pipeline.Send(ctx, passage) })
	}
	if err != nil {
		return nil, err
	}
	if answer.failure != nil || answer.refusal != nil {
		return answer.refusal, answer.failure
	}
	if err := s.Pipeline.Vouch(s.outputs); err != nil {
		return nil, err
	}
	if err := s.checkOutputs(answer.arrived); err != nil {
		return nil, err
	}
	return nil, store(answer.arrived)
}

func (s *session) travel(ctx context.Context, passage *Passage, handOver func() error) (answer, error) {
	stalled := time.AfterFunc(stallTime, func() {
		cause := fmt.Sprintf("A batch has been in the pipeline for over %s. An output may be down, or lack a `period` in its `batching`, "+
			"which it needs since varve sends one batch at a time [%s]", stallTime, fault.Outage)
		s.Log.Warn(cause)
		s.pulse.startOutage(thePipeline, cause)
	})
	defer stalled.Stop()
	if err := handOver(); err != nil {
		return answer{}, err
	}
	if err := s.finishPendingIfSlow(ctx, passage); err != nil {
		return answer{}, err
	}
	return passage.await(ctx)
}

func (s *session) checkOutputs(arrived map[*Output][]Arrival) error {
	for output := range arrived {
		if !slices.Contains(s.outputs, output) {
			return fault.PipelineShape.Of(errors.New(output.Target.Place() + " is outside this stream, so the input cannot resume from it. " +
				"Put the output into the stream's own config, not into a shared resource"))
		}
	}
	return nil
}
