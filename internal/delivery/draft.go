package delivery

import (
	"slices"
	"time"

	"github.com/varve-cdc/varve/internal/event"
)

// draft is a window as the feed cuts it, before the pipeline has seen it.
type draft struct {
	items     []item
	end       Mark
	interlude bool
	// partOf names a table if the window is a part of its snapshot.
	partOf string
	// isFull means that the batch limits have closed it, so that more is likely to follow. Such a window has events.
	isFull bool
	// sent is its passage, if it has had a head start.
	sent *departure
}

// item is a parcel or else, without an event, one of the input's notes.
type item struct {
	Parcel
	key, value string
}

func (d *draft) parcels() []Parcel {
	if d.sent != nil {
		return d.sent.Parcels
	}
	parcels := make([]Parcel, 0, len(d.items))
	for _, it := range d.items {
		if it.Event != nil {
			parcels = append(parcels, it.Parcel)
		}
	}
	return parcels
}

func (d *draft) hasEvents() bool {
	return slices.ContainsFunc(d.items, func(it item) bool { return it.Event != nil })
}

// notes returns the last value of each note that the window sets.
func (d *draft) notes() Notes {
	notes := Notes{}
	for _, it := range d.items {
		if it.Event == nil {
			notes[it.key] = it.value
		}
	}
	return notes
}

// firstCommitTime leaves out a snapshot's rows, which are no changes that wait. It is zero if there is none.
func firstCommitTime(items []item) time.Time {
	for _, it := range items {
		if e := it.Event; e != nil && e.Op != event.Define && !e.Snapshot && e.CommitTime != "" {
			committed, _ := time.Parse(time.RFC3339Nano, e.CommitTime) // It was checked as it was read.
			return committed
		}
	}
	return time.Time{}
}

// earlier takes a zero time for none.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
