package postgres

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/fault"

	"github.com/varve-cdc/varve/internal/source/life"

	"github.com/jackc/pglogrepl"

	"github.com/varve-cdc/varve/internal/db/pgclient"
	"github.com/varve-cdc/varve/internal/db/pgtext"
	"github.com/varve-cdc/varve/internal/event"
)

// snapshotter reads the catalog and tables at a point that the stream can be brought to exactly.
type snapshotter struct {
	*tracker
	decoder *decoder
	// awaited is the ID below which all transactions must have ended before a slot is tried, and timeouts counts the tries that failed.
	awaited  string
	timeouts int
}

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
		delivery.SayWaiting(ctx, c.log, "for the source's open transactions to end, prepared ones included, to make a replication slot")
	})
	defer slow.Stop()
	made, err := pglogrepl.CreateReplicationSlot(ctx, conn.PgConn, slot, "pgoutput",
		pglogrepl.CreateReplicationSlotOptions{Temporary: temporary, SnapshotAction: action, Mode: pglogrepl.LogicalReplication})
	err = pgclient.Explain(err)
	if pgclient.HasCode(err, "53400") {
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

// importPoint takes up the snapshot of a slot that has just been made.
func (sn *snapshotter) importPoint(ctx context.Context, made pglogrepl.CreateReplicationSlotResult) (_ *point, err error) {
	p := &point{lsn: parseLSN(made.ConsistentPoint)}
	p.reader, err = sn.beginReading(ctx, made.SnapshotName)
	if err != nil {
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

// settle streams up to the point, acts on the catalog as it was there, and reads
// the tables that wait. It reports whether nothing is left for another point.
func (sn *snapshotter) settle(ctx context.Context, p *point) (bool, error) {
	defer p.release()
	if err := sn.decoder.streamUntil(ctx, p.lsn); err != nil {
		return false, err
	}
	f, err := p.facts(ctx)
	if err != nil {
		return false, p.explain(err)
	}
	if f.Triggers == "" {
		sn.life.Mention(withoutTriggers)
	}
	found, err := sn.takeInventory(ctx, p.catalog, sn.selection)
	if err != nil {
		return false, p.explain(err)
	}
	if err := sn.mentionHeirs(ctx, found); err != nil {
		return false, err
	}
	small, err := sn.smallTables(ctx, found)
	if err != nil {
		return false, err
	}
	var unread []*table
	if err := sn.interlude(ctx, p.time, func() { unread = sn.reconcile(f, found, small) }); err != nil {
		return false, err
	}
	if sn.life.Halt != nil {
		return false, sn.life.Halt
	}
	for _, t := range unread {
		if err := sn.snapshot(ctx, p, t); err != nil {
			return false, err
		}
	}
	return !sn.snapshotsDue() && len(found.locked) == 0, nil
}

// smallTables finds the new tables that fill about one batch at most. Reading those at the point costs less than parts do.
func (sn *snapshotter) smallTables(ctx context.Context, found inventory) (map[oid]bool, error) {
	const rowBytes, jsonGrowth = 100, 8
	limit := min(sn.settings.Limits.Changes*rowBytes, sn.settings.Limits.Bytes/jsonGrowth)
	if sn.settings.SnapshotRate > 0 {
		limit = 0
	}
	var leaves []oid
	for _, now := range found.described {
		if t := sn.tables[now.OID]; t == nil || t.Status == waiting {
			leaves = append(leaves, now.leafOIDs()...)
		}
	}
	rows, err := sn.catalog.Rows(ctx, "SET LOCAL lock_timeout = '100ms'; SELECT oid, pg_relation_size(oid) + "+
		"coalesce(pg_relation_size(nullif(reltoastrelid, 0)), 0) FROM pg_class WHERE oid = ANY ("+oidArray(leaves)+")")
	if pgclient.HasCode(err, codeLockTimeout) {
		return nil, nil
	}
	sizes := map[oid]int{}
	for _, row := range rows {
		sizes[parseOID(row[0])], _ = strconv.Atoi(row[1])
	}
	small := map[oid]bool{}
	for _, now := range found.described {
		size := 0
		for _, l := range now.Leaves {
			size += sizes[l.OID]
		}
		small[now.OID] = size <= limit
	}
	return small, err
}

// snapshot reads a table at the point, or leaves it waiting for another.
func (sn *snapshotter) snapshot(ctx context.Context, p *point, t *table) error {
	readable, err := sn.lockAsItWas(ctx, p, t)
	if readable {
		err = sn.copyRows(ctx, p, t)
	}
	err = p.explain(err)
	switch {
	case pgclient.HasCode(err, codeNoRight):
		return lacksRights(t.TableName, err)
	case pgclient.HasCode(err, codeNameIsTaken, "42P01", "3F000"):
		// The name meant this table when it was locked.
		return fault.Transient(fmt.Errorf("the snapshot of %s must start again, since its schema has been renamed", t.TableName))
	case errors.Is(err, errGaveWay):
		return fmt.Errorf("the snapshot of %s must start again: %w", t.TableName, err)
	}
	return err
}

func lacksRights(table event.TableName, refusal error) error {
	return fault.Right.Of(fmt.Errorf("cannot read all of %s for its snapshot: %w. The role needs SELECT on it, "+
		"and BYPASSRLS if it has row-level security", table, refusal))
}

// lockAsItWas locks a table for reading, and reports whether it is still as it
// was at the point: a rewritten or truncated table looks empty to older snapshots.
func (sn *snapshotter) lockAsItWas(ctx context.Context, p *point, t *table) (bool, error) {
	// Unlike LOCK TABLE, a query takes the lock with no more than column rights.
	err := p.Run(ctx, backToUnlocked+"; SET LOCAL lock_timeout = '100ms'; SELECT FROM "+t.ownRows()+" LIMIT 0")
	var today []*relation
	if err == nil {
		today, _, err = sn.catalog.describe(ctx, t.OID)
	}
	if err != nil && !pgclient.HasCode(err, "42P01", "3F000", codeLockTimeout) {
		return false, err
	}
	if len(today) == 0 || today[0].outline(true) != t.outline(true) {
		sn.log.Infof("%s was altered before its snapshot could be read, or is locked, and gets a new one", t.TableName)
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
// clauses follow the table's name.
func (r *relation) copySQL(names []string, clauses, encoding string) string {
	columns := make([]string, len(names))
	for i, name := range names {
		columns[i] = pgclient.Ident(name)
	}
	return "COPY (SELECT " + strings.Join(columns, ", ") + " FROM " + r.ownRows() + clauses + ") TO STDOUT (ENCODING " + pgclient.Literal(encoding) + ")"
}

// codeNameIsTaken is the server's error for a negative OFFSET.
const codeNameIsTaken = "2201X"

// unlessNameIsTaken is a last clause that fails a query if the table's name has come to mean
// another table. A lock does not prevent that, since renaming a schema takes none on its tables.
func (r *relation) unlessNameIsTaken() string {
	return fmt.Sprintf(" OFFSET CASE %s::regclass::oid WHEN %d::oid THEN 0 ELSE -1 END", pgclient.Literal(r.ident()), r.OID)
}

func (c catalog) estimateRows(ctx context.Context, r *relation) (int64, error) {
	estimate, err := c.Value(ctx, "SELECT coalesce(sum(greatest(reltuples, pg_stat_get_live_tuples(oid))), 0)::bigint "+
		"FROM pg_class WHERE oid = ANY ("+oidArray(r.leafOIDs())+")")
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(estimate, 10, 64)
}

func (sn *snapshotter) copyRows(ctx context.Context, p *point, t *table) error {
	estimate, err := p.estimateRows(ctx, &t.relation)
	if err != nil {
		return err
	}
	sn.tx = current{source: event.Transaction{CommitTime: event.FormatTime(p.time)}}
	othersKeepTheirRows := t.IsPrivate()
	return sn.life.Copy(ctx, t, life.Snapshot{
		Estimate: estimate,
		Read:     func(send func(event.Image) error) error { return sn.readRows(ctx, p, t, send) },
		Finish: func(hasRows bool) {
			if !hasRows && !othersKeepTheirRows {
				t.markEmpty()
			}
			t.Status = following
			sn.Keep(t)
			sn.saveTables()
		},
	})
}

func (sn *snapshotter) readRows(ctx context.Context, p *point, t *table, send func(event.Image) error) error {
	reader := rowReader{table: t.TableName, shape: sn.shapeOf(t), text: sn.catalog.text}
	// A row's own error is kept apart, so that it is not taken for one of the connection.
	var rowErr error
	// The server sends one row in each message.
	_, err := p.CopyTo(ctx, writerFunc(func(line []byte) error {
		var row event.Image
		row, rowErr = reader.read(ctx, string(line))
		if rowErr == nil {
			sn.measure(t, row)
			rowErr = send(row)
		}
		return rowErr
	}), t.copySQL(reader.shape.names, t.unlessNameIsTaken(), p.text.encoding))
	if rowErr != nil {
		return rowErr
	}
	return pgclient.Explain(err)
}

// rowReader makes rows of the lines of a COPY.
type rowReader struct {
	table  event.TableName
	shape  *shape
	text   *transcoder
	fields []pgtext.Field
}

func (r *rowReader) read(ctx context.Context, line string) (event.Image, error) {
	r.fields = pgtext.AppendCopyFields(r.fields[:0], line)
	// A row of no columns is an empty line, which reads as one field.
	if len(r.fields) != max(1, len(r.shape.names)) {
		return event.Image{}, fmt.Errorf("the snapshot of %s has a row of %d columns, not %d", r.table, len(r.fields), len(r.shape.names))
	}
	row := r.shape.image(r.fields)
	return row, r.text.convertRow(ctx, r.table, r.shape.Key, row)
}
