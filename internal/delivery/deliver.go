package delivery

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/fault"
)

const (
	// deferTime is how long a buffer could plausibly sit on a message.
	deferTime = time.Minute
	stallTime = 30 * time.Second
)

// outcome is what reached each output.
type outcome map[*Output][]*event.Event

type uncommitted struct {
	Window
	arrived outcome
}

// deliver sends a window through the pipeline and commits it everywhere.
func (s *session) deliver(ctx context.Context, window *span) error {
	w := Window{Notes: Notes{}, End: window.end.Checkpoint()}
	if w.End.Position < s.at.Position {
		return fmt.Errorf("the position ran backwards, from %s to %s", s.at.Position, w.End.Position)
	}
	if len(window.items) == 0 && !window.interlude && w.End.Position == s.at.Position && w.End.State == s.at.State {
		return nil
	}
	w.End.Interlude, w.End.Replay = window.interlude, nil
	sent := false
	for _, it := range window.items {
		if it.event == nil {
			w.Notes[it.key] = it.value
			continue
		}
		sent = true
		if it.event.CommitTime != "" {
			w.End.CommitTime = it.event.CommitTime
		}
		if window.interlude && len(s.keepers) > 1 {
			w.End.Replay = append(w.End.Replay, string(it.body))
		}
	}
	if window.interlude {
		w.Served, s.requests = s.requests, nil
	}
	return s.fly(ctx, window.items, s.at.Split || w.End.Split, func(arrived outcome) error {
		w.End = s.follow(w.End)
		// Messages that vanished were either dropped or buffered. Until an
		// output has shown that acks wait for it, their position waits.
		if len(s.outputs) > 0 && !s.acksWait.Load() && (sent || len(s.deferred) > 0) {
			if len(s.deferred) == 0 {
				s.deferredSince = time.Now()
			}
			s.deferred = append(s.deferred, uncommitted{w, arrived})
			return nil
		}
		if err := s.release(ctx); err != nil {
			return err
		}
		if err := s.commit(ctx, w, arrived); err != nil {
			return err
		}
		s.metrics.stored(window.items, w.End)
		return nil
	})
}

func (s *session) release(ctx context.Context) error {
	for ; len(s.deferred) > 0; s.deferred = s.deferred[1:] {
		if err := s.commit(ctx, s.deferred[0].Window, s.deferred[0].arrived); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) commit(ctx context.Context, w Window, arrived outcome) error {
	for _, k := range s.keepers {
		w.Events = arrived[k.output]
		if err := k.commit(ctx, w); err != nil {
			return err
		}
	}
	s.progressed = true
	if w.Abandon {
		return nil
	}
	return s.source.Confirm(ctx, w.End)
}

// catchUp gives targets the items, and then the very state that lead holds.
func (s *session) catchUp(ctx context.Context, behind []*keeper, lead Stored, items []item, abandon bool) error {
	return s.fly(ctx, items, behind[0].held.Split || lead.Split, func(arrived outcome) error {
		for _, k := range behind {
			notes := Notes{}
			for key := range k.held.Notes {
				notes[key] = ""
			}
			maps.Copy(notes, lead.Notes)
			if err := k.commit(ctx, Window{Abandon: abandon, Events: arrived[k.output], Notes: notes, End: lead.Checkpoint}); err != nil {
				return err
			}
		}
		return nil
	})
}

func parseReplay(replay []string) ([]item, error) {
	items := make([]item, len(replay))
	for i, text := range replay {
		e, err := event.Parse(text)
		if err != nil {
			return nil, fmt.Errorf("reading the stored position: %w", err)
		}
		items[i] = item{event: e, body: []byte(text)}
	}
	return items, nil
}

// fly sends the items' events through the pipeline, again if an output that is
// not ours refuses them, and then calls land with what reached our outputs.
func (s *session) fly(ctx context.Context, items []item, split bool, land func(outcome) error) error {
	if !slices.ContainsFunc(items, func(it item) bool { return it.event != nil }) {
		return s.land(nil, land)
	}
	var backoff fault.Backoff
	for {
		f := newFlight(s.Input, split)
		refusal, err := s.travel(ctx, f, items)
		if err == nil {
			var arrived outcome
			if arrived, err = f.outcome(items, s.outputs); err == nil && refusal == nil {
				err = s.land(arrived, land)
			}
		}
		close(f.settled)
		if err != nil || refusal == nil {
			return err
		}
		if err := s.waitOut(ctx, &backoff, fmt.Errorf("an output refused a batch: %w", refusal)); err != nil {
			return err
		}
	}
}

func (s *session) travel(ctx context.Context, f *flight, items []item) (refusal, err error) {
	batches, next := s.batches, departure{f.messages(items), f.ack}
	stalled := time.After(stallTime)
	for {
		select {
		case batches <- next:
			batches, next = nil, departure{}
		case refusal := <-f.verdict:
			return refusal, nil
		case <-stalled:
			s.log.Warnf("A batch has been in the pipeline for %s. varve sends one at a time, so any `batching` of an output needs a `period`", stallTime)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (s *session) land(arrived outcome, land func(outcome) error) error {
	if s.hub.hasMore(s.outputs) {
		return ErrRestart
	}
	for o := range arrived {
		if !slices.Contains(s.outputs, o) {
			return errors.New(o.target.Place() + " is outside this stream, so the input cannot resume from it. Put the output into the stream's own config, not into a shared resource")
		}
	}
	return land(arrived)
}
