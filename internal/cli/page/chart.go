package page

import (
	"context"
	"fmt"
	"time"

	"github.com/varve-cdc/varve/internal/history"
)

// The chart's size, in the units of its SVG.
const (
	bars        = 50
	barWidth    = 20
	chartHeight = 90
	timeLayout  = "2006-01-02 15:04:05"
)

// chart is a table's logged rows over time, with its schema changes marked.
type chart struct {
	Bars, Marks []shape
	From, To    string
	Peak        int64
	Span        time.Duration
}

type shape struct {
	X, Y, Height float64
	Title        string
}

func drawChart(ctx context.Context, t *history.Table) (*chart, error) {
	buckets, span, err := t.Activity(ctx, bars)
	if len(buckets) == 0 {
		return nil, err
	}
	start := buckets[0].Start
	c := &chart{From: start.UTC().Format(timeLayout), To: start.Add(bars * span).UTC().Format(timeLayout), Peak: 1, Span: span.Round(time.Millisecond)}
	if span > time.Minute {
		c.Span = span.Round(time.Second)
	}
	for _, b := range buckets {
		c.Peak = max(c.Peak, b.Rows)
	}
	for i, b := range buckets {
		if height := max(1.5, float64(b.Rows)/float64(c.Peak)*(chartHeight-10)); b.Rows > 0 {
			c.Bars = append(c.Bars, shape{
				float64(i * barWidth),
				chartHeight - height,
				height,
				fmt.Sprintf("%d rows from %s UTC", b.Rows, b.Start.UTC().Format(timeLayout)),
			})
		}
	}
	for _, v := range t.Changes() {
		if at, err := time.Parse(time.RFC3339Nano, v.CommitTime); err == nil {
			c.Marks = append(
				c.Marks,
				shape{
					X:     min(max(float64(at.Sub(start))/float64(span), 0.2), bars-0.2) * barWidth,
					Title: fmt.Sprintf("Transaction %d: %s", v.TransactionID, v.Change.SQL),
				},
			)
		}
	}
	return c, nil
}
