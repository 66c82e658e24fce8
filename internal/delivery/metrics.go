package delivery

import (
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/varve-cdc/varve/internal/event"
)

type metrics struct {
	name                                    string
	changes, retries                        *service.MetricCounter
	lag, storedAt, rows, estimate, diverged *service.MetricGauge
}

func newMetrics(m *service.Metrics, name string) *metrics {
	made := &metrics{
		name:     name,
		changes:  m.NewCounter("varve_changes_total", "replication", "table", "op"),
		retries:  m.NewCounter("varve_retries_total", "replication"),
		lag:      m.NewGauge("varve_lag_seconds", "replication"),
		storedAt: m.NewGauge("varve_last_stored_timestamp_seconds", "replication"),
		rows:     m.NewGauge("varve_snapshot_rows", "replication", "table"),
		estimate: m.NewGauge("varve_snapshot_estimated_rows", "replication", "table"),
		diverged: m.NewGauge("varve_table_diverged", "replication", "table"),
	}
	made.retries.Incr(0, name) // A rate needs the zero before the first.
	return made
}

func (m *metrics) retried() { m.retries.Incr(1, m.name) }

func (m *metrics) showDiverged(table event.TableName, diverged bool) {
	var value int64
	if diverged {
		value = 1
	}
	m.diverged.Set(value, m.name, table.String())
}

func (m *metrics) stored(items []item, end Checkpoint) {
	type kind struct {
		table event.TableName
		op    event.Op
	}
	counts := map[kind]int64{}
	var run kind
	var length int64
	for _, it := range items {
		if it.event == nil || it.event.Op == event.Define {
			continue
		}
		if k := (kind{it.event.TableName, it.event.Op}); k != run {
			if length > 0 {
				counts[run] += length
			}
			run, length = k, 0
		}
		length++
	}
	var lag time.Duration
	if length > 0 {
		counts[run] += length
		if committed, err := time.Parse(time.RFC3339Nano, end.CommitTime); err == nil {
			lag = max(0, time.Since(committed))
		}
	}
	for k, n := range counts {
		m.changes.Incr(n, m.name, k.table.String(), string(k.op))
	}
	m.lag.SetFloat64(lag.Seconds(), m.name)
	m.storedAt.Set(time.Now().Unix(), m.name)
	if p := end.Snapshot; p != nil {
		m.rows.Set(p.Rows, m.name, p.Table)
		m.estimate.Set(p.Estimate, m.name, p.Table)
	}
}
