package delivery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/varve-cdc/varve/internal/event"
)

const (
	// idleInterval is how often progress without changes is stored.
	idleInterval = 3 * time.Second
	slabSize     = 128 << 10
	maxNoteBytes = 32 << 20
)

// errRepeated ends a source's run once it has produced the window to repeat.
var errRepeated = errors.New("the repeated window is complete")

// amount measures the front of the buffer.
type amount struct{ parcels, changes, bytes, notes, noteBytes, altered int }

func (a amount) isEmpty() bool { return a.parcels == 0 && a.notes == 0 }

// maxAltered is after how many tables with schema changes a window closes, where it may.
// A target locks several objects for each, and PostgreSQL has room for only so many locks.
const maxAltered = 100

func (a amount) minus(b amount) amount {
	return amount{
		parcels:   a.parcels - b.parcels,
		changes:   a.changes - b.changes,
		bytes:     a.bytes - b.bytes,
		notes:     a.notes - b.notes,
		noteBytes: a.noteBytes - b.noteBytes,
		altered:   a.altered - b.altered,
	}
}

// Feed cuts what a source reads into windows. The source calls its methods
// from one goroutine, and is blocked in them while a closed window is waiting.
//
// Without a period, the outputs take all whole transactions whenever they are
// free, so a lone change leaves at once and windows grow with the backlog.
type Feed struct {
	limits  Limits
	source  string
	log     Logger
	metrics Metrics
	// shared means that several outputs store the windows.
	shared bool
	// makesJSON means that rows get their Parcel.Body.
	makesJSON bool
	// repeat, if set, is the end of the one window that the feed will give. inPieces lets the limits cut that.
	repeat   *Checkpoint
	inPieces bool
	// until, if set, is the position that ends a preview.
	until string
	// onFlow, if set, is called at the first sign that the source is being read.
	onFlow func()

	slab        []byte
	saidLimited bool
	// lastAltered is the table of the last schema change.
	lastAltered event.TableName
	wake, taken chan struct{}

	mu      sync.Mutex
	parcels []Parcel
	notes   []note
	all     amount
	// whole is the part of the buffer that ends between transactions, at mark.
	whole amount
	mark  Mark
	// opened is the commit time of the buffer's first change, and current that
	// of the transaction being read.
	opened, current time.Time
	// clockLead is how far the source's clock is ahead, known when caught up.
	caughtUp     bool
	clockLead    time.Duration
	lastCut      time.Time
	awaitedSince time.Time
	// sealed is a window that the source waits to hand over, and ahead one that has had a head start.
	sealed, ahead *draft
	ended         bool
	err           error
}

func newFeed(s Settings, log Logger, m Metrics) *Feed {
	return &Feed{
		limits: s.Limits, source: s.Name, log: log, metrics: m, lastCut: time.Now(),
		wake: make(chan struct{}, 1), taken: make(chan struct{}, 1),
	}
}

// Begin announces a transaction, which closes the window if its period is over or, without one, if it alters many tables.
func (f *Feed) Begin(ctx context.Context, committed time.Time) error {
	f.mu.Lock()
	over := f.whole.altered >= maxAltered
	if f.limits.Period != 0 {
		f.current, f.caughtUp = committed, false
		over = f.whole.changes > 0 && committed.Sub(f.opened) > f.limits.Period
	}
	f.mu.Unlock()
	if over {
		return f.Flush(ctx)
	}
	return nil
}

// Room comes before each row. If the window is full it is closed: after its
// last whole transaction if it has one, and otherwise here.
func (f *Feed) Room(ctx context.Context, here func() Mark) error {
	if f.repeat != nil {
		if err := f.checkRepeated(here()); err != nil || !f.inPieces {
			return err
		}
	}
	for {
		f.mu.Lock()
		all, whole := f.all, f.whole
		f.mu.Unlock()
		// Notes are no part of a batch, but must not pile up while the outputs stall.
		if whole.noteBytes > maxNoteBytes {
			if err := f.Flush(ctx); err != nil {
				return err
			}
			continue
		}
		if all.changes < f.limits.Changes && all.bytes < f.limits.Bytes {
			return nil
		}
		if whole.changes == 0 {
			mark := here()
			if mark.Checkpoint().Snapshot == nil {
				f.sayLimited(all)
			}
			return f.seal(ctx, func() *draft {
				f.whole, f.mark = f.all, mark
				return f.cutFull()
			})
		}
		f.sayLimited(all)
		if err := f.seal(ctx, f.cutFull); err != nil {
			return err
		}
	}
}

func (f *Feed) sayLimited(all amount) {
	if f.limits.Period == 0 || f.saidLimited {
		return
	}
	f.saidLimited = true
	field := "bytes"
	if all.changes >= f.limits.Changes {
		field = "changes"
	}
	f.log.Warn(fmt.Sprintf("A batch was full before its period of %s was over. For whole windows, raise batch.%s", f.limits.Period, field))
}

// Add appends an event, which must not be changed afterwards.
func (f *Feed) Add(e *event.Event) {
	e.Source = f.source
	if e.Op != event.Define {
		f.flow()
	}
	if e.Op == event.DDL && (e.Change.Type == event.DropTable || e.Change.Type == event.RenameTable) {
		f.ShowDiverged(e.TableName, false) // An alert must not outlive the name.
	}
	parcel, size := f.wrap(e)

	f.mu.Lock()
	defer f.mu.Unlock()
	f.parcels = append(f.parcels, parcel)
	f.all.parcels++
	f.all.bytes += size
	if e.Op == event.DDL && e.TableName != f.lastAltered {
		f.lastAltered = e.TableName
		f.all.altered++
	}
	if e.Op != event.Define {
		f.all.changes++
		if f.all.changes == 1 {
			f.opened = f.current
		}
	}
}

// wrap also says how much the event counts towards Limits.Bytes.
func (f *Feed) wrap(e *event.Event) (parcel Parcel, size int) {
	if !f.makesJSON && e.Op.IsRow() {
		return Parcel{Event: e}, e.RowSize()
	}
	if cap(f.slab) < slabSize/32 {
		f.slab = make([]byte, 0, slabSize)
	}
	body := e.AppendJSON(f.slab)
	f.slab = body[len(body):]
	return Parcel{e, slices.Clip(body)}, len(body)
}

func (f *Feed) flow() {
	if f.onFlow != nil {
		f.onFlow()
		f.onFlow = nil
	}
}

// AwaitsSource says since when the source has owed an answer or changes, or with
// a zero time that it does not. Unlike the other methods, any goroutine may call it.
func (f *Feed) AwaitsSource(since time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.awaitedSince = since
}

// oldestWaiting is the time of the first change that no window has taken, or zero.
func (f *Feed) oldestWaiting() time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	oldest := earlier(f.awaitedSince, firstCommitTime(f.parcels))
	for _, waiting := range []*draft{f.sealed, f.ahead} {
		if waiting != nil {
			oldest = earlier(oldest, waiting.waitingSince())
		}
	}
	return oldest
}

// ShowDiverged says in the metrics whether a table has diverged.
func (f *Feed) ShowDiverged(table event.TableName, diverged bool) {
	f.metrics.ShowDiverged(table, diverged)
}

// CountRepeat says in the metrics that a record was dropped, since it is stored already.
func (f *Feed) CountRepeat() { f.metrics.DroppedRepeat() }

// Note sets one of the input's notes, with the window that holds this point.
func (f *Feed) Note(key, value string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.notes = append(f.notes, note{key, value})
	f.all.notes++
	f.all.noteBytes += len(value)
}

// Commit marks a point between transactions, with or without changes before it.
func (f *Feed) Commit(mark Mark) error {
	f.flow()
	if f.repeat != nil {
		if err := f.checkRepeated(mark); err != nil || !f.inPieces {
			return err
		}
	}
	f.mu.Lock()
	// Waking the session for each transaction would cost more than it does to deliver them.
	news := f.mark == nil || f.whole.isEmpty() && !f.all.isEmpty() || f.whole.changes == 0 && f.all.changes > 0
	f.whole, f.mark = f.all, mark
	f.mu.Unlock()
	if news {
		signal(f.wake)
	}
	if f.until != "" && mark.Checkpoint().Position >= f.until {
		return errRepeated
	}
	return nil
}

// CaughtUp says that the source has nothing more at its own time now, so that
// a window's period can run out without a later change to show it.
func (f *Feed) CaughtUp(now time.Time) {
	f.flow()
	if f.limits.Period == 0 {
		return
	}
	f.mu.Lock()
	f.caughtUp, f.clockLead = true, time.Until(now)
	f.mu.Unlock()
	signal(f.wake)
}

// Flush closes the window after its last whole transaction.
func (f *Feed) Flush(ctx context.Context) error {
	if f.repeat != nil && !f.inPieces {
		return nil
	}
	return f.seal(ctx, f.cutWhole)
}

// Announce sends table events at once, with no change of state.
func (f *Feed) Announce(ctx context.Context, here Mark) error {
	if f.repeat != nil {
		return nil
	}
	return f.sealAll(ctx, here, false)
}

// Interlude closes a window of events that the source could not produce again,
// such as those that depend on the configuration. Flush comes before them.
func (f *Feed) Interlude(ctx context.Context, end Mark) error {
	return f.sealAll(ctx, end, true)
}

// FinishSnapshot follows a snapshot's last row. A snapshot cannot be read again
// for one output alone, so it is finished for none before all have its rows.
func (f *Feed) FinishSnapshot(ctx context.Context, unfinished Mark, finish func() Mark) error {
	if f.shared {
		if err := f.sealAll(ctx, unfinished, false); err != nil {
			return err
		}
	}
	return f.Interlude(ctx, finish())
}

// HasRoom reports whether a window can take another row, once Flush has closed the one before it.
func (f *Feed) HasRoom() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	open := f.all.minus(f.whole)
	return open.changes < f.limits.Changes && open.bytes < f.limits.Bytes
}

// Part closes a window that holds only rows of a table's snapshot, and that a restart goes on from.
func (f *Feed) Part(ctx context.Context, table event.TableName, end Mark) error {
	f.mu.Lock()
	hasEarlier := !f.whole.isEmpty()
	f.mu.Unlock()
	if hasEarlier {
		if err := f.Flush(ctx); err != nil {
			return err
		}
	}
	return f.seal(ctx, func() *draft {
		f.whole, f.mark = f.all, end
		part := f.cutFull()
		part.interlude = true
		part.partOf = table.String()
		return part
	})
}

// ShowProgress says in the metrics how far a snapshot has come.
func (f *Feed) ShowProgress(p Progress) { f.metrics.ShowProgress(p) }

func (f *Feed) checkRepeated(here Mark) error {
	if here.Checkpoint().Position < f.repeat.Position {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.whole, f.mark = f.all, *f.repeat
	return errRepeated
}

func (f *Feed) sealAll(ctx context.Context, end Mark, interlude bool) error {
	return f.seal(ctx, func() *draft {
		f.whole, f.mark = f.all, end
		s := f.cutWhole()
		s.interlude = interlude
		return s
	})
}

// seal hands over what cut returns and waits until it is taken.
func (f *Feed) seal(ctx context.Context, cut func() *draft) error {
	f.mu.Lock()
	f.sealed = cut()
	waiting := f.sealed != nil
	f.mu.Unlock()
	if !waiting {
		return nil
	}
	signal(f.wake)
	select {
	case <-f.taken:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (f *Feed) cutWhole() *draft {
	if f.mark == nil {
		return nil
	}
	s := &draft{parcels: slices.Clip(f.parcels[:f.whole.parcels]), notes: f.notes[:f.whole.notes], end: f.mark}
	// What stays is copied, so that it does not keep the window's events in memory.
	f.parcels = append(make([]Parcel, 0, len(f.parcels)), f.parcels[f.whole.parcels:]...)
	f.notes = append([]note(nil), f.notes[f.whole.notes:]...)
	f.all = f.all.minus(f.whole)
	f.whole = amount{}
	f.mark = nil
	f.opened = f.current
	f.lastCut = time.Now()
	return s
}

func (f *Feed) cutFull() *draft {
	full := f.cutWhole()
	if full != nil {
		full.isFull = len(full.parcels) > 0
	}
	return full
}

// end records how the source's run ended.
func (f *Feed) end(err error) {
	f.mu.Lock()
	f.ended, f.err = true, err
	f.mu.Unlock()
	signal(f.wake)
}

// take returns the next window if one is due, and otherwise how long to wait
// for it. After the source's end it gives the last whole transactions, and
// then reports ended.
func (f *Feed) take() (s *draft, wait time.Duration, ended bool) {
	if ahead := f.takeAhead(); ahead != nil {
		return ahead, 0, false
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.sealed != nil {
		s, f.sealed = f.sealed, nil
		signal(f.taken)
		return s, 0, false
	}
	switch {
	case f.ended:
		s = f.cutWhole()
		return s, 0, s == nil
	case f.mark == nil || f.repeat != nil:
		wait = time.Hour
	case f.whole.isEmpty():
		wait = idleInterval - time.Since(f.lastCut)
	case f.limits.Period == 0 || f.whole.changes == 0:
		wait = 0
	case f.caughtUp:
		wait = time.Until(f.opened.Add(f.limits.Period - f.clockLead))
	default:
		wait = time.Hour
	}
	if wait > 0 {
		return nil, wait, false
	}
	return f.cutWhole(), 0, false
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
