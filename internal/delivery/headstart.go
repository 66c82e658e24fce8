package delivery

import (
	"context"
	"slices"
	"sync"
)

// With a backlog, the next window goes through the pipeline while this one commits. Outputs only
// collect, so that changes nothing of what is stored, or in what order. Only a full window gets
// this head start: one that is cut early would keep later changes waiting for another commit.

// mayGiveHeadStart is false where a window may have to pass again without a table, which must come before the next.
func (s *session) mayGiveHeadStart() bool {
	holdsAside := func(k *keeper) bool { return len(k.held.Aside) > 0 }
	return len(s.outputs) > 0 && !s.isRestarting && !s.Settings.SetsAside && !slices.ContainsFunc(s.keepers, holdsAside)
}

// departure is a passage with a head start, which is being handed to the pipeline or has been.
type departure struct {
	*Passage
	cancel context.CancelFunc
	// over is closed when Send has returned err.
	over chan struct{}
	err  error
}

// depart does not wait, since a pipeline that is shutting down takes nothing more.
func (s *session) depart(ctx context.Context, parcels []Parcel, split bool) *departure {
	ctx, cancel := context.WithCancel(ctx)
	d := &departure{Passage: newPassage(parcels, split), cancel: cancel, over: make(chan struct{})}
	go func() {
		defer close(d.over)
		d.err = s.Pipeline.Send(ctx, d.Passage)
	}()
	return d
}

// handedOver waits until the pipeline has the passage.
func (d *departure) handedOver() error {
	<-d.over
	return d.err
}

// end gives the passage up, unless it has been stored. It may be called again.
func (d *departure) end() {
	d.cancel()
	<-d.over
	d.settle()
}

// letOut gives the passage up, and lets it leave the pipeline first: the next session's
// windows would otherwise pass it there, and outputs that are not ours get it after newer changes.
func (d *departure) letOut(ctx context.Context) {
	defer d.end()
	d.cancel()
	if d.handedOver() == nil {
		ctx, cancel := context.WithTimeout(ctx, closeTime)
		defer cancel()
		_, _ = d.await(ctx) // Nothing of it is stored, whatever the answer.
	}
}

// withHeadStart runs commit, and meanwhile sends the feed's next window if that is or becomes full.
func (s *session) withHeadStart(ctx context.Context, feed *Feed, commit func() error) error {
	followsSplit := s.at.Split
	committed := make(chan struct{})
	var lookout sync.WaitGroup
	lookout.Go(func() {
		if next := feed.awaitFull(committed); next != nil {
			next.sent = s.depart(ctx, next.parcels, followsSplit || next.end.Checkpoint().Split)
		}
	})
	defer lookout.Wait()
	defer close(committed)
	return commit()
}

// awaitFull lets the source go on past a full window, which take then gives first. It returns nil once over is closed.
func (f *Feed) awaitFull(over <-chan struct{}) *draft {
	for {
		if full := f.advanceFull(); full != nil {
			return full
		}
		select {
		case <-f.wake:
		case <-over:
			return nil
		}
	}
}

func (f *Feed) advanceFull() *draft {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.sealed == nil || !f.sealed.isFull {
		return nil
	}
	f.ahead = f.sealed
	f.sealed = nil
	signal(f.taken)
	return f.ahead
}

// takeAhead returns the window that has had a head start, or nil.
func (f *Feed) takeAhead() *draft {
	f.mu.Lock()
	defer f.mu.Unlock()
	ahead := f.ahead
	f.ahead = nil
	return ahead
}
