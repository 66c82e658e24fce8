package postgres

import (
	"context"
	"regexp"
	"strings"
)

// clearance says how much of what is stored may be confirmed to the server.
//
// With a * in synchronous_standby_names, the server takes any replication
// client for a standby. Our confirmation would then let commits return that no
// real standby has. So there a position is confirmed only once every transaction
// that was open when it was stored has ended: a commit stays open until a
// standby has it.
type clearance struct {
	cleared lsn
	// pending is cleared once no transaction older than barrier is open.
	pending lsn
	barrier string
}

func (c *clearance) advance(ctx context.Context, conn catalog, stored lsn) (lsn, error) {
	if stored <= c.cleared {
		return c.cleared, nil
	}
	names, err := conn.Value(ctx, "SHOW synchronous_standby_names")
	if err != nil {
		return c.cleared, err
	}
	if conn.standbyRole(names) != standbyByWildcard {
		*c = clearance{cleared: stored}
		return stored, nil
	}
	if c.pending == 0 {
		c.barrier, err = conn.Value(ctx, "SELECT pg_current_xact_id()")
		if err != nil {
			return c.cleared, err
		}
		c.pending = stored
	}
	passed, err := conn.Value(ctx, "SELECT pg_snapshot_xmin(pg_current_snapshot()) > $1::xid8", c.barrier)
	if passed == "t" {
		*c = clearance{cleared: c.pending}
	}
	return c.cleared, err
}

type standbyRole int

const (
	noStandby standbyRole = iota
	standbyByWildcard
	// standbyByName is a DBA's own choice. Commits then wait for varve's confirmation.
	standbyByName
)

var standbyName = regexp.MustCompile(`"(?:[^"]|"")*"|[^\s,()]+`)

// standbyRole tells what a value of synchronous_standby_names makes of our connection.
func (c *config) standbyRole(names string) standbyRole {
	role := noStandby
	for _, name := range standbyName.FindAllString(names, -1) {
		name = strings.Trim(name, `"`)
		switch {
		case strings.EqualFold(name, c.conn.RuntimeParams["application_name"]):
			return standbyByName
		case name == "*":
			role = standbyByWildcard
		}
	}
	return role
}
