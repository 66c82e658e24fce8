package lakelog

import (
	"context"
	"errors"
	"fmt"

	"github.com/varve-cdc/varve/internal/db/lake"
	"github.com/varve-cdc/varve/internal/fault"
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
	if err != nil {
		return err
	}
	if t == nil && !isLate && s.From == s.To {
		// The source is not told of these rows before a new start has looked again.
		return outdated(errors.New("it is gone"))
	}
	if !s.isAwaitedBy(t, serial) {
		return nil
	}
	if _, err := h.keyedColumns(t, s.Columns); err != nil {
		return err
	}
	t, err = t.WithColumns(withoutKeys(s.Columns))
	if err != nil {
		return err
	}
	if isLate {
		err = t.CheckFiles(ctx, s.Files)
	}
	if fault.CodeOf(err) == fault.DamagedState {
		return fmt.Errorf("%w. If it was removed as an orphan, rename this table to keep its rows, and run `varve resync CONFIG`", err)
	}
	if err != nil {
		return err
	}
	return t.Commit(ctx, lake.Change{KeepThrough: s.KeepThrough, Add: s.Files, Set: propertiesFor(s.ID, serial, s.Columns)})
}
