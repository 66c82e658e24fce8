package lakelog

import (
	"context"
	"fmt"

	"github.com/varve-cdc/varve/internal/db/lake"
)

// publish takes the steps of a state that is stored, as far as no one has. isLate means that their files may have been cleaned up since.
func (h home) publish(ctx context.Context, s *state, isLate bool) error {
	err := inParallel(ctx, len(s.Steps), func(ctx context.Context, i int) error {
		if err := h.fill(ctx, s.Steps[i], s.Serial, isLate); err != nil {
			return fmt.Errorf("cannot commit to %s: %w", h.lake.Qualify(s.Steps[i].From), err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return h.moveAll(ctx, s)
}

// isAwaitedBy reports whether the table has yet to get the step's columns and rows.
func (s *step) isAwaitedBy(t *lake.Table, serial int64) bool {
	return t != nil && t.UUID() == s.UUID && serialOf(t) < serial
}

// fill gives a table its columns and rows in one commit, under the name that it had.
func (h home) fill(ctx context.Context, s *step, serial int64, isLate bool) error {
	if s.To == "" {
		return nil
	}
	t, err := h.lake.Load(ctx, s.From)
	if err != nil || !s.isAwaitedBy(t, serial) {
		return err
	}
	if _, err := h.keyedColumns(t, s.Columns); err != nil {
		return err
	}
	t, err = t.WithColumns(withoutKeys(s.Columns))
	if err == nil && isLate {
		err = t.CheckFiles(ctx, s.Files)
	}
	if err != nil {
		return err
	}
	return t.Commit(ctx, lake.Change{KeepThrough: s.KeepThrough, Add: s.Files, Set: propertiesFor(s.ID, serial, s.Columns)})
}
