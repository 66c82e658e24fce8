package delivery

import (
	"time"

	"github.com/varve-cdc/varve/internal/event"
)

// draft is a window as the feed cuts it, before the pipeline has seen it.
type draft struct {
	parcels   []Parcel
	notes     []note
	end       Mark
	interlude bool
	// partOf names a table if the window is a part of its snapshot.
	partOf string
	// isFull means that the batch limits have closed it, so that more is likely to follow. Such a window has events.
	isFull bool
	// sent is its passage, if it has had a head start.
	sent *departure
}

// note is one setting of one of the input's notes.
type note struct{ key, value string }

func (d *draft) isEmpty() bool { return len(d.parcels) == 0 && len(d.notes) == 0 }

// lastNotes returns the last value of each note that the window sets.
func (d *draft) lastNotes() Notes {
	notes := Notes{}
	for _, n := range d.notes {
		notes[n.key] = n.value
	}
	return notes
}

// waitingSince is the commit time of its first change, or zero.
func (d *draft) waitingSince() time.Time {
	if d.partOf != "" {
		return time.Time{}
	}
	return firstCommitTime(d.parcels)
}

// firstCommitTime leaves out a snapshot's rows, which are no changes that wait. It is zero if there is none.
func firstCommitTime(parcels []Parcel) time.Time {
	for _, parcel := range parcels {
		if e := parcel.Event; e.Op != event.Define && !e.Snapshot && e.CommitTime != "" {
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
