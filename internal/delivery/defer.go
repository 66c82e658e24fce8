package delivery

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/varve-cdc/varve/internal/fault"
)

// Deferrer is a Store whose Commit only takes a window in. It makes many durable at once, in its own time.
//
// The source hears only of those. After a kill, the windows that it has lost are read again, for it
// alone. So beside another output it settles around each window that could not be read again.
type Deferrer interface {
	// Settle returns once all that it has taken is durable.
	Settle(ctx context.Context) error
	// Settled gives the last durable checkpoint, or why there will be no later one. It does not wait.
	Settled() (Checkpoint, error)
}

// settleTime is how long a stop waits for a Deferrer. It is within Benthos's default shutdown_timeout.
const settleTime = 12 * time.Second

func (k *keeper) defers() bool {
	_, defers := k.store.(Deferrer)
	return defers
}

func (s *session) defers() bool { return slices.ContainsFunc(s.keepers, (*keeper).defers) }

// settle makes what the keeper holds durable, and waits outages out.
func (k *keeper) settle(ctx context.Context) error {
	deferrer, defers := k.store.(Deferrer)
	if !defers {
		return nil
	}
	var backoff fault.Backoff
	for {
		err := k.ask(func() error { return deferrer.Settle(ctx) })
		if err == nil {
			break
		}
		if !fault.IsTransient(err) || ctx.Err() != nil {
			return err
		}
		if err := k.session.waitOut(ctx, &backoff, k.place, err); err != nil {
			return err
		}
		if _, err := k.load(ctx); err != nil {
			return err
		}
	}
	k.session.noteAnswer(k.place)
	settled, err := k.settled()
	if err == nil && settled.Token != k.held.Token {
		return k.overtaken(Stored{Checkpoint: settled})
	}
	return err
}

// settled is the last checkpoint that would survive a kill.
func (k *keeper) settled() (settled Checkpoint, err error) {
	deferrer, defers := k.store.(Deferrer)
	if !defers {
		return k.surelyHeld(), nil
	}
	err = k.ask(func() (err error) {
		settled, err = deferrer.Settled()
		return err
	})
	return settled, err
}

func (s *session) settle(ctx context.Context) error {
	for _, k := range s.keepers {
		if err := k.settle(ctx); err != nil {
			return err
		}
	}
	return nil
}

// settleAtEnd follows a session's last window, however the session has ended.
// Only the end of the input must wait for it: all else is read again by the next session.
func (s *session) settleAtEnd(ctx context.Context, cause error) error {
	if !s.defers() || !s.progressed {
		return cause
	}
	if cause == nil {
		cause = s.settle(ctx)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), settleTime)
	defer cancel()
	for _, k := range s.keepers {
		deferrer, defers := k.store.(Deferrer)
		if !defers {
			continue
		}
		err := deferrer.Settle(ctx)
		if err != nil && !errors.Is(cause, err) {
			s.Log.Warn(fmt.Sprintf("The last changes are not in %s yet, and will be read again: %v", k.place, err))
		}
	}
	confirmErr := s.confirm(ctx)
	return cmp.Or(cause, confirmErr)
}

// leastSettled is the last checkpoint that every target would hold after a kill.
func (s *session) leastSettled() (Checkpoint, error) {
	least := s.at
	for _, k := range s.keepers {
		settled, err := k.settled()
		if err != nil {
			return least, err
		}
		if settled.Serial < least.Serial {
			least = settled
		}
	}
	return least, nil
}

// confirm tells the source of that checkpoint, if it is news.
func (s *session) confirm(ctx context.Context) error {
	least, err := s.leastSettled()
	if err != nil || least.Serial <= s.confirmed {
		return err
	}
	s.confirmed = least.Serial
	return s.source.Confirm(ctx, least)
}

// prepareToDefer decides whether a window that is about to follow s.at may wait in a Deferrer, and returns its Checkpoint.LagsFrom.
func (s *session) prepareToDefer(ctx context.Context, end Checkpoint, d *draft) (mayDefer bool, lagsFrom int64, err error) {
	if !s.defers() {
		return true, 0, nil
	}
	if len(s.keepers) == 1 {
		return s.mayDeferAlone(end, d), 0, nil
	}
	isAnnouncement := len(d.parcels) > 0 && end.Position == s.at.Position
	if end.Interlude || end.Snapshot != nil || isAnnouncement || s.at.Serial == 0 {
		return false, 0, s.settle(ctx)
	}
	least, err := s.leastSettled()
	return true, least.Serial, err
}

// mayDeferAlone is false for the first streamed window after a table's history has begun. If a kill
// took that beginning back, the history would begin later, and lack the changes in between.
func (s *session) mayDeferAlone(end Checkpoint, d *draft) bool {
	if end.Interlude || end.Snapshot != nil {
		hasPhase := func(p Parcel) bool { return p.Event.Phase != "" }
		s.hasUnsettledStart = s.hasUnsettledStart || d.partOf == "" || slices.ContainsFunc(d.parcels, hasPhase)
		return true
	}
	mayDefer := !s.hasUnsettledStart
	s.hasUnsettledStart = false
	return mayDefer
}

// lags reports whether all that the keeper lacks of the lead can be read again.
func (k *keeper) lags(lead Stored) bool {
	return k.defers() && lead.LagsFrom > 0 && lead.LagsFrom <= k.held.Serial && k.held.Serial < lead.Serial
}

// furthestLagging is nil if none lags. It must catch up first, since a source may forget what lies before where it starts.
func (s *session) furthestLagging(lead Stored) *keeper {
	lagging := slices.DeleteFunc(slices.Clone(s.keepers), func(k *keeper) bool { return !k.lags(lead) })
	if len(lagging) == 0 {
		return nil
	}
	return slices.MinFunc(lagging, func(a, b *keeper) int { return cmp.Compare(a.held.Position, b.held.Position) })
}

// makeUp gives a Deferrer all that it has lost.
func (s *session) makeUp(ctx context.Context, k *keeper, lead Stored, resyncsAll bool) error {
	if k.held.Position == lead.Position {
		return s.catchUp(ctx, []*keeper{k}, lead, nil, false)
	}
	s.Log.Info(fmt.Sprintf("Reading the changes after transaction %d again, for %s", k.held.CompleteThrough, k.place))
	err := s.readAgain(ctx, []*keeper{k}, lead, true)
	if resyncsAll && errors.Is(err, fault.ErrGap) {
		return s.skipAhead(ctx, k, lead)
	}
	return err
}

// storePiece stores a window on the way to the lead's. It takes no Serial, so that the lead stays the lead.
func (s *session) storePiece(ctx context.Context, k *keeper, d *draft) error {
	window := Window{Notes: d.lastNotes(), End: d.end.Checkpoint()}
	window.End.Serial = k.held.Serial
	window.End.Token = rand.Text()
	window.End.CommitTime = cmp.Or(lastCommitTime(d.parcels), k.held.CommitTime)
	if k.held.Notes == nil {
		k.held.Notes = Notes{}
	}
	maps.Copy(k.held.Notes, window.Notes)
	return s.carry(ctx, &trip{
		parcels:   d.parcels,
		split:     k.held.Split || window.End.Split,
		keepers:   []*keeper{k},
		windowFor: func(*keeper) Window { return window },
		mayDefer:  true,
	})
}
