package delivery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/varve-cdc/varve/internal/event"

	"github.com/varve-cdc/varve/internal/fault"
)

const (
	requestInterval = 2 * time.Second
	closeTime       = 5 * time.Second
)

// session replicates from one connection to the source, starting at what the
// targets hold. It keeps nothing that a kill would lose.
type session struct {
	*Engine
	replication Replication
	pulse       *pulse
	source      Source
	outputs     []*Output
	keepers     []*keeper
	// at is the end of the last window, and requests are those not yet served.
	at       Checkpoint
	requests []Request
	// confirmed is the Serial of the last window that the source has heard of, or has started from.
	confirmed int64
	// hasUnsettledStart means that a Deferrer which is alone may yet lose the beginning of a table's history.
	hasUnsettledStart bool
	// progressed means that some window was stored.
	progressed bool
	// isRestarting means that it only finishes the window that is on its way.
	isRestarting bool
	// usedOwnStore means that the source keeps the position, since no output of ours was found.
	usedOwnStore bool
	// shownAside holds the tables that the metrics and the log have shown as set aside.
	shownAside map[event.TableName]bool
	// counting waits for the metrics to have every stored window.
	counting sync.WaitGroup
}

func (s *session) run(ctx context.Context, open Opener) (err error) {
	defer s.pulse.endSession()
	defer s.counting.Wait()
	s.source, err = open(ctx)
	if err != nil {
		return err
	}
	if s.pulse.takeOver() {
		s.Log.Info(fmt.Sprintf("Taking over the replication %q, since the process that ran it has gone", s.Settings.Name))
	}
	defer func() { s.close(ctx, err) }()
	if err := s.openStores(ctx); err != nil {
		return err
	}
	stopTending := s.startTending(ctx)
	err = s.settleAtEnd(ctx, s.replicate(ctx))
	stopTending(err == nil)
	if errors.Is(err, fault.ErrGap) {
		return cmp.Or(s.overtaken(ctx), err)
	}
	return err
}

func (s *session) close(ctx context.Context, cause error) {
	for _, k := range s.keepers {
		k.leavePending(ctx)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTime)
	defer cancel()
	// A part's session also ends when another process takes the part over, which is no stop.
	clean := s.Stopping() || cause == nil && s.replication.Part == ""
	for _, k := range s.keepers {
		if err := k.store.Close(ctx, clean); err != nil {
			s.Log.Warn(fmt.Sprintf("Closing %s: %v", k.place, err))
		}
	}
	s.source.Close()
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
	s.confirmed = from.Serial
	for _, k := range s.keepers {
		k.held.Notes = nil // They can be large, and are needed no more.
	}
	feed := s.newFeed()
	feed.shared = len(s.keepers) > 1
	feed.onFlow = func() {
		s.noteAnswer(theSource)
		s.pulse.flow()
	}
	s.pulse.watch(feed)
	return s.pump(ctx, feed, from, func(ctx context.Context, d *draft) error { return s.deliver(ctx, feed, d) })
}

func (s *session) newFeed() *Feed {
	feed := newFeed(s.Settings, s.Log, s.Metrics)
	feed.makesJSON = s.Pipeline.ReadsJSON()
	return feed
}

func (s *session) openStores(ctx context.Context) (err error) {
	s.outputs = s.Pipeline.Outputs(ctx)
	if err := s.makeKeepers(); err != nil {
		return err
	}
	for _, k := range s.keepers {
		k.held, err = k.load(ctx)
		if err != nil {
			return err
		}
	}
	// The source may forget what lies before the checkpoint that it starts from.
	if err := s.settle(ctx); err != nil {
		return err
	}
	s.requests, err = s.readRequests(ctx)
	return err
}

func (s *session) makeKeepers() error {
	if len(s.outputs) == 0 {
		if own := s.source.OwnStore(); own != nil {
			s.keepers = []*keeper{{store: own, place: "the position kept for outputs that are not varve's", session: s}}
			s.usedOwnStore = true
		}
		return nil
	}
	for _, output := range s.outputs {
		place := output.Target.Place()
		if slices.ContainsFunc(s.keepers, func(k *keeper) bool { return k.place == place }) {
			return fault.PipelineShape.Of(fmt.Errorf("two outputs write to %s, where they would share one position. "+
				"Give each its own schema or SQLite file, or use one output", place))
		}
		store := output.Target.Store(s.replication)
		s.keepers = append(s.keepers, &keeper{store: store, output: output, place: place, part: s.replication.Part, session: s})
	}
	// Every process commits in this order, so that the first target decides between two writers.
	// The last never has a window that another lacks, and so never has to take one back.
	slices.SortFunc(s.keepers, func(a, b *keeper) int {
		return cmp.Or(a.revocation()-b.revocation(), strings.Compare(a.place, b.place))
	})
	return nil
}

func (s *session) readRequests(ctx context.Context) (all []Request, err error) {
	for _, k := range s.keepers {
		requests, err := k.requests(ctx)
		if err != nil {
			return nil, err
		}
		all = append(all, requests...)
	}
	return all, nil
}

func (s *session) resume(from Stored) Resume {
	resume := Resume{Stored: from, Resync: s.requests, OnDivergence: cmp.Or(s.Settings.OnDivergence, s.defaultReaction())}
	for _, k := range s.keepers {
		resume.LastJoined = max(resume.LastJoined, k.held.Joined)
	}
	return resume
}

func (s *session) defaultReaction() Reaction {
	for _, output := range s.outputs {
		if _, isMirror := output.Target.(Mirror); isMirror {
			return Resync
		}
	}
	return Warn
}

// pump runs the source and hands each of its windows to deliver.
func (s *session) pump(ctx context.Context, feed *Feed, from Resume, deliver func(context.Context, *draft) error) error {
	runCtx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		feed.end(s.source.Run(runCtx, feed, from))
	}()
	defer func() {
		cancel()
		<-done
		if ahead := feed.takeAhead(); ahead != nil {
			ahead.sent.letOut(ctx)
		}
	}()

	poll := time.NewTicker(requestInterval)
	defer poll.Stop()
	timer := time.NewTimer(0)
	for ctx.Err() == nil {
		next, wait, ended := feed.take()
		if ended {
			return cmp.Or(s.finishPending(ctx), feed.err)
		}
		if next != nil {
			if err := deliver(ctx, next); err != nil {
				return err
			}
		}
		timer.Reset(wait)
		select {
		case <-feed.wake:
		case <-timer.C:
		case <-poll.C:
			if err := s.finishPendingWhileIdle(ctx); err != nil {
				return err
			}
			if s.defers() && !from.Repeat {
				if err := s.confirm(ctx); err != nil {
					return err
				}
			}
			if s.hasNewRequests(ctx) {
				return s.restart(ctx, feed)
			}
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// hasNewRequests reports whether someone has asked for a resync. It leaves an outage for the next commit to wait out.
func (s *session) hasNewRequests(ctx context.Context) bool {
	requests, err := s.readRequests(ctx)
	return err == nil && len(requests) > len(s.requests)
}

// restart stores a window that the pipeline has seen already, so that it need not see that again.
func (s *session) restart(ctx context.Context, feed *Feed) error {
	s.isRestarting = true
	if ahead := feed.takeAhead(); ahead != nil {
		return cmp.Or(s.deliver(ctx, feed, ahead), ErrRestart)
	}
	return ErrRestart
}
