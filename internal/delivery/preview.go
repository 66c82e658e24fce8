package delivery

import (
	"context"
	"errors"

	"github.com/varve-cdc/varve/internal/event"
)

// Preview visits the events that a source has after from and before the position
// until, and tells it nothing: the source keeps them for the pipeline.
func Preview(ctx context.Context, open Opener, from Stored, until string, log Logger, each func(*event.Event) error) error {
	source, err := open(ctx)
	if err != nil {
		return err
	}
	defer source.Close()
	feed := newFeed(Settings{Limits: Limits{Changes: 10000, Bytes: 8 << 20}}, log, NoMetrics{})
	feed.until = until
	s := &session{source: source}
	err = s.pump(ctx, feed, Resume{Stored: from, Repeat: true, OnDivergence: Warn}, func(_ context.Context, d *draft) error {
		for _, parcel := range d.parcels {
			if err := each(parcel.Event); err != nil {
				return err
			}
		}
		return nil
	})
	if errors.Is(err, errRepeated) {
		return nil
	}
	return err
}

// NoMetrics is Metrics that nobody reads.
type NoMetrics struct{}

// Retried implements Metrics.
func (NoMetrics) Retried() {}

// DroppedRepeat implements Metrics.
func (NoMetrics) DroppedRepeat() {}

// ShowDiverged implements Metrics.
func (NoMetrics) ShowDiverged(event.TableName, bool) {}

// ShowProgress implements Metrics.
func (NoMetrics) ShowProgress(Progress) {}

// Stored implements Metrics.
func (NoMetrics) Stored([]Parcel) {}

// ShowSetAside implements Metrics.
func (NoMetrics) ShowSetAside(event.TableName, bool) {}

// ShowHealth implements Metrics.
func (NoMetrics) ShowHealth(Report) {}
