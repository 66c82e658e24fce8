package postgres

import (
	"encoding/json"
	"strings"

	"github.com/jackc/pglogrepl"
	"github.com/tidwall/gjson"

	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/fault"
	"github.com/varve-cdc/varve/internal/source/life"
	"github.com/varve-cdc/varve/internal/source/selection"
)

const (
	// formatVersion covers the cursor and the notes. Format 3 adds partial tables.
	formatVersion = 3
	// objectFormat covers the objects at the source.
	objectFormat = 2
)

type lsn = pglogrepl.LSN

// cursor is how far the input has come. Everything committed before LSN has
// been sent, and of a transaction that commits at LSN, Ordinal messages.
type cursor struct {
	// Epoch rises when the source's own positions can no longer be compared.
	Epoch   uint16 `json:"epoch"`
	LSN     lsn    `json:"lsn"`
	Ordinal uint64 `json:"ordinal"`
	// Step numbers the events that have no message of their own.
	Step uint64 `json:"step"`

	life.Tally
	// Last is the latest transaction seen. A source restored from a backup is
	// known by not having it.
	Last transaction `json:"last"`
	// Started is set once any table's history has begun.
	Started bool `json:"started,omitempty"`
}

type transaction struct {
	LSN  lsn    `json:"lsn"`
	XID  uint32 `json:"xid"`
	Time int64  `json:"time"`
}

// position is fixed-width hexadecimal, so that it sorts bytewise.
func (c *cursor) position() string {
	text := []byte("0000-0000000000000000-0000000000-0000000000")
	for _, field := range [...]struct {
		last  int
		value uint64
	}{{3, uint64(c.Epoch)}, {20, uint64(c.LSN)}, {31, c.Ordinal}, {42, c.Step}} {
		for i, v := field.last, field.value; v > 0; i, v = i-1, v>>4 {
			text[i] = "0123456789ABCDEF"[v&15]
		}
	}
	return string(text)
}

// advance moves to the point before whatever commits at to.
func (c *cursor) advance(to lsn) bool {
	if to <= c.LSN {
		return false
	}
	c.LSN = to
	c.Ordinal = 0
	c.Step = 0
	return true
}

// NextStep implements life.Cursor.
func (c *cursor) NextStep() { c.Step++ }

// Checkpoint implements delivery.Mark.
func (c cursor) Checkpoint() delivery.Checkpoint {
	return c.At(c.position(), event.Marshal(c))
}

func parseCursor(end delivery.Checkpoint) (c cursor, err error) {
	if end.State != "" {
		err = json.Unmarshal([]byte(end.State), &c)
	}
	return c, err
}

// These read one field of a cursor that this session has made or parsed. To parse it all would keep the next small window waiting.

func lsnAt(end delivery.Checkpoint) lsn { return lsn(gjson.Get(end.State, "lsn").Uint()) }

func hasStartedAt(end delivery.Checkpoint) bool { return gjson.Get(end.State, "started").Bool() }

const (
	baselineNote = "postgres"
	tableNote    = "postgres table "
)

// baseline is what the source looked like when it was last known to be right.
type baseline struct {
	Format int `json:"format"`
	// Server is the cluster and database, and Instance this set-up of it. They
	// are empty until a slot is adopted, and again after a gap was accepted.
	Server   string `json:"server,omitempty"`
	Instance string `json:"instance,omitempty"`
	versions
	Selection selection.Selection `json:"selection"`
	// Settled means that every table of Selection has been looked at once.
	Settled bool `json:"settled,omitempty"`
	// AcceptsGap is set from a request to resync everything until the stream
	// has shown whether there is a gap.
	AcceptsGap bool `json:"accepts_gap,omitempty"`
	// PoolSince is where the stream began to name the pool of publications, if it has.
	PoolSince lsn `json:"pool_since,omitempty"`
	// MoneyScale is the digits behind the point in the source's money. Nil is the usual two.
	MoneyScale *int `json:"money_scale,omitempty"`
}

// versions change whenever someone alters our objects, even to change them back.
type versions struct {
	Publication        oid    `json:"publication,omitempty"`
	PublicationVersion string `json:"publication_version,omitempty"`
	// Pool and PoolVersion are the same for the pool of publications. Format 1 has none.
	Pool        string `json:"pool,omitempty"`
	PoolVersion string `json:"pool_version,omitempty"`
	// Triggers is empty unless all of them are in place.
	Triggers string `json:"triggers,omitempty"`
}

// memory is all that the input has stored.
type memory struct {
	cursor
	baseline baseline
	tables   map[oid]*table
}

func recall(stored delivery.Stored) (memory, error) {
	m := memory{tables: map[oid]*table{}, baseline: baseline{Format: formatVersion}}
	if stored.State != "" && stored.Notes[baselineNote] == "" {
		return m, fault.ErrOtherInput
	}
	var err error
	if text := stored.Notes[baselineNote]; text != "" {
		err = json.Unmarshal([]byte(text), &m.baseline)
	}
	if err := fault.CheckFormat("the stored position", m.baseline.Format, formatVersion); err != nil {
		return m, err
	}
	for key, text := range stored.Notes {
		if err == nil && strings.HasPrefix(key, tableNote) {
			t := &table{}
			err = json.Unmarshal([]byte(text), t)
			m.tables[t.OID] = t
			if err == nil && t.InParts {
				t.reading, err = recallReading(t.OID, stored.Notes)
			}
		}
	}
	if err == nil {
		m.cursor, err = parseCursor(stored.Checkpoint)
	}
	if err != nil {
		return m, fault.Damaged(err)
	}
	return m, nil
}
