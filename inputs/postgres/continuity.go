package postgres

import (
	"fmt"

	"github.com/varve-cdc/varve/internal/fault"
)

// continuity checks that the source still has the past that was stored. After
// a restore from disk its identifier, timeline and slot can all match, so the
// stream starts at the slot's position and the last stored transaction must
// pass by, with no other between it and the stored position.
type continuity struct {
	slot   string
	last   transaction
	stored lsn
	// awaited is set until last has passed, and proven once stored is reached.
	awaited, proven bool
}

func newContinuity(slot string, confirmed lsn, c cursor) continuity {
	awaited := c.Last.LSN != 0 && c.Last.LSN >= confirmed
	return continuity{slot: slot, last: c.Last, stored: c.LSN, awaited: awaited, proven: !awaited && confirmed >= c.LSN}
}

func (c *continuity) begin(tx transaction) error {
	if c.awaited && tx == c.last {
		c.awaited = false
	} else if c.awaited && tx.LSN >= c.last.LSN {
		return restored(c.slot)
	}
	return c.reach(tx.LSN)
}

func (c *continuity) reach(to lsn) error {
	if c.awaited && to > c.last.LSN {
		return restored(c.slot)
	}
	c.proven = c.proven || !c.awaited && to >= c.stored
	return nil
}

// replayed checks a change that lies before the stored position.
func (c *continuity) replayed(tx transaction) error {
	if tx.LSN > c.last.LSN && c.last.LSN != 0 {
		return restored(c.slot)
	}
	return nil
}

func restored(slot string) error {
	return fault.Gap(fmt.Sprintf("the source behind the slot %s lacks changes that the target has stored: "+
		"it was restored from a backup, or is a standby that had not received them", slot))
}

// checkIdentity compares what can be compared before streaming.
func (c *config) checkIdentity(m *memory, f *facts) error {
	switch {
	case m.baseline.Server != f.server:
		return fault.Gap(fmt.Sprintf("the source is another server or database than the one whose slot %s the target was filled from. "+
			"If the dsn is wrong, correct it; if this is a copy that is not to be followed, "+
			"`varve remove CONFIG --yes` cleans it", c.object))
	case f.slot == nil:
		return fault.Gap(fmt.Sprintf("the replication slot %s no longer exists, so the changes since the stored position are lost", c.object))
	case f.slot.lost:
		return fault.Gap(fmt.Sprintf("the replication slot %s was invalidated, and its WAL removed. "+
			"max_slot_wal_keep_size and idle_replication_slot_timeout say when that happens", c.object))
	case f.slot.confirmed > m.LSN:
		return fault.Gap(fmt.Sprintf("the replication slot %s is at %s, ahead of the stored position %s: "+
			"the target was restored from a backup or left out of a run, or the slot was advanced or made again", c.object, f.slot.confirmed, m.LSN))
	case f.walEnd < m.LSN:
		return restored(c.object)
	case f.instance != m.baseline.Instance:
		return fault.Gap(fmt.Sprintf("the schema %s, which belongs with the slot of that name, was dropped or made again", c.object))
	case f.Publication != m.baseline.Publication:
		return fault.Gap(fmt.Sprintf("the publication %s was dropped, so the slot of that name cannot give the changes since", c.object))
	case m.baseline.Pool != "" && f.Pool != m.baseline.Pool:
		return fault.Gap(fmt.Sprintf("one of the publications %[1]s__pool… was dropped, so the slot %[1]s cannot give the changes since", c.object))
	}
	return nil
}
