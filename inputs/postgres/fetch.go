package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/varve-cdc/varve/internal/db/pgclient"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/fault"
	"github.com/varve-cdc/varve/internal/source/life"
)

// A part is read into memory, so that its transaction never waits for a target.
const (
	firstPartRows = 2000
	maxPartRows   = 40_000
	partBytes     = 9 << 19
)

// These say why a part could not be read now.
var (
	errPartTooLarge = errors.New("its rows are larger than the last")
	errWriters      = errors.New("a transaction that has written to it is open")
	errAltered      = errors.New("it has been altered since the last change that was read")
	errOtherOrder   = errors.New("its key sorts differently")
)

// attempts is what one fetch of a table's parts leaves for the next.
type attempts struct {
	// size is the rows for the next part, or zero.
	size int
	// writers lists the transactions that the first part waits for, once hasWriters is set.
	writers    []string
	hasWriters bool
	// failures counts those in a row, and notBefore is when to try again.
	failures  int
	notBefore time.Time
}

// part is a range of a table's rows: first what to read, and then what was read.
type part struct {
	// A fetch only carries these two. They tell whether the part still belongs to the table.
	table   *table
	reading *reading

	relation *relation
	shape    *shape
	// after is nil for the first part, whose fetch finds order, last and estimate.
	after, last []string
	order       keyOrder
	estimate    int64
	attempts

	rows    []event.Image
	isFinal bool
	err     error
}

// fetcher reads parts, one at a time, on a connection of its own.
type fetcher struct {
	*config
	pace *life.Pace
	// windowRows is the most that a window takes.
	windowRows int
	reader     *reader
}

func (f *fetcher) close() {
	if f.reader != nil {
		f.reader.release()
		f.reader = nil
	}
}

func (f *fetcher) fetch(ctx context.Context, p *part) (err error) {
	if err := fault.Sleep(ctx, time.Until(p.notBefore)); err != nil {
		return err
	}
	if err := f.pace.Wait(ctx); err != nil {
		return err
	}
	if f.reader == nil {
		f.reader, err = f.connectReader(ctx)
		if err != nil {
			return err
		}
	}
	err = f.reader.explain(f.read(ctx, p))
	if err != nil && (f.reader.IsClosed() || f.reader.Run(ctx, "ROLLBACK") != nil) {
		f.close()
	}
	return err
}

func (f *fetcher) read(ctx context.Context, p *part) error {
	if p.after == nil {
		if err := f.checkWriters(ctx, p); err != nil {
			return err
		}
	}
	if err := f.lock(ctx, p); err != nil {
		return err
	}
	if p.after == nil {
		if err := f.findEnd(ctx, p); err != nil {
			return err
		}
	}
	lines, err := f.readRange(ctx, p)
	if err != nil {
		return err
	}
	if err := f.reader.Run(ctx, "COMMIT"); err != nil {
		return err
	}
	f.pace.Count(len(lines))
	p.rows, err = f.decode(ctx, p, lines)
	return err
}

// checkWriters waits out a transaction that the stream may have passed before the
// snapshot began, and that readers do not see yet. Such a one still has its locks.
func (f *fetcher) checkWriters(ctx context.Context, p *part) error {
	if p.hasWriters && len(p.writers) == 0 {
		return nil
	}
	rows, err := f.reader.Rows(ctx, "SELECT virtualtransaction FROM pg_locks WHERE relation = ANY ("+oidArray(p.relation.leafOIDs())+") AND granted "+
		"AND mode = 'RowExclusiveLock' AND database = (SELECT oid FROM pg_database WHERE datname = current_database())")
	if err != nil {
		return err
	}
	var open []string
	for _, row := range rows {
		if !p.hasWriters || slices.Contains(p.writers, row[0]) {
			open = append(open, row[0])
		}
	}
	p.writers = open
	p.hasWriters = true
	if len(open) > 0 {
		return errWriters
	}
	return nil
}

// lock begins the transaction, and sees that the table is the one that the part is for.
// Each statement after it sees all that is committed, so a rewrite cannot hide rows.
func (f *fetcher) lock(ctx context.Context, p *part) error {
	r := p.relation
	// A frozen process must not hold vacuum back. Unlike LOCK TABLE, a query takes the lock with no more than column rights.
	rows, err := f.reader.Rows(ctx, fmt.Sprintf(`BEGIN READ ONLY; SET LOCAL lock_timeout = '100ms'; SET LOCAL idle_in_transaction_session_timeout = '1min';
		SET LOCAL enable_sort = off; SET LOCAL max_parallel_workers_per_gather = 0; SELECT FROM %s LIMIT 0;
		SELECT attname, attnum, atttypid, atttypmod FROM pg_attribute WHERE attrelid = %d AND attrelid = %s::regclass AND NOT attisdropped`,
		r.ownRows(), r.OID, pgclient.Literal(r.ident())))
	if err != nil {
		return err
	}
	today := map[string][]string{}
	for _, row := range rows {
		today[row[0]] = row[1:]
	}
	for _, name := range p.shape.names {
		c, now := r.column(name), today[name]
		if now == nil || c.Num != 0 && now[0] != strconv.Itoa(c.Num) || parseOID(now[1]) != c.TypeOID || now[2] != strconv.Itoa(int(c.TypeMod)) {
			return errAltered
		}
	}
	order, err := f.reader.keyOrderOf(ctx, r.OID, p.shape.Key)
	switch {
	case err != nil:
		return err
	case order == nil:
		return errAltered
	case p.after != nil && !slices.Equal(order, p.order):
		return errOtherOrder
	}
	p.order = order
	return nil
}

// findEnd leaves last nil if the table is empty.
func (f *fetcher) findEnd(ctx context.Context, p *part) (err error) {
	p.estimate, err = f.reader.estimateRows(ctx, p.relation)
	if err != nil {
		return err
	}
	var last copied
	err = f.copyLines(ctx, p, " ORDER BY "+p.order.sortSQL(p.shape.Key, greater)+" LIMIT 1", &last)
	if err != nil || len(last.lines) == 0 {
		return err
	}
	rows, err := f.decode(ctx, p, last.lines)
	if err == nil {
		p.last = p.shape.keyText(rows[0])
	}
	return err
}

// readRange also works out how many such rows make a part.
func (f *fetcher) readRange(ctx context.Context, p *part) (lines []string, err error) {
	if p.last == nil {
		p.isFinal = true
		return nil, nil
	}
	key := p.shape.Key
	limit := f.pace.Most(cmp.Or(p.size, firstPartRows))
	var read copied
	for _, where := range p.order.rangesSQL(key, p.after, p.last) {
		if err == nil && len(read.lines) < limit {
			err = f.copyLines(ctx, p, fmt.Sprintf(" WHERE %s ORDER BY %s LIMIT %d", where, p.order.sortSQL(key, less), limit-len(read.lines)), &read)
		}
	}
	if errors.Is(err, errPartTooLarge) {
		p.size = len(read.lines) - 1
	} else if len(read.lines) > 0 {
		p.size = max(1, min(maxPartRows, partBytes*len(read.lines)/read.size))
		// A remainder would make a small window, during which the next cannot be got ready.
		if p.size > f.windowRows {
			p.size -= p.size % f.windowRows
		}
	}
	p.isFinal = len(read.lines) < limit
	return read.lines, err
}

// copied is rows as COPY prints them, and about the memory that they will take.
type copied struct {
	lines []string
	size  int
}

func (f *fetcher) copyLines(ctx context.Context, p *part, clauses string, into *copied) error {
	_, err := f.reader.CopyTo(ctx, writerFunc(func(line []byte) error {
		into.lines = append(into.lines, string(line))
		// A value takes more memory than its text.
		into.size += len(line) + 16*len(p.shape.names)
		if into.size > 4*partBytes && len(into.lines) > 1 {
			return errPartTooLarge
		}
		return nil
	}), p.relation.copySQL(p.shape.names, clauses+p.relation.unlessNameIsTaken(), f.reader.text.encoding))
	return pgclient.Explain(err)
}

func (f *fetcher) decode(ctx context.Context, p *part, lines []string) (rows []event.Image, err error) {
	reader := rowReader{table: p.relation.TableName, shape: p.shape, text: f.reader.text}
	rows = make([]event.Image, len(lines))
	for i := 0; i < len(lines) && err == nil; i++ {
		rows[i], err = reader.read(ctx, lines[i])
	}
	return rows, err
}
