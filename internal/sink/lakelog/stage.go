package lakelog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/varve-cdc/varve/internal/db/lake"
	"github.com/varve-cdc/varve/internal/fault"
)

const (
	// atOnce is how many tables are worked on side by side.
	atOnce = 4
	// Those with more than smallTable bytes to write take turns, since each takes some 100 MiB for that.
	smallTable = 2 << 20
)

// inParallel calls work with each number below count, and returns the first error.
func inParallel(ctx context.Context, count int, work func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i := range count {
		group.Go(func() error {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return work(ctx, i)
		})
	}
	return group.Wait()
}

// stage writes the files of each table that has no step yet. It changes no table but blank ones.
func (h home) stage(ctx context.Context, c *commit) error {
	vacated := map[string]bool{}
	for _, t := range c.touched {
		vacated[t.stored] = true
	}
	var turn sync.Mutex
	err := inParallel(ctx, len(c.touched), func(ctx context.Context, i int) (err error) {
		if c.Steps[i] != nil {
			return nil
		}
		if c.touched[i].spooled() > smallTable {
			turn.Lock()
			defer turn.Unlock()
		}
		c.Steps[i], err = h.stageTable(ctx, c.touched[i], c.spool, vacated)
		return err
	})
	if err == nil || fault.IsTransient(err) && !errors.As(err, &outdatedError{}) {
		return err
	}
	// Another writer's work looks like that of a stranger.
	if t, loadErr := h.lake.Load(ctx, h.stateName()); t != nil && loadErr == nil && serialOf(t) >= c.Serial {
		return errOvertaken
	}
	return err
}

func (h home) stageTable(ctx context.Context, t drafted, rows *spool, vacated map[string]bool) (*step, error) {
	if t.isDropped {
		return &step{ID: t.ID, From: t.stored}, nil
	}
	stored, err := h.tableFor(ctx, t, vacated)
	if err != nil {
		return nil, err
	}
	reshaped, columns, err := h.reshape(stored, t.columns())
	if err != nil {
		return nil, err
	}
	files, err := reshaped.Write(ctx, rows.rowsOf(t))
	if err != nil {
		return nil, fmt.Errorf("cannot write %s: %w", h.lake.Qualify(t.Name), err)
	}
	return &step{ID: t.ID, From: stored.Name, UUID: stored.UUID(), To: t.Name, Columns: columns, KeepThrough: t.keepThrough, Files: files}, nil
}

// tableFor loads a table, or creates it. While its name is still another's, a new one gets a passing name.
func (h home) tableFor(ctx context.Context, t drafted, vacated map[string]bool) (*lake.Table, error) {
	switch {
	case t.stored == "" && vacated[t.Name]:
		return h.ensureBlank(ctx, h.passingName(t.ID), t.columns())
	case t.stored == "":
		return h.ensureBlank(ctx, t.Name, t.columns())
	}
	if !vacated[t.Name] {
		other, err := h.lake.Load(ctx, t.Name)
		if err != nil {
			return nil, err
		}
		if other != nil && !h.isBlank(other) {
			return nil, h.taken(other)
		}
	}
	stored, err := h.lake.Load(ctx, t.stored)
	switch {
	case err != nil:
		return nil, err
	case stored == nil:
		return nil, outdated(fmt.Errorf("%s is gone", h.lake.Qualify(t.stored)))
	case !h.holds(stored, t.ID):
		return nil, fault.LogDropped.Of(fmt.Errorf("%s was replaced by another table. Put varve's back; or rename the other, and start again", h.lake.Qualify(t.stored)))
	}
	return stored, nil
}

// reshape returns the table as it will be with the wanted columns, and those with their IDs.
func (h home) reshape(t *lake.Table, wanted []column) (*lake.Table, []column, error) {
	present, err := h.keyedColumns(t, wanted)
	if err != nil {
		return nil, nil, err
	}
	columns := slices.Clone(wanted)
	for i, c := range columns {
		columns[i].ID, columns[i].ElementID = present[c.Key].ID, present[c.Key].ElementID
	}
	reshaped, err := t.WithColumns(withoutKeys(columns))
	if err != nil {
		return nil, nil, err
	}
	for i, numbered := range reshaped.Columns() {
		columns[i].Column = numbered
	}
	return reshaped, columns, nil
}

// keyedColumns gives a table's columns by their keys. Those of a blank one get the keys of their like among the wanted.
func (h home) keyedColumns(t *lake.Table, wanted []column) (map[int]lake.Column, error) {
	keyed := map[int]lake.Column{}
	if !h.isBlank(t) {
		present, err := h.columnsOf(t)
		for _, c := range present {
			keyed[c.Key] = c.Column
		}
		return keyed, err
	}
	for _, present := range t.Columns() {
		if at := slices.IndexFunc(wanted, func(c column) bool { return c.Name == present.Name && c.Type.Equal(present.Type) }); at >= 0 {
			keyed[wanted[at].Key] = present
		}
	}
	return keyed, nil
}
