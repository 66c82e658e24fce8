package poll

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/event/schemadiff"
	"github.com/varve-cdc/varve/internal/fault"
	"github.com/varve-cdc/varve/internal/source/selection"
)

// start checks the source, and takes up what has changed in the configuration.
func (r *run) start(ctx context.Context) error {
	if r.from.Repeat {
		return nil
	}
	gap := r.db.Continues(ctx, r.Trace, r.whole())
	if gap != nil && (!errors.Is(gap, fault.ErrGap) || !r.from.ResyncsAll()) {
		return gap
	}
	if err := r.survey(ctx); err != nil {
		return err
	}
	if err := r.checkSelection(); err != nil {
		return err
	}
	if r.settings.StopAtEnd && slices.ContainsFunc(r.sorted(), (*table).following) {
		if err := r.await(ctx); err != nil {
			return err
		}
	}
	if err := r.readEnd(ctx); err != nil {
		return err
	}
	err := r.interlude(ctx, func() {
		if gap != nil {
			r.log.Warnf("Resyncing every table, as requested, because of this %v", gap)
			r.breakOff()
		}
		if r.LSN == "" || gap != nil {
			r.moveTo(r.end.LSN, placeOfEnd)
			r.Trace, r.Time = r.end.Trace, r.instant(r.end.Wall)
			r.out.Touch()
		}
		r.patch()
		r.takeRequests()
	})
	if err != nil {
		return err
	}
	for _, t := range r.sorted() {
		if t.From != "" {
			r.feed.ShowDiverged(t.TableName, t.Diverged != "")
			if r.announce(t, false); t.Diverged != "" {
				r.react(t)
			}
		}
	}
	if r.out.Halt != nil {
		return r.out.Halt
	}
	return r.feed.Announce(ctx, r.cursor)
}

// breakOff ends every history at a gap, for a start at the source's present.
func (r *run) breakOff() {
	r.Epoch++
	r.Counted = false
	for _, t := range r.sorted() {
		t.Resync, t.From = t.Resync || t.From != "", ""
		r.keep(t)
	}
}

// checkSelection refuses a new selection that cannot work.
func (r *run) checkSelection() error {
	if r.selection.Equal(r.selected) {
		return nil
	}
	var candidates []selection.Candidate
	add := func(name event.TableName, columns []Column) {
		c := selection.Candidate{Name: name}
		for _, column := range columns {
			c.Columns = append(c.Columns, column.Name)
		}
		candidates = append(candidates, c)
	}
	for _, t := range r.tables {
		add(t.SelectedAs, t.Columns)
	}
	for _, name := range r.excluded {
		add(name, nil)
	}
	for _, t := range sortedToday(r.today) {
		if add(t.TableName, nil); r.tables[t.ID] == nil && !t.Gone && r.selection.Selects(t.TableName) && t.refusal() != "" {
			return fmt.Errorf("%s cannot be followed: %s. Or leave it out with exclude_tables", t.TableName, t.refusal())
		}
		for _, c := range t.Captures {
			add(t.TableName, c.Columns)
		}
	}
	return r.selection.CheckMatched(r.selected, candidates)
}

// refusal says why the table cannot be followed, or "".
func (t *Table) refusal() string {
	if len(t.Captures) == 0 && t.Unfit == "" {
		return "its changes are not captured. Run `varve setup CONFIG`, or have a DBA run: " + strings.Join(t.Setup, "; ")
	}
	return t.Unfit
}

func sortedToday(today map[string]*Table) []*Table {
	tables := make([]*Table, 0, len(today))
	for _, t := range today {
		tables = append(tables, t)
	}
	slices.SortFunc(tables, func(a, b *Table) int { return strings.Compare(a.TableName.String(), b.TableName.String()) })
	return tables
}

// patch takes a changed selection into use at the cursor.
func (r *run) patch() {
	if r.selection.Equal(r.selected) {
		return
	}
	if len(r.selected.Tables) > 0 {
		r.out.DDL(event.TableName{}, schemadiff.Patch(r.selection.String()))
	}
	r.selected = r.selection
	r.out.Note(selectionNote, event.Marshal(r.selection))
	for _, t := range r.sorted() {
		now := r.today[t.ID]
		if !r.selection.Keeps(t.TableName, t.SelectedAs) && (now == nil || !r.selection.Selects(now.TableName)) {
			r.forget(t)
			continue
		}
		before := t.definition()
		t.reshape(t.Columns, r.selection)
		r.keep(t)
		for _, name := range t.definition().Names() {
			if _, had := before.Column(name); !had && t.Filled && t.From != "" {
				r.diverge(t, "the column "+name+" is no longer excluded, and its values are not in the history")
				break
			}
		}
	}
	for _, now := range r.newcomers() {
		r.keep(&table{ID: now.ID, TableName: now.TableName, SelectedAs: now.TableName, DefaultSchema: now.DefaultSchema})
	}
}

// takeRequests marks the tables that someone has asked to resync.
func (r *run) takeRequests() {
	for _, request := range r.from.Resync {
		r.out.Touch()
		for _, t := range r.sorted() {
			if t.From != "" && request.Covers(t.TableName) {
				t.Resync = true
				r.keep(t)
			}
		}
	}
}

func (r *run) diverge(t *table, reason string) {
	t.Diverged = reason
	r.out.DDL(t.TableName, schemadiff.Divergence(reason, t.definition()))
	r.react(t)
	r.keep(t)
}

func (r *run) react(t *table) { t.Resync = r.out.React(t.TableName, t.Diverged, t.Resync) }
