package delivery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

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
	if k := s.furthestLagging(lead.held); k != nil {
		return from, cmp.Or(s.makeUp(ctx, k, lead.held, from.ResyncsAll()), ErrRestart)
	}
	_, welcomes := s.source.(Welcomer)
	var behind, added []*keeper
	for _, k := range s.keepers {
		switch {
		case k.held.Token == lead.held.Token:
			continue
		case from.ResyncsAll():
			if err := s.skipAhead(ctx, k, lead.held); err != nil {
				return from, err
			}
		case k.held.Serial == lead.held.Serial-1, k.held.Serial == lead.held.Serial-2 && lead.held.Revokes != "":
			behind = append(behind, k)
		case k.held.Serial == 0 && welcomes:
			added = append(added, k)
		default:
			return from, fault.Gap(fmt.Sprintf("%s does not hold what %s holds: it is new, was left out of a run, "+
				"or was restored from a backup", k.place, lead.place))
		}
	}
	if len(behind) > 0 {
		return from, cmp.Or(s.repeat(ctx, behind, lead.held), ErrRestart)
	}
	if len(added) > 0 {
		return from, cmp.Or(s.join(ctx, added, lead.held), ErrRestart)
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
	window := Window{Abandon: true, End: s.follow(end)}
	for _, k := range s.keepers {
		if err := k.commit(ctx, window); err != nil {
			return err
		}
	}
	s.progressed = true
	return nil
}

// join starts empty targets at the lead's place. The source learns of them by Resume.LastJoined.
func (s *session) join(ctx context.Context, added []*keeper, lead Stored) error {
	for _, k := range added {
		s.Log.Warn(fmt.Sprintf("Adding %s, which is empty. Its history starts after transaction %d", k.place, lead.CompleteThrough))
		k.held.Joined = lead.Serial
	}
	return s.catchUp(ctx, added, lead, nil, false)
}

// revoke starts to take the lead's window back, by a window that leaves a target
// without it as it is. That shuts out a process which is still committing the
// other, and makes that target the lead, which the next session levels the rest with.
func (s *session) revoke(ctx context.Context, behind *keeper, lead Stored) error {
	s.Log.Info(fmt.Sprintf("Taking back the last part of the snapshot of %s, which %s has missed", lead.Revocable, behind.place))
	for _, k := range s.keepers {
		if k.held.Token != lead.Token || k.revocation() != keeps {
			continue
		}
		s.Log.Warn(fmt.Sprintf("The snapshot of %s starts again, since %s cannot take its last part back", lead.Revocable, k.place))
		if err := k.store.Request(ctx, Request{ID: strings.ToLower(lead.Token), Table: lead.Revocable}); err != nil {
			return err
		}
	}
	s.at = lead.Checkpoint
	end := behind.held.Checkpoint
	end.Revocable = ""
	end.Revokes = lead.Token
	end.Interlude = true
	end.Replay = nil
	return behind.commit(ctx, Window{End: s.follow(end)})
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
	if lead.Revocable != "" {
		return s.revoke(ctx, behind[0], lead)
	}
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
		return s.readAgain(ctx, behind, lead, false)
	}
}

// readAgain has the source produce the last window a second time or, in pieces, all that one target lacks.
func (s *session) readAgain(ctx context.Context, behind []*keeper, lead Stored, inPieces bool) error {
	feed := s.newFeed()
	feed.repeat = &lead.Checkpoint
	feed.inPieces = inPieces
	from := s.resume(behind[0].held)
	from.Repeat = true
	from.Resync = nil
	s.at = from.Checkpoint
	err := s.pump(ctx, feed, from, func(ctx context.Context, d *draft) error {
		if d.end.Checkpoint().Token != lead.Token {
			return s.storePiece(ctx, behind[0], d)
		}
		return s.catchUp(ctx, behind, lead, d.parcels, false)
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
	windowFor := func(k *keeper) Window {
		notes := Notes{}
		for key := range k.held.Notes {
			notes[key] = "" // Deleted, unless the lead has it too.
		}
		maps.Copy(notes, lead.Notes)
		window := Window{Notes: notes, End: lead.Checkpoint}
		window.Abandon = abandon && k.held.Snapshot != nil || lead.Revokes != "" && k.held.Token == lead.Revokes
		return window
	}
	return s.carry(ctx, &trip{parcels: parcels, split: behind[0].held.Split || lead.Split, keepers: behind, windowFor: windowFor})
}
