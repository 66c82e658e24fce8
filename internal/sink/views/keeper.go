// Package views keeps two views of each history, which put together what its logs have split:
// one of its changes, and one of its rows' versions.
package views

import (
	"context"
	"errors"
	"slices"

	"github.com/varve-cdc/varve/internal/db/sqldb"
	"github.com/varve-cdc/varve/internal/fault"
	"github.com/varve-cdc/varve/internal/logformat"
	"github.com/varve-cdc/varve/internal/sink/target"
)

// perTransaction keeps a transaction that makes views within PostgreSQL's default limit on locks.
const perTransaction = 100

// Keeper keeps one replication's views. It implements target.Chores, by which it makes those that are missing.
type Keeper struct {
	engine    engine
	isEnabled bool
	isDue     bool
	// tried holds the histories that the chores have been through, so that one which fails is not tried for ever.
	tried map[int]bool
	// warned holds what has been said, so that it is said once.
	warned map[string]bool
	// justRead spares the chores at a start from reading the histories again, unless there is something to do.
	justRead []*logformat.History
}

// NewKeeper returns one that drops the views, unless they are enabled.
func NewKeeper(database sqldb.Database, isEnabled bool) *Keeper {
	return &Keeper{engine: engineFor(database.Dialect), isEnabled: isEnabled, warned: map[string]bool{}}
}

// WidensKeys reports whether the views show a narrow integer as a bigint, which its plain index does not serve.
func (k *Keeper) WidensKeys() bool {
	_, isPostgres := k.engine.(postgres)
	return k.isEnabled && isPostgres
}

// Review has the next chores compare all views with their histories. justRead may hold the histories, if the chores follow at once.
func (k *Keeper) Review(justRead []*logformat.History) {
	k.justRead = justRead
	k.tried = map[int]bool{}
	k.isDue = true
}

// Expect has the next chores look for new histories.
func (k *Keeper) Expect() { k.isDue = k.isDue || k.isEnabled }

// Due implements target.Chores.
func (k *Keeper) Due() bool { return k.isDue }

// Failed implements target.Chores.
func (k *Keeper) Failed(s *target.Session, err error) {
	k.warn(s, "The views are not up to date for now: "+err.Error())
	k.Review(nil)
	k.isDue = fault.IsTransient(err)
}

func (k *Keeper) warn(s *target.Session, text string) {
	if !k.warned[text] {
		k.warned[text] = true
		s.Log.Warn(text + ". The log and the commands are not affected")
	}
}

// Do implements target.Chores.
func (k *Keeper) Do(ctx context.Context, s *target.Session) error {
	if isCurrent, err := k.glance(ctx, s); isCurrent || err != nil {
		k.isDue = false
		return err
	}
	b := k.newBatch(s)
	if err := b.readAll(ctx); err != nil {
		return err
	}
	histories, err := b.Histories(ctx)
	if err != nil {
		return err
	}
	outdated, err := b.outdated(ctx, histories)
	if err != nil {
		return err
	}
	k.isDue = len(outdated) > perTransaction
	outdated = outdated[:min(len(outdated), perTransaction)]
	for _, h := range outdated {
		k.tried[h.ID] = true
	}
	return b.refresh(ctx, outdated)
}

// glance is the quick way through a start at which all views are as they should be.
func (k *Keeper) glance(ctx context.Context, s *target.Session) (isCurrent bool, err error) {
	histories := k.justRead
	k.justRead = nil
	if len(histories) == 0 {
		return false, nil
	}
	b := k.newBatch(s)
	b.records, err = readOutlines(ctx, s)
	if err != nil {
		return false, err
	}
	outdated, err := b.outdated(ctx, histories)
	return len(outdated) == 0, err
}

// outdated lists those of the histories whose views are not as they should be.
func (b *batch) outdated(ctx context.Context, histories []*logformat.History) (outdated []*logformat.History, err error) {
	isPresent, err := b.Present(ctx)
	if err != nil {
		return nil, err
	}
	for _, h := range histories {
		r := b.records[h.ID]
		isOutdated := b.isEnabled == (r == nil)
		if r != nil && b.isEnabled {
			missing := slices.DeleteFunc(slices.Clone(h.Logs), func(log *logformat.Log) bool { return isPresent(log.Name) })
			isOutdated, err = b.lacksView(ctx, r)
			if err != nil {
				return nil, err
			}
			isOutdated = isOutdated || r.Basis != basisOf(h, missing)
		}
		if isOutdated && !b.tried[h.ID] {
			outdated = append(outdated, h)
		}
	}
	return outdated, nil
}

func (b *batch) lacksView(ctx context.Context, r *record) (bool, error) {
	for kind, v := range r.Views {
		exists, err := b.homes[kind].has(ctx, v.Name)
		if err != nil || !exists {
			return true, err
		}
	}
	return false, nil
}

// Detach comes before a change to a history's tables. Until the commit, its views neither block that nor show it half done.
func (k *Keeper) Detach(ctx context.Context, s *target.Session, h *logformat.History) error {
	if err := s.Lock(ctx); err != nil {
		return err
	}
	b := k.newBatch(s)
	r, err := b.recordOf(ctx, h)
	if err != nil {
		return err
	}
	for _, kind := range kinds {
		v, err := b.standing(ctx, r, kind)
		if err == nil && v != nil {
			err = sqldb.Try(ctx, s.Conn, func() error { return k.engine.detach(ctx, b.homes[kind], v) })
		}
		// Update meets the same failure, and reports it.
		if err != nil && !errors.Is(err, sqldb.ErrUndone) {
			return aboutView(kind, h, err)
		}
	}
	return nil
}

// Update brings the histories' views up to date, in the transaction that has changed them.
func (k *Keeper) Update(ctx context.Context, s *target.Session, histories []*logformat.History) error {
	if len(histories) == 0 {
		return nil
	}
	if err := s.Lock(ctx); err != nil {
		return err
	}
	return k.newBatch(s).refresh(ctx, histories)
}
