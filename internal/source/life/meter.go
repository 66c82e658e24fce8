package life

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/event"
)

const progressInterval = 2 * time.Second

// meter counts the rows of one table's snapshot and logs its progress.
type meter struct {
	log           delivery.Logger
	progress      delivery.Progress
	began, logged time.Time
}

// newMeter starts measuring. The estimate is zero if unknown.
func newMeter(log delivery.Logger, table event.TableName, estimate int64) *meter {
	now := time.Now()
	return &meter{log: log, progress: delivery.Progress{Table: table.String(), Estimate: estimate}, began: now, logged: now}
}

// count adds a row.
func (m *meter) count() {
	m.progress.Rows++
	// Reading the clock for each row would show in a profile.
	if m.progress.Rows%256 != 0 || time.Since(m.logged) < progressInterval {
		return
	}
	m.logged = time.Now()
	left := "time left unknown"
	if rest := m.progress.Estimate - m.progress.Rows; rest > 0 {
		left = fmt.Sprintf("about %s left", time.Duration(float64(rest)/m.rate()+1)*time.Second)
	}
	m.log.Info(fmt.Sprintf("Snapshot of %s: %s rows so far, %s rows/s, %s",
		m.progress.Table, humanize.Comma(m.progress.Rows), humanize.Comma(int64(m.rate())), left))
}

func (m *meter) rate() float64 { return float64(m.progress.Rows) / time.Since(m.began).Seconds() }

// finish logs the total.
func (m *meter) finish() {
	m.log.Info(fmt.Sprintf("Snapshot of %s read: %s rows, %s rows/s", m.progress.Table, humanize.Comma(m.progress.Rows), humanize.Comma(int64(m.rate()))))
}
