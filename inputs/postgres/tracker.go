package postgres

import (
	"context"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/source/life"
)

// tracker knows each table as it is at the cursor, and sends what happens to it.
// The decoder tells it what the stream says, and the snapshotter what the catalog says.
type tracker struct {
	*source
	memory
	feed *delivery.Feed
	life *life.Life[*table]
	from delivery.Resume
	tx   current

	// byLeaf finds the followed table that a relation's rows belong to.
	byLeaf map[oid]*table
	// unsaved holds the OIDs of the tables whose records have changed.
	unsaved map[oid]bool
	// readings holds the tables that are being read in parts.
	readings map[oid]*table
	// touched holds those of them whose keys are yet to be saved.
	touched map[*table]bool
	// seenAlone holds, for the tables that this session has found, where the WAL was when each was no partition.
	seenAlone map[oid]lsn
	// surveyDue means that the catalog may say more than the stream has. The watcher sets it too.
	surveyDue atomic.Bool
}

func newTracker(s *source, feed *delivery.Feed, from delivery.Resume) (*tracker, error) {
	stored, err := recall(from.Stored)
	if err != nil {
		return nil, err
	}
	inForce := s.selection
	if from.Repeat {
		inForce = stored.baseline.Selection
	}
	masks, err := life.NewMasks(inForce, s.settings.MaskKey, from.Notes, feed, s.log)
	if err != nil {
		return nil, err
	}
	if !from.Repeat {
		clear(from.Notes) // Touched keys can make them large.
	}
	tr := &tracker{source: s, memory: stored, feed: feed, from: from, byLeaf: map[oid]*table{}, unsaved: map[oid]bool{}}
	tr.readings = map[oid]*table{}
	tr.touched = map[*table]bool{}
	tr.seenAlone = map[oid]lsn{}
	tr.life = life.New(tr, &tr.Tally, feed, masks, from.OnDivergence, s.settings.SnapshotRate, s.log)
	for _, t := range tr.tables {
		tr.index(t)
		if t.reading != nil {
			tr.readings[t.OID] = t
		}
	}
	return tr, nil
}

// here saves what has changed, and marks a point at which a window may end.
func (tr *tracker) here() delivery.Mark {
	tr.saveTables()
	return tr.cursor
}

// interlude stands in for a transaction that commits now.
func (tr *tracker) interlude(ctx context.Context, now time.Time, act func()) error {
	tr.tx = current{source: event.Transaction{CommitTime: event.FormatTime(now)}}
	return tr.life.Interlude(ctx, func() {
		act()
		tr.saveTables()
	})
}

// snapshotsDue leaves out a resync that cannot start, since its table is not published.
func (tr *tracker) snapshotsDue() bool {
	return slices.ContainsFunc(tr.Tables(), func(t *table) bool { return life.NeedsSnapshot(t) && (t.Status == waiting || t.published()) })
}

func (tr *tracker) mentionUnstreamed(t *table) {
	for _, c := range t.Columns {
		if !c.streams(tr.version) && c.ExcludedBy == "" {
			tr.life.Mention("The generated column " + c.Name + " of " + t.TableName.String() + " is left out: this server cannot stream it")
		}
	}
}

// Here implements life.Cursor.
func (tr *tracker) Here() (string, event.Transaction) {
	// Most transactions of a busy server send nothing, so these are printed only when needed.
	if tr.tx.source.CommitTime == "" {
		tr.tx.source.TxID = strconv.FormatUint(uint64(tr.tx.XID), 10)
		tr.tx.source.CommitTime = event.FormatTime(serverTime(tr.tx.Time))
	}
	return tr.position(), tr.tx.source
}
