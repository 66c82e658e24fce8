package debezium

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/event/schemadiff"
	"github.com/varve-cdc/varve/internal/source/relay"
)

// These bound what is remembered of one position, well above the 1,000 rows
// that PostgreSQL's COPY gives one LSN.
const (
	maxTies         = 4096
	maxTransactions = 64
)

// Progress is what has been seen of a stream. A copy of it is never changed by
// later calls, so that it can be part of a mark. Its JSON is a stored format.
type Progress struct {
	Lanes []lane `json:"lanes,omitempty"`
	// Records without a key may be sent again to another partition. Truncates
	// lists the latest TRUNCATEs, and Unkeyed is one lane for all such rows.
	Truncates []string `json:"truncates,omitempty"`
	Unkeyed   []lane   `json:"unkeyed,omitempty"`
	// High is the latest position applied, and Barrier that of the latest schema
	// change or TRUNCATE, which nothing may pass in either direction.
	High    string `json:"high,omitempty"`
	Barrier string `json:"barrier,omitempty"`
	// Snapshots holds each table's latest snapshot.
	Snapshots map[string]string `json:"snapshots,omitempty"`
	// Marks holds what has passed of those, and Sent is when their last row was sent.
	Marks map[string]marks `json:"marks,omitempty"`
	Sent  int64            `json:"sent,omitempty"`
	// Whole lists the PostgreSQL tables that have sent a whole before-image.
	Whole []string `json:"whole,omitempty"`
}

// lane is the last that was seen of one partition.
type lane struct {
	position
	// Done lists the earlier transactions at Major, and Ties the changes at the position.
	Done []string `json:"done,omitempty"`
	Ties []uint64 `json:"ties,omitempty"`
	// Again counts the Ties that are still to come again, after a step back.
	Again int `json:"again,omitempty"`
}

func (l lane) isBehind(p position) bool {
	if p.Tx != "" && p.Tx == l.Tx || p.Tx == l.Tx && p.Major == l.Major {
		return p.Minor < l.Minor
	}
	return p.Major < l.Major || p.Major == l.Major && slices.Contains(l.Done, p.Tx)
}

func (l lane) isAt(p position) bool {
	return p.Tx == l.Tx && p.Minor == l.Minor && (p.Major == l.Major || p.Tx != "")
}

// Repeats reports whether a partition has had the message before. Of rows that
// share a position, an equal one is a repeat if its table has a key, or if the
// stream has stepped back; otherwise it is another row that is equal.
func (p *Progress) Repeats(m *Message, partition int) bool {
	if m.isTruncate() && slices.Contains(p.Truncates, m.identity()) || p.repeatsSnapshot(m) {
		return true
	}
	if m.Event == nil || m.snapshot != "" || m.Event.Op == event.Upsert || partition >= len(p.Lanes) {
		return false
	}
	l := p.Lanes[partition]
	if l.isAt(m.position) {
		return (slices.Contains(l.Ties, m.hash) || slices.Contains(l.Ties, m.shortHash)) && (len(m.Event.Key) > 0 || l.Again > 0 || !m.sharesPositions())
	}
	return l.isBehind(m.position) && l.Server == m.position.Server
}

// Pass notes a message, and reports whether it is new.
func (p *Progress) Pass(m *Message, partition int) (bool, error) {
	if m.snapshot != "" || m.position == (position{}) || m.Event != nil && m.Event.Op == event.Upsert {
		repeats := p.repeatsSnapshot(m)
		if repeats {
			p.Sent = m.sent // It may end a longer snapshot, whose first row is late.
		}
		return !repeats, nil
	}
	repeats := p.Repeats(m, partition)
	p.Lanes = append(slices.Clone(p.Lanes), make([]lane, max(0, partition+1-len(p.Lanes)))...)
	switch l, at := &p.Lanes[partition], m.position; {
	case l.isAt(at) && repeats:
		l.Again = max(0, l.Again-1)
	case l.isAt(at):
		l.Ties = append(slices.Clip(l.Ties[max(0, len(l.Ties)-maxTies):]), m.hash)
	case repeats && l.isBehind(at):
		l.Again = len(l.Ties)
	case repeats:
	case l.isBehind(at) && m.Event != nil:
		return false, fmt.Errorf("the connector now reads the server %s, whose positions cannot be compared with those of %s. "+
			"Have it take a new snapshot", at.Server, l.Server)
	case l.isBehind(at):
	default:
		done := l.Done
		if at.Major > l.Major {
			done = nil
		} else if at.Tx != l.Tx {
			done = append(slices.Clip(done[max(0, len(done)-maxTransactions):]), l.Tx)
		}
		at.Major = max(at.Major, l.Major)
		*l = lane{position: at, Done: done, Ties: []uint64{m.hash}}
	}
	return !repeats, nil
}

// IsBarrier reports whether the message changes a table's schema or empties it.
func IsBarrier(m *Message, r *relay.Relay) bool {
	e := m.Event
	if e == nil || m.Schema != nil {
		return e != nil && len(plan(m, r)) > 0
	}
	known := r.Definition(e.TableName)
	return e.Op == event.DDL || known != nil && e.Definition != nil && !known.Equal(e.Definition)
}

// Apply sends a message on, unless it has been seen. merged says that the stream
// is several partitions, whose order around a barrier must be checked.
func (p *Progress) Apply(m *Message, partition int, merged bool, r *relay.Relay) error {
	if isNew, err := p.Pass(m, partition); !isNew || m.Event == nil {
		return err
	}
	e := m.Event
	if merged && m.snapshot == "" && e.Op.IsRow() && len(e.Key) == 0 {
		if isNew, err := p.passUnkeyed(m); !isNew {
			return err
		}
	}
	if merged && m.snapshot == "" {
		if err := p.checkOrder(m, IsBarrier(m, r)); err != nil {
			return err
		}
	}
	switch name := e.TableName.String(); {
	case m.Schema != nil:
		for _, step := range plan(m, r) {
			r.Change(step.name, step.changes, e.Transaction)
		}
		return nil
	case e.Op == event.DDL:
		e.Change.Before, e.Change.After = r.Definition(e.TableName), r.Definition(e.TableName)
		p.Truncates = append(slices.Clip(p.Truncates[max(0, len(p.Truncates)-maxTransactions):]), m.identity())
		e.Change.SQL = schemadiff.SQL(e.TableName, e.Change)
	case m.snapshot != "":
		begins, err := p.passSnapshotRow(m, merged)
		if err != nil {
			return err
		}
		if begins && r.HasRows(e.TableName) {
			// The source may be another one now, with positions of its own.
			p.High, p.Barrier = "", ""
			resync := schemadiff.Resync("the connector has taken a new snapshot", r.Definition(e.TableName), cmp.Or(e.Definition, r.Definition(e.TableName)))
			r.Change(e.TableName, []*event.Change{resync}, e.Transaction)
		}
	case m.wholeBefore && m.postgres && !slices.Contains(p.Whole, name):
		p.Whole = append(slices.Clip(p.Whole), name)
	case m.postgres && !m.wholeBefore && e.Before.Present() && !slices.Contains(p.Whole, name) && len(e.Key) > 0 && holdsOnlyKey(e):
		e.Before = e.Before.KeyOnly(e.Key)
	}
	if m.snapshot != "" && partition < len(p.Lanes) && p.Lanes[partition].Major != "" {
		p.Lanes, p.Unkeyed = nil, nil
	}
	return r.Send(e)
}

func (p *Progress) passUnkeyed(m *Message) (isNew bool, err error) {
	if len(p.Unkeyed) > 0 && p.Unkeyed[0].isBehind(m.position) {
		return false, fmt.Errorf("a row of %s, which has no key, arrived after later ones in other partitions, "+
			"so its order cannot be kept, nor told from a repeat. "+
			"Run `varve resync CONFIG` to go on with the table marked as diverged, and give such a topic one partition", m.Event.TableName)
	}
	all := Progress{Lanes: p.Unkeyed}
	isNew, err = all.Pass(m, 0)
	p.Unkeyed = all.Lanes
	return isNew, err
}

func (m *Message) isTruncate() bool { return m.Event != nil && m.Event.Change != nil }

func (m *Message) identity() string {
	if m.position.Tx != "" {
		return fmt.Sprint(m.position.Tx, " ", m.position.Minor, " ", m.Event.TableName)
	}
	return fmt.Sprint(m.position.order(), " ", m.Event.TableName)
}

// holdsOnlyKey reports whether a before-image looks like one of a table without
// REPLICA IDENTITY FULL, whose other columns are filled with nulls and zeroes.
func holdsOnlyKey(e *event.Event) bool {
	for i, name := range e.Before.Names {
		column, declared := e.Definition.Column(name)
		v := e.Before.Values[i]
		if v.Known() && !slices.Contains(e.Key, name) && (declared && !column.NotNull || !zeroValue.MatchString(v.Text)) {
			return false
		}
	}
	return true
}

func (p *Progress) checkOrder(m *Message, isBarrier bool) error {
	// Only Major is compared: within one, the order of transactions is not known.
	at := m.position.Major
	if at < p.Barrier || isBarrier && at < p.High {
		return fmt.Errorf("a change to %s arrived on the wrong side of a schema change or TRUNCATE in another partition, "+
			"so their order cannot be kept. "+
			"Run `varve resync CONFIG` to go on with the table marked as diverged, and give such a topic one partition", m.Event.TableName)
	}
	p.High = max(p.High, at)
	if isBarrier {
		p.Barrier = at
	}
	return nil
}
