package debezium

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/varve-cdc/varve/internal/event"
)

// position places a change. Major never falls from one transaction to the next,
// and Minor never falls within one. Transactions that share a Major are told
// apart by Tx, which has no order. Its JSON is a stored format.
type position struct {
	Major string `json:"major"`
	Tx    string `json:"tx,omitempty"`
	Minor string `json:"minor,omitempty"`
	// Server is set where positions hold on one server only.
	Server string `json:"server,omitempty"`
}

func (p position) order() string { return p.Major + " " + p.Minor }

// padded makes digits sort as their number does.
func padded(digits string) string {
	digits = strings.TrimLeft(strings.ToLower(strings.ReplaceAll(digits, ":", "")), "0")
	return fmt.Sprintf("%03d%s", len(digits), digits)
}

func positionOf(source map[string]gjson.Result) (position, error) {
	text := func(name string) string { return event.ValueOf(source[name]).Text }
	switch connector := text("connector"); connector {
	case "postgresql":
		// The LSN rises only within a transaction. The first of sequence is the
		// previous commit's, which a restarted connector may understate.
		sequence := gjson.Parse(text("sequence")).Array()
		if len(sequence) == 2 {
			return position{Major: padded(sequence[0].String()), Tx: text("txId"), Minor: padded(sequence[1].String())}, nil
		}
		return position{Major: padded(""), Tx: text("txId"), Minor: padded(text("lsn"))}, nil
	case "mysql", "mariadb":
		file := text("file")
		return position{
			Major:  padded(file[strings.LastIndex(file, ".")+1:]) + padded(text("pos")),
			Minor:  padded(text("row")),
			Server: text("server_id"),
		}, nil
	case "sqlserver", "db2":
		return position{Major: padded(text("commit_lsn")), Minor: padded(text("change_lsn")) + padded(text("event_serial_no"))}, nil
	case "oracle":
		if text("lcr_position") != "" {
			return position{Major: fmt.Sprintf("%04d%s", len(text("lcr_position")), strings.ToLower(text("lcr_position")))}, nil
		}
		return position{Major: padded(cmp.Or(text("commit_scn"), text("scn"))), Tx: text("txId"), Minor: padded(text("txSeq"))}, nil
	default:
		return position{}, fmt.Errorf("it is from the connector %.40q, whose positions varve cannot compare. "+
			"It reads postgresql, mysql, mariadb, sqlserver, db2 and oracle", connector)
	}
}

func (p position) transaction(source map[string]gjson.Result) string {
	return cmp.Or(p.Tx, source["txId"].String(), source["gtid"].Str, source["commit_lsn"].Str)
}

// Compare orders the next messages of two partitions. Snapshot rows have no
// position of their own, so they go by when they were sent.
func Compare(a, b *Message) int {
	rank := func(m *Message) int {
		if m.Event.Op == event.Delete || m.Event.Op == event.DDL || m.opens {
			return 0 // A key change's delete shares its position with the insert.
		}
		return 1
	}
	switch {
	case a.Event == nil:
		return -1
	case b.Event == nil:
		return 1
	case a.snapshot != "" || b.snapshot != "":
		return cmp.Or(cmp.Compare(a.sent, b.sent), cmp.Compare(b.snapshot, a.snapshot), rank(a)-rank(b))
	case a.position.Major == b.position.Major && a.position.Tx != b.position.Tx:
		return cmp.Compare(a.sent, b.sent)
	}
	return cmp.Or(cmp.Compare(a.position.order(), b.position.order()), cmp.Compare(a.sent, b.sent), rank(a)-rank(b))
}

// JoinKeyChange turns the delete and the insert that a changed key is sent as
// into the update that it was, and reports whether insert is that insert.
func JoinKeyChange(remove, insert *Message) bool {
	if insert.Event == nil || insert.Event.Op != event.Insert || insert.position != remove.position || insert.Event.TableName != remove.Event.TableName {
		return false
	}
	e := insert.Event
	e.Op, e.Before, e.After = event.Update, remove.Event.Before, e.After.FilledFrom(remove.Event.Before)
	remove.Event = nil
	return true
}

// sharesPositions reports whether equal changes can have one position: the
// inserts of PostgreSQL's COPY, and changes from connectors that count no rows.
func (m *Message) sharesPositions() bool {
	if m.postgres {
		return m.Event.Op == event.Insert
	}
	return m.Event.Op.IsRow() && m.position.Minor == padded("") && m.position.Tx != ""
}
