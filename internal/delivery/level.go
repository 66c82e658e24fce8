package delivery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/fault"
)

// level brings every target to the same checkpoint, outside any snapshot, and
// returns where the source starts. The lead is the target that holds the most.
func (s *session) level(ctx context.Context) (Resume, error) {
	if len(s.keepers) == 0 {
		return s.resume(Stored{}), nil
	}
	lead := slices.MaxFunc(s.keepers, func(a, b *keeper) int { return cmp.Compare(a.held.Serial, b.held.Serial) })
	from := s.resume(lead.held)
	var behind []*keeper
	for _, k := range s.keepers {
		switch {
		case k.held.Token == lead.held.Token:
			continue
		case from.ResyncsAll():
			if err := s.skipAhead(ctx, k, lead.held); err != nil {
				return from, err
			}
		case k.held.Serial == lead.held.Serial-1:
			behind = append(behind, k)
		default:
			return from, fault.Gap(fmt.Sprintf("%s does not hold what %s holds: it is new, was left out of a run, "+
				"or was restored from a backup", k.place, lead.place))
		}
	}
	if len(behind) > 0 {
		if err := s.repeat(ctx, behind, lead.held); err != nil {
			return from, err
		}
		return from, ErrRestart
	}
	s.at = lead.held.Checkpoint
	err := s.discardUnfinishedSnapshot(ctx)
	from.Checkpoint = s.at
	return from, err
}

func (s *session) discardUnfinishedSnapshot(ctx context.Context) error {
	if s.at.Snapshot == nil {
		return nil
	}
	s.Log.Info("Discarding the unfinished snapshot of " + s.at.Snapshot.Table)
	end := s.at
	end.Snapshot = nil
	return s.commit(ctx, Window{Abandon: true, End: s.follow(end)}, nil)
}

// skipAhead moves a target over what it has missed, which a resync is about to replace.
func (s *session) skipAhead(ctx context.Context, k *keeper, lead Stored) error {
	var parcels []Parcel
	if source, ok := s.source.(Restarter); ok {
		events, err := source.Restart(k.held, lead)
		if err != nil {
			return err
		}
		for _, e := range events {
			e.Source = s.Settings.Name
			parcels = append(parcels, Parcel{e, e.AppendJSON(nil)})
		}
	}
	return s.catchUp(ctx, []*keeper{k}, lead, parcels, true)
}

// repeat gives the last window to the targets that missed it.
func (s *session) repeat(ctx context.Context, behind []*keeper, lead Stored) error {
	s.Log.Info("Repeating the last batch for " + behind[0].place)
	switch {
	case lead.Interlude:
		parcels, err := parseReplay(lead.Replay)
		if err != nil {
			return err
		}
		return s.catchUp(ctx, behind, lead, parcels, false)
	case lead.Position == behind[0].held.Position:
		// The window held at most the rows of a snapshot, which the next session discards anyway.
		return s.catchUp(ctx, behind, lead, nil, true)
	default:
		return s.readAgain(ctx, behind, lead)
	}
}

// readAgain has the source produce the last window a second time.
func (s *session) readAgain(ctx context.Context, behind []*keeper, lead Stored) error {
	feed := newFeed(s.Settings, s.Log, s.Metrics)
	feed.repeat = &lead.Checkpoint
	from := s.resume(behind[0].held)
	from.Repeat = true
	from.Resync = nil
	s.at = from.Checkpoint
	err := s.pump(ctx, feed, from, func(ctx context.Context, d *draft) error {
		return s.catchUp(ctx, behind, lead, d.parcels(), false)
	})
	if errors.Is(err, errRepeated) {
		return nil
	}
	if err != nil {
		return err
	}
	return fault.Gap(fmt.Sprintf("the source ends before the position that another output has stored, so %s cannot catch up", behind[0].place))
}

// catchUp gives targets the parcels, and then the very state that lead holds.
func (s *session) catchUp(ctx context.Context, behind []*keeper, lead Stored, parcels []Parcel, abandon bool) error {
	return s.pass(ctx, parcels, behind[0].held.Split || lead.Split, func(arrived shares) error {
		for _, k := range behind {
			notes := Notes{}
			for key := range k.held.Notes {
				notes[key] = "" // Deleted, unless the lead has it too.
			}
			maps.Copy(notes, lead.Notes)
			window := Window{Abandon: abandon, Events: arrived[k.output], Notes: notes, End: lead.Checkpoint}
			if err := k.commit(ctx, window); err != nil {
				return err
			}
		}
		return nil
	})
}

func parseReplay(replay []string) ([]Parcel, error) {
	parcels := make([]Parcel, len(replay))
	for i, text := range replay {
		e, err := event.Parse(text)
		if err != nil {
			return nil, fmt.Errorf("reading the stored position: %w", err)
		}
		parcels[i] = Parcel{e, []byte(text)}
	}
	return parcels, nil
}
