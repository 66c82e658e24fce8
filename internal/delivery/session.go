package delivery

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/varve-cdc/varve/internal/fault"
)

const (
	requestInterval = 2 * time.Second
	closeTime       = 5 * time.Second
	// lateOutputTime is the patience for an output that would explain an error.
	lateOutputTime = time.Second
)

// session replicates from one connection to the source, starting at what the
// targets hold. It keeps nothing that a kill would lose.
type session struct {
	*Input
	replication Replication
	source      Source
	outputs     []*Output
	keepers     []*keeper
	// at is the end of the last window, and requests are those not yet served.
	at       Checkpoint
	requests []Request
	// deferred are windows that wait for proof that no buffer holds their messages.
	deferred      []uncommitted
	deferredSince time.Time
	progressed    bool
	usedOwnStore  bool
}

func (s *session) run(ctx context.Context, open Opener) (err error) {
	if s.source, err = open(ctx); err != nil {
		return err
	}
	defer func() {
		closeCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTime)
		defer cancel()
		for _, k := range s.keepers {
			if closeErr := k.store.Close(closeCtx, s.replication.Part == "" && err == nil || s.stop.IsSoftStopSignalled()); closeErr != nil {
				s.log.Warnf("Closing %s: %v", k.place, closeErr)
			}
		}
		s.source.Close()
	}()
	if err := s.openStores(ctx); err != nil {
		return err
	}
	if err = s.replicate(ctx); errors.Is(err, fault.ErrGap) {
		return cmp.Or(s.overtaken(ctx), err)
	}
	return err
}

// overtaken fails if another process has written since the targets were read.
// What looked like a gap may then be its progress.
func (s *session) overtaken(ctx context.Context) error {
	for _, k := range s.keepers {
		if now, err := k.store.Peek(ctx); err == nil && now.Serial > k.held.Serial {
			return k.overtaken(now)
		}
	}
	return nil
}

func (s *session) replicate(ctx context.Context) error {
	from, err := s.level(ctx)
	if err != nil {
		return err
	}
	feed := newFeed(s.settings, s.log, s.metrics)
	feed.shared = len(s.keepers) > 1
	if err := s.pump(ctx, feed, from, s.deliver); err != nil || len(s.deferred) == 0 {
		return err
	}
	if err := s.awaitDrained(ctx); err != nil {
		return err
	}
	return s.release(ctx)
}

func (s *session) openStores(ctx context.Context) error {
	s.outputs = s.hub.awaitOutputs(ctx, s.built.Add(buildTime))
	for _, o := range s.outputs {
		place := o.target.Place()
		if slices.ContainsFunc(s.keepers, func(k *keeper) bool { return k.place == place }) {
			return fmt.Errorf("two outputs write to %s, where they would share one position. Give each its own schema or SQLite file, or use one output", place)
		}
		s.keepers = append(s.keepers, &keeper{store: o.target.Store(s.replication), output: o, place: place, part: s.replication.Part, input: s.Input})
	}
	slices.SortFunc(s.keepers, func(a, b *keeper) int { return strings.Compare(a.place, b.place) })
	if len(s.outputs) == 0 {
		if own := s.source.OwnStore(); own != nil {
			s.keepers, s.usedOwnStore = []*keeper{{store: own, place: "the position kept for outputs that are not varve's", input: s.Input}}, true
		}
	}
	for _, k := range s.keepers {
		var err error
		if k.held, err = k.load(ctx); err != nil {
			return err
		}
	}
	var err error
	s.requests, err = s.readRequests(ctx)
	return err
}

func (s *session) readRequests(ctx context.Context) (all []Request, err error) {
	for _, k := range s.keepers {
		requests, err := k.store.Requests(ctx)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", k.place, err)
		}
		all = append(all, requests...)
	}
	return all, nil
}

// missedOutputs reports whether the session failed for starting before Benthos
// had built the outputs.
func (s *session) missedOutputs(ctx context.Context) bool {
	return s.usedOwnStore && len(s.hub.awaitOutputs(ctx, s.built.Add(buildTime+lateOutputTime))) > 0
}

func (s *session) resume(from Stored) Resume {
	reaction := s.settings.onDivergence
	if reaction == "" {
		reaction = Warn
		if slices.ContainsFunc(s.outputs, func(o *Output) bool { _, ok := o.target.(Mirror); return ok }) {
			reaction = Resync
		}
	}
	return Resume{Stored: from, Resync: s.requests, OnDivergence: reaction}
}

// pump runs the source and hands each of its windows to deliver.
func (s *session) pump(ctx context.Context, feed *Feed, from Resume, deliver func(context.Context, *span) error) error {
	runCtx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		feed.end(s.source.Run(runCtx, feed, from))
	}()
	defer func() { cancel(); <-done }()

	poll := time.NewTicker(requestInterval)
	defer poll.Stop()
	timer := time.NewTimer(0)
	for {
		next, wait, ended := feed.take()
		if ended {
			return feed.err
		}
		if next != nil && ctx.Err() == nil {
			if err := deliver(ctx, next); err != nil {
				return err
			}
		}
		timer.Reset(wait)
		select {
		case <-feed.wake:
		case <-timer.C:
		case <-poll.C:
			if err := s.poll(ctx); err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// poll restarts the session when someone has asked for a resync. It ignores an
// outage, which the next commit waits out.
func (s *session) poll(ctx context.Context) error {
	if len(s.deferred) > 0 && time.Since(s.deferredSince) > deferTime {
		return s.release(ctx)
	}
	// The target still lists a request whose window is deferred.
	known := len(s.requests)
	for _, w := range s.deferred {
		known += len(w.Served)
	}
	if requests, err := s.readRequests(ctx); err == nil && len(requests) > known {
		return ErrRestart
	}
	return nil
}

// level brings every target to the same checkpoint, outside any snapshot.
func (s *session) level(ctx context.Context) (Resume, error) {
	if len(s.keepers) == 0 {
		return s.resume(Stored{}), nil
	}
	lead := slices.MaxFunc(s.keepers, func(a, b *keeper) int { return int(a.held.Serial - b.held.Serial) })
	from := s.resume(lead.held)
	var behind []*keeper
	for _, k := range s.keepers {
		switch {
		case k.held.Token == lead.held.Token:
		case from.ResyncsAll():
			if err := s.skipAhead(ctx, k, lead.held); err != nil {
				return from, err
			}
		case k.held.Serial == lead.held.Serial-1:
			behind = append(behind, k)
		default:
			return from, fault.Gap(fmt.Sprintf("%s does not hold what %s holds: it is new, was left out of a run, or was restored from a backup", k.place, lead.place))
		}
	}
	if len(behind) > 0 {
		return from, s.repeat(ctx, behind, lead.held)
	}
	s.at = lead.held.Checkpoint
	if s.at.Snapshot != nil {
		s.log.Infof("Discarding the unfinished snapshot of %s", s.at.Snapshot.Table)
		end := s.at
		end.Snapshot = nil
		if err := s.commit(ctx, Window{Abandon: true, End: s.follow(end)}, nil); err != nil {
			return from, err
		}
		from.Checkpoint = s.at
	}
	return from, nil
}

// skipAhead moves a target over what it has missed, which a resync is about to replace.
func (s *session) skipAhead(ctx context.Context, k *keeper, lead Stored) error {
	var items []item
	if source, ok := s.source.(Restarter); ok {
		events, err := source.Restart(k.held, lead)
		if err != nil {
			return err
		}
		for _, e := range events {
			e.Source = s.settings.Name
			items = append(items, item{event: e, body: e.AppendJSON(nil)})
		}
	}
	return s.catchUp(ctx, []*keeper{k}, lead, items, true)
}

// follow numbers the checkpoint that comes after the last.
func (s *session) follow(end Checkpoint) Checkpoint {
	end.Serial, end.Token = s.at.Serial+1, rand.Text()
	if end.CommitTime == "" {
		end.CommitTime = s.at.CommitTime
	}
	s.at = end
	return end
}

// repeat gives the last window to the targets that missed it, and restarts.
func (s *session) repeat(ctx context.Context, behind []*keeper, lead Stored) error {
	s.log.Infof("Repeating the last batch for %s", behind[0].place)
	var err error
	switch {
	case lead.Interlude:
		var items []item
		if items, err = parseReplay(lead.Replay); err == nil {
			err = s.catchUp(ctx, behind, lead, items, false)
		}
	case lead.Position == behind[0].held.Position:
		err = s.catchUp(ctx, behind, lead, nil, true)
	default:
		feed, from := newFeed(s.settings, s.log, s.metrics), s.resume(behind[0].held)
		feed.repeat, from.Repeat, from.Resync = &lead.Checkpoint, true, nil
		s.at = from.Checkpoint
		err = s.pump(ctx, feed, from, func(ctx context.Context, window *span) error {
			return s.catchUp(ctx, behind, lead, window.items, false)
		})
		if err == nil {
			err = fault.Gap(fmt.Sprintf("the source ends before the position that another output has stored, so %s cannot catch up", behind[0].place))
		}
	}
	if err == nil || errors.Is(err, errRepeated) {
		return ErrRestart
	}
	return err
}
