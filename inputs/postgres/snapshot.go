package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/varve-cdc/varve/internal/db/pgclient"
	"github.com/varve-cdc/varve/internal/db/pgtext"
	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/event"
)

// point is an open transaction that sees exactly what was committed before lsn.
type point struct {
	*reader
	lsn  lsn
	time time.Time
}

// A point's transaction goes back to this savepoint to give up its locks.
const (
	setUnlocked    = "SAVEPOINT unlocked"
	backToUnlocked = "ROLLBACK TO unlocked"
)

func (p *point) release() {
	if p != nil {
		p.reader.release()
	}
}

// createSlot makes a slot on a replication connection. That waits for the open
// transactions, but holds nothing that others could wait for in turn.
func (c *config) createSlot(ctx context.Context, conn pgclient.Conn, slot string, temporary bool) (pglogrepl.CreateReplicationSlotResult, error) {
	action := "EXPORT_SNAPSHOT"
	if !temporary && conn.Version() >= 17 {
		action = "(SNAPSHOT 'export', FAILOVER)"
	}
	slow := time.AfterFunc(3*time.Second, func() {
		c.log.Info("Waiting for the source's open transactions to end, prepared ones included, to make a replication slot")
	})
	defer slow.Stop()
	made, err := pglogrepl.CreateReplicationSlot(ctx, conn.PgConn, slot, "pgoutput",
		pglogrepl.CreateReplicationSlotOptions{Temporary: temporary, SnapshotAction: action, Mode: pglogrepl.LogicalReplication})
	if err = pgclient.Explain(err); pgclient.HasCode(err, "53400") {
		return made, noFreeSlot("for a snapshot, which needs one for a moment")
	} else if err != nil {
		return made, fmt.Errorf("creating the replication slot %s: %w", slot, err)
	}
	return made, nil
}

// makeSlot makes the replication's slot for `varve setup`.
func (c *config) makeSlot(ctx context.Context) error {
	conn, err := pgclient.ConnectPinned(ctx, replicationConfig(c.conn))
	if err != nil {
		return explainReplicationRefusal(err, c.conn.User)
	}
	defer conn.Release()
	_, err = c.createSlot(ctx, conn, c.object, false)
	return err
}

// newPoint makes a slot on a replication connection, and imports its snapshot.
func (r *run) newPoint(ctx context.Context, conn pgclient.Conn, slot string, temporary bool) (*point, error) {
	made, err := r.createSlot(ctx, conn, slot, temporary)
	if err != nil {
		return nil, err
	}
	p := &point{lsn: parseLSN(made.ConsistentPoint)}
	if p.reader, err = r.beginReading(ctx, made.SnapshotName); err != nil {
		return nil, err
	}
	now, err := p.Value(ctx, setUnlocked+"; SELECT (extract(epoch FROM now()) * 1e6)::bigint")
	if err != nil {
		p.release()
		return nil, err
	}
	micros, err := strconv.ParseInt(now, 10, 64)
	p.time = time.UnixMicro(micros)
	return p, err
}

func (r *run) settleAtNewPoint(ctx context.Context) (bool, error) {
	conn, err := pgclient.ConnectPinned(ctx, replicationConfig(r.conn))
	if err != nil {
		return false, explainReplicationRefusal(err, r.conn.User)
	}
	slot := r.object + "_" + strings.ToLower(rand.Text()[:8])
	p, err := r.newPoint(ctx, conn, slot, true)
	if err == nil {
		// Closing would drop it too, but perhaps not before the next is needed.
		err = conn.Run(ctx, "DROP_REPLICATION_SLOT "+slot)
	}
	conn.Release()
	defer p.release()
	if err != nil {
		return false, err
	}
	if _, err := r.catalog.heartbeat(ctx); err != nil {
		return false, err
	}
	return r.settle(ctx, p)
}

// settle streams up to the point, acts on the catalog as it was there, and reads
// the tables that wait. It reports whether nothing is left for another point.
func (r *run) settle(ctx context.Context, p *point) (bool, error) {
	defer p.release()
	if err := r.streamUntil(ctx, p.lsn); err != nil {
		return false, err
	}
	f, err := p.facts(ctx)
	if err != nil {
		return false, p.explain(err)
	}
	if f.Triggers == "" {
		r.out.Mention(withoutTriggers)
	}
	found, err := r.takeInventory(ctx, p.catalog, r.selection)
	if err != nil {
		return false, p.explain(err)
	}
	if err := r.mentionHeirs(ctx, found); err != nil {
		return false, err
	}
	var unread []*table
	if err := r.interlude(ctx, p.time, func() { unread = r.reconcile(f, found) }); err != nil {
		return false, err
	}
	if r.out.Halt != nil {
		return false, r.out.Halt
	}
	for _, t := range unread {
		if err := r.snapshot(ctx, p, t); err != nil {
			return false, err
		}
	}
	return !r.snapshotsDue() && len(found.locked) == 0, nil
}

// snapshot reads a table at the point, or leaves it waiting for another.
func (r *run) snapshot(ctx context.Context, p *point, t *table) error {
	readable, err := r.lockAsItWas(ctx, p, t)
	if readable {
		err = r.copyRows(ctx, p, t)
	}
	switch err = p.explain(err); {
	case pgclient.HasCode(err, codeNoRight):
		return fmt.Errorf("cannot read all of %s for its snapshot: %w. The role needs SELECT on it, and BYPASSRLS if it has row-level security", t.TableName, err)
	case errors.Is(err, errGaveWay):
		return fmt.Errorf("the snapshot of %s must start again: %w", t.TableName, err)
	}
	return err
}

// lockAsItWas locks a table for reading, and reports whether it is still as it
// was at the point: a rewritten or truncated table looks empty to older snapshots.
func (r *run) lockAsItWas(ctx context.Context, p *point, t *table) (bool, error) {
	// Unlike LOCK TABLE, a query takes the lock with no more than column rights.
	err := p.Run(ctx, backToUnlocked+"; SET LOCAL lock_timeout = '100ms'; SELECT FROM "+t.ownRows()+" LIMIT 0")
	var today []*relation
	if err == nil {
		today, _, err = r.catalog.describe(ctx, t.OID)
	}
	if err != nil && !pgclient.HasCode(err, "42P01", "3F000", codeLockTimeout) {
		return false, err
	}
	if len(today) == 0 || today[0].outline(true) != t.outline(true) {
		r.log.Infof("%s was altered before its snapshot could be read, or is locked, and gets a new one", t.TableName)
		return false, nil
	}
	return true, nil
}

// ownRows leaves inheritance children out, which are tables of their own.
func (r *relation) ownRows() string {
	if r.Partitioned {
		return r.ident()
	}
	return "ONLY " + r.ident()
}

// copySQL reads columns in the database's own encoding. The transcoder says why.
func (r *relation) copySQL(names []string, encoding string) string {
	columns := make([]string, len(names))
	for i, name := range names {
		columns[i] = pgclient.Ident(name)
	}
	return "COPY (SELECT " + strings.Join(columns, ", ") + " FROM " + r.ownRows() + ") TO STDOUT (ENCODING " + pgclient.Literal(encoding) + ")"
}

func (r *run) copyRows(ctx context.Context, p *point, t *table) error {
	estimate, err := p.Value(ctx, "SELECT coalesce(sum(greatest(reltuples, pg_stat_get_live_tuples(oid))), 0)::bigint FROM pg_class WHERE oid = ANY ("+oidArray(t.leafOIDs())+")")
	if err != nil {
		return err
	}
	guess, _ := strconv.ParseInt(estimate, 10, 64)
	c := &copier{ctx: ctx, run: r, table: t, shape: r.shapeOf(t), meter: delivery.NewMeter(r.log, t.TableName, guess)}
	before := r.cursor.Checkpoint()
	c.unfinished = func() delivery.Mark { return c.meter.Mark(before) }
	r.tx = current{commit: event.FormatTime(p.time)}
	if _, err := p.CopyTo(ctx, c, t.copySQL(c.shape.names, p.text.encoding)); c.err != nil {
		return c.err
	} else if err != nil {
		return pgclient.Explain(err)
	}
	c.meter.Finish()
	return r.feed.FinishSnapshot(ctx, c.unfinished(), func() delivery.Mark {
		for i := range t.Leaves {
			t.Leaves[i].Filled = t.Leaves[i].Filled && r.Counted
		}
		t.Status, t.Resync, r.Counted = following, false, false
		r.Step++
		r.keep(t)
		return r.here()
	})
}

// copier turns COPY's output into events. The server sends a row in each message.
type copier struct {
	ctx        context.Context
	run        *run
	table      *table
	shape      *shape
	meter      *delivery.Meter
	unfinished func() delivery.Mark
	fields     []pgtext.Field
	err        error
}

func (c *copier) Write(line []byte) (int, error) {
	if c.err = c.run.feed.Room(c.ctx, c.unfinished); c.err != nil {
		return 0, c.err
	}
	if c.fields = pgtext.AppendCopyFields(c.fields[:0], string(line)); len(c.fields) != max(1, len(c.shape.names)) {
		c.err = fmt.Errorf("the snapshot of %s has a row of %d columns, not %d", c.table.TableName, len(c.fields), len(c.shape.names))
		return 0, c.err
	}
	c.run.Step++
	if c.err = c.run.sendRow(c.ctx, c.table, &event.Event{Op: event.Insert, Snapshot: true, After: c.shape.image(c.fields)}); c.err != nil {
		return 0, c.err
	}
	c.meter.Count()
	return len(line), nil
}
