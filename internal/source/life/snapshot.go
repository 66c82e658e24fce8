package life

import (
	"context"

	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/event"
)

// Snapshot is one reading of a table's rows.
type Snapshot struct {
	// Estimate is the number of rows, or zero if unknown.
	Estimate int64
	// Read calls send with each row.
	Read func(send func(row event.Image) error) error
	// Finish has the table's record say that it is followed from here on.
	Finish func(hasRows bool)
}

// Copy sends a table's snapshot, as one transaction.
func (l *Life[T]) Copy(ctx context.Context, t T, snapshot Snapshot) error {
	meter := newMeter(l.Log, t.Name(), snapshot.Estimate)
	// Until the end, windows store the input's state of before the snapshot, so that a restart reads the table anew.
	before := l.source.Checkpoint()
	unfinished := func() delivery.Mark {
		mark := before
		mark.Snapshot = new(meter.progress)
		return mark
	}
	err := snapshot.Read(func(row event.Image) error {
		if err := l.feed.Room(ctx, unfinished); err != nil {
			return err
		}
		l.source.NextStep()
		l.Row(t, &event.Event{Op: event.Insert, Snapshot: true, After: row})
		meter.count()
		return nil
	})
	if err != nil {
		return err
	}
	meter.finish()
	return l.feed.FinishSnapshot(ctx, unfinished(), func() delivery.Mark {
		hasRows := l.tally.Counted
		l.tally.Counted = false
		l.source.NextStep()
		t.Life().Resync = false
		snapshot.Finish(hasRows)
		return l.source.Checkpoint()
	})
}
