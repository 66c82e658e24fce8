package history

import (
	"context"
	"time"

	"github.com/varve-cdc/varve/internal/logformat"
)

// Bucket is how many rows were logged in a span of time.
type Bucket struct {
	Start time.Time
	Rows  int64
}

// Activity divides the table's history into n equal spans, and returns their length.
func (t *Table) Activity(ctx context.Context, n int) ([]Bucket, time.Duration, error) {
	first, err := t.stamp(ctx, 1, logformat.CommitTimestamp)
	if err != nil || !first.Known() {
		return nil, 0, err
	}
	start := parseTime(first.Text)
	span := max(parseTime(t.Position.CommitTime).Sub(start)/time.Duration(n)+time.Microsecond, time.Millisecond)
	buckets := make([]Bucket, n)
	counted := int64(0)
	for i := range buckets {
		p, err := t.throughTime(ctx, start.Add(span*time.Duration(i+1)))
		if err != nil {
			return nil, 0, err
		}
		buckets[i] = Bucket{start.Add(span * time.Duration(i)), p.sequence - counted}
		counted = p.sequence
	}
	return buckets, span, nil
}
