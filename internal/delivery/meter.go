package delivery

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/varve-cdc/varve/internal/event"
)

const progressInterval = 2 * time.Second

// Meter counts the rows of one table's snapshot and logs its progress.
type Meter struct {
	log           Logger
	progress      Progress
	began, logged time.Time
}

// NewMeter starts measuring. The estimate is zero if unknown.
func NewMeter(log Logger, table event.TableName, estimate int64) *Meter {
	now := time.Now()
	return &Meter{log: log, progress: Progress{Table: table.String(), Estimate: estimate}, began: now, logged: now}
}

// Count adds a row.
func (m *Meter) Count() {
	if m.progress.Rows++; m.progress.Rows%256 != 0 || time.Since(m.logged) < progressInterval {
		return
	}
	m.logged = time.Now()
	left := "time left unknown"
	if rest := m.progress.Estimate - m.progress.Rows; rest > 0 {
		left = fmt.Sprintf("about %s left", time.Duration(float64(rest)/m.rate()+1)*time.Second)
	}
	m.log.Info(fmt.Sprintf("Snapshot of %s: %s rows so far, %s rows/s, %s", m.progress.Table, humanize.Comma(m.progress.Rows), humanize.Comma(int64(m.rate())), left))
}

func (m *Meter) rate() float64 { return float64(m.progress.Rows) / time.Since(m.began).Seconds() }

// Finish logs the total.
func (m *Meter) Finish() {
	m.log.Info(fmt.Sprintf("Snapshot of %s read: %s rows, %s rows/s", m.progress.Table, humanize.Comma(m.progress.Rows), humanize.Comma(int64(m.rate()))))
}

// Mark ends a window inside the snapshot. The input's state stays as it was
// before the snapshot, since a restart reads the table anew.
func (m *Meter) Mark(before Checkpoint) Mark {
	before.Snapshot = new(m.progress)
	return before
}
