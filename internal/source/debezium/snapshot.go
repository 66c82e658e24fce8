package debezium

import (
	"fmt"
	"maps"
)

// marks tells two snapshots at one position apart, which a connector takes when
// it restarts on an idle database. Its JSON is a stored format.
type marks struct {
	// Opened means that the row marked as the first has passed.
	Opened bool `json:"opened,omitempty"`
	// Last is the hash of the row marked as the last.
	Last uint64 `json:"last,omitempty"`
}

// repeatsSnapshot knows the snapshot of a table of one row, which is marked only as the last.
func (p *Progress) repeatsSnapshot(m *Message) bool {
	if !m.closes {
		return false
	}
	name := m.Event.TableName.String()
	return p.Snapshots[name] == m.snapshot && p.Marks[name].Last == m.hash
}

// passSnapshotRow notes a row, and reports whether a new snapshot begins with it.
func (p *Progress) passSnapshotRow(m *Message, merged bool) (begins bool, err error) {
	name := m.Event.TableName.String()
	seen := p.Marks[name]
	same := p.Snapshots[name] == m.snapshot
	begins = !same || m.opens && seen.Opened
	if begins {
		if same && merged && p.Sent > m.sent {
			return false, fmt.Errorf("the connector began the snapshot of %s again, and its first row arrived after later ones in other partitions. "+
				"Run `varve resync CONFIG` to go on with the table marked as diverged, and give such a topic one partition", name)
		}
		seen = marks{}
		p.Snapshots = with(p.Snapshots, name, m.snapshot)
	}
	seen.Opened = seen.Opened || m.opens
	if m.closes {
		seen.Last = m.hash
	}
	p.Sent = m.sent
	if seen != p.Marks[name] {
		p.Marks = with(p.Marks, name, seen)
	}
	return begins, nil
}

// with changes a copy, since earlier marks of the input share the map.
func with[V comparable](shared map[string]V, key string, value V) map[string]V {
	changed := maps.Collect(maps.All(shared))
	changed[key] = value
	return changed
}
