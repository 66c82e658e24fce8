package delivery

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/varve-cdc/varve/internal/fault"
)

// keeper is a store with what it is known to hold. It waits out outages in
// place, so that the source's connection and the window survive them.
type keeper struct {
	store Store
	// output is nil for the source's own store.
	output  *Output
	place   string
	part    string
	held    Stored
	session *session
	// needsLoad is set after a refusal that did not end the session.
	needsLoad bool
	// pending is the last window, until it is surely stored.
	pending *pendingWindow
	// oneByOneSince is when an overlap or a pair last failed.
	oneByOneSince time.Time
}

// ask makes one call of the store.
func (k *keeper) ask(call func() error) error {
	if k.output != nil {
		k.output.inUse.RLock()
		defer k.output.inUse.RUnlock()
	}
	if err := call(); err != nil {
		return fault.Target.Unless(fmt.Errorf("%s: %w", k.place, err))
	}
	return nil
}

// silenceTime is how long a store may take to list its requests before it counts as down.
const silenceTime = 10 * time.Second

// requests is also how an outage shows while there is nothing to commit.
func (k *keeper) requests(ctx context.Context) (requests []Request, err error) {
	ctx, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		if fault.Sleep(ctx, silenceTime) == nil {
			k.session.noteOutage(k.place, fmt.Errorf("%s has not answered for %s", k.place, silenceTime))
		}
	})
	err = k.ask(func() (err error) {
		requests, err = k.store.Requests(ctx)
		return err
	})
	isStopping := ctx.Err() != nil
	cancel()
	watcher.Wait()
	if err == nil {
		k.session.noteAnswer(k.place)
	} else if fault.IsTransient(err) && !isStopping {
		k.session.noteOutage(k.place, err)
	}
	return requests, err
}

func (k *keeper) load(ctx context.Context) (Stored, error) {
	var backoff fault.Backoff
	for {
		var stored Stored
		err := k.ask(func() (err error) {
			stored, err = k.store.Load(ctx)
			return err
		})
		if err == nil {
			return stored, nil
		}
		if !fault.IsTransient(err) || ctx.Err() != nil {
			return stored, err
		}
		if err := k.session.waitOut(ctx, &backoff, k.place, err); err != nil {
			return stored, err
		}
	}
}

// commit stores the window once.
func (k *keeper) commit(ctx context.Context, w Window) error {
	if err := k.commitAside(ctx, w, k.held.Aside); err != nil {
		return err
	}
	return k.settle(ctx)
}

// commitAside is commit for a window that may change which tables are set aside. It does not settle.
func (k *keeper) commitAside(ctx context.Context, w Window, aside []Aside) error {
	w = k.next(w, aside)
	isStored, err := k.writePair(ctx, w)
	if err != nil {
		return err
	}
	if !isStored {
		if err := k.finishPending(ctx); err != nil {
			return err
		}
		if err := k.write(ctx, &w); err != nil {
			return err
		}
	}
	k.held.Checkpoint = w.End
	return nil
}

// next makes the window the one that follows what this target holds.
func (k *keeper) next(w Window, aside []Aside) Window {
	w.Follows = k.held.Token
	w.End.Aside = aside
	w.End.Joined = k.held.Joined
	return w
}

// write tries until the target holds the window. When an attempt's outcome is
// unknown, the token that the target holds afterwards tells.
func (k *keeper) write(ctx context.Context, w *Window) error {
	if k.needsLoad {
		// Commit finds out if another process has written meanwhile.
		if _, err := k.load(ctx); err != nil {
			return err
		}
		k.needsLoad = false
	}
	var backoff fault.Backoff
	for {
		err := k.ask(func() error { return k.store.Commit(ctx, w) })
		if err == nil {
			break
		}
		if ctx.Err() != nil || !fault.IsTransient(err) && !errors.Is(err, ErrOvertaken) {
			return err
		}
		if fault.IsTransient(err) {
			if err := k.session.waitOut(ctx, &backoff, k.place, err); err != nil {
				return err
			}
		}
		found, err := k.load(ctx)
		if err != nil {
			return err
		}
		if found.Token == w.End.Token {
			break
		}
		if found.Token != w.Follows {
			return k.overtaken(found)
		}
	}
	k.session.noteAnswer(k.place)
	return nil
}

func (k *keeper) overtaken(found Stored) error {
	if k.part != "" {
		return fault.Transient(fmt.Errorf("another member of the group has written %s to %s", k.part, k.place))
	}
	if found.Serial < k.surelyHeld().Serial {
		k.session.Log.Warn(k.place + " has lost batches that it had stored; starting again from what it holds")
		return ErrRestart
	}
	return fault.SecondWriter.Of(fmt.Errorf("another process is writing the replication %q to %s, so this one stops. Run one process for each replication name",
		k.session.Settings.Name, k.place))
}

// How well a target takes a part of a snapshot back. One that defers cannot decide between two writers at once.
const (
	deletes = iota
	deletesLater
	supersedes
	keeps
)

func (k *keeper) revocation() int {
	appender, isAppender := k.output.Target.(Appender)
	switch {
	case k.defers():
		return deletesLater
	case !isAppender:
		return deletes
	case appender.CanSupersede():
		return supersedes
	}
	return keeps
}
