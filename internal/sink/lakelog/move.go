package lakelog

import (
	"context"
	"errors"
	"fmt"

	"github.com/varve-cdc/varve/internal/db/lake"
	"github.com/varve-cdc/varve/internal/logformat"
)

// A catalog renames and drops by name, with no condition. So each table is looked up by its ID
// first, and a writer that is no longer the last to have committed does neither.

// passingName is what a table is called while the name that it is to get is another's.
func (h home) passingName(id int) string {
	return "varve_moving_" + logformat.Digest(fmt.Sprint(h.replication, " ", id), 12)
}

// namesOf lists those that a step's table has, one after the other.
func (h home) namesOf(s *step) []string {
	if s.From == s.To || s.To == "" {
		return []string{s.From}
	}
	return []string{s.From, h.passingName(s.ID), s.To}
}

// moveAll frees every name that is to change hands before it gives any away, since tables may have swapped theirs.
func (h home) moveAll(ctx context.Context, s *state) error {
	var moving []*step
	vacated := map[string]bool{}
	for _, step := range s.Steps {
		if step.From != step.To {
			moving = append(moving, step)
			vacated[step.From] = true
		}
	}
	for _, step := range moving {
		to := step.To
		if vacated[to] {
			to = h.passingName(step.ID)
		}
		if err := h.move(ctx, s, step, step.From, to); err != nil {
			return err
		}
	}
	for _, step := range moving {
		if !vacated[step.To] {
			continue
		}
		if err := h.move(ctx, s, step, h.passingName(step.ID), step.To); err != nil {
			return err
		}
	}
	return nil
}

// move renames a step's table, or drops it if to is empty. It does nothing if the table has left that name already.
func (h home) move(ctx context.Context, s *state, step *step, from, to string) error {
	if from == to {
		return nil
	}
	t, err := h.lake.Load(ctx, from)
	if err != nil || !h.holds(t, step.ID) {
		return err
	}
	if to == "" {
		return h.drop(ctx, s, from)
	}
	occupant, err := h.lake.Load(ctx, to)
	switch {
	case err != nil:
	case h.holds(occupant, step.ID):
		err = h.drop(ctx, s, from) // It has been copied.
	case occupant != nil && !h.isBlank(occupant):
		err = h.taken(occupant)
	default:
		err = h.rename(ctx, s, step, from, to)
		if occupant != nil && errors.Is(err, lake.ErrTaken) {
			err = errors.Join(h.drop(ctx, s, to), err) // The next attempt finds the name free.
		}
	}
	if err != nil {
		return fmt.Errorf("cannot rename %s to %s: %w", h.lake.Qualify(from), to, err)
	}
	return nil
}

func (h home) checkIsLast(ctx context.Context, s *state) error {
	t, err := h.ensureState(ctx)
	if err == nil && t.Properties()[propertyToken] != s.Token {
		return errOvertaken
	}
	return err
}

func (h home) drop(ctx context.Context, s *state, name string) error {
	if err := h.checkIsLast(ctx, s); err != nil {
		return err
	}
	return h.lake.Drop(ctx, name)
}

// rename copies the table where the catalog cannot rename it.
func (h home) rename(ctx context.Context, s *state, step *step, from, to string) error {
	if err := h.checkIsLast(ctx, s); err != nil {
		return err
	}
	err := h.lake.Rename(ctx, from, to)
	if !errors.Is(err, lake.ErrCannotRename) {
		return err
	}
	// A 404 may also mean that another writer has just moved it.
	again, err := h.lake.Load(ctx, from)
	if err != nil || !h.holds(again, step.ID) {
		return err
	}
	if err := h.copyTo(ctx, again, step, to); err != nil {
		return err
	}
	return h.drop(ctx, s, from)
}

func (h home) copyTo(ctx context.Context, t *lake.Table, step *step, to string) error {
	columns, err := h.columnsOf(t)
	if err != nil {
		return err
	}
	contents, err := t.Contents(ctx)
	if err != nil {
		return err
	}
	blank, err := h.ensureBlank(ctx, to, columns)
	if err != nil {
		return err
	}
	copied, numbered, err := h.reshape(blank, columns)
	if err != nil {
		return err
	}
	files, err := copied.Write(ctx, contents.Rows(ctx, withoutKeys(columns), nil))
	if err != nil {
		return err
	}
	return copied.Commit(ctx, lake.Change{Add: files, Set: propertiesFor(step.ID, serialOf(t), numbered)})
}
