package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/varve-cdc/varve/internal/db/sqldb"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/sink/changelog"
)

// When is a point of a history, as a person gives it.
type When struct {
	first, last bool
	id          int64
	// Time is zero unless it is a time.
	Time time.Time
}

var daysAgo = regexp.MustCompile(`^-(\d{1,5})d$`)

// ParseWhen reads a TRANSACTION_ID, a time, a span ago, "first" or "last". A
// time without a zone is in now's.
func ParseWhen(text string, now time.Time) (When, error) {
	text = strings.TrimSpace(text)
	if id, err := strconv.ParseUint(text, 10, 63); err == nil {
		return When{id: int64(id)}, nil
	}
	if end, ok := map[string]When{"first": {first: true}, "last": {last: true}}[strings.ToLower(text)]; ok {
		return end, nil
	}
	if days := daysAgo.FindStringSubmatch(text); days != nil {
		n, _ := strconv.Atoi(days[1])
		return When{Time: now.Add(time.Duration(-24*n) * time.Hour)}, nil
	}
	if span, err := time.ParseDuration(text); err == nil && span < 0 {
		return When{Time: now.Add(span)}, nil
	}
	spelled := strings.Replace(strings.Replace(strings.ToUpper(text), " UTC", "Z", 1), " ", "T", 1)
	for _, layout := range []string{"2006-01-02T15:04:05", "2006-01-02T15:04", "2006-01-02"} {
		for _, zone := range []string{"Z07:00", "Z0700", "Z07", " Z07:00", " Z0700"} {
			if at, err := time.Parse(layout+zone, spelled); err == nil {
				return When{Time: at}, nil
			}
		}
		if wall, err := time.Parse(layout, spelled); err == nil {
			return inZone(text, wall, now.Location())
		}
	}
	return When{}, fmt.Errorf("%q is not a point in the history, or is ambiguous. Give a TRANSACTION_ID, first, last, a span like -2h, or a time like 2026-01-05 10:00, year first", text)
}

// inZone refuses a wall-clock time that a change of clocks skips or repeats.
func inZone(text string, wall time.Time, zone *time.Location) (When, error) {
	var found []time.Time
	for _, shift := range []time.Duration{-24 * time.Hour, 24 * time.Hour} {
		_, offset := wall.Add(shift).In(zone).Zone()
		at := wall.Add(time.Duration(-offset) * time.Second).In(zone)
		if _, actual := at.Zone(); actual == offset && !slices.ContainsFunc(found, at.Equal) {
			found = append(found, at)
		}
	}
	if len(found) != 1 {
		return When{}, fmt.Errorf("%q is ambiguous in the zone %s, whose clocks changed then. Add its offset, like +01:00", text, zone)
	}
	return When{Time: found[0]}, nil
}

// point lies after a row and after a version.
type point struct {
	sequence int64
	version  int
}

// stamp reads a role of the first row at or after a SEQUENCE. It is NULL if there is none.
func (t *Table) stamp(ctx context.Context, sequence int64, role string) (found event.Value, err error) {
	conn := t.state.Conn
	for i, log := range t.Logs {
		if log.Gone || i+1 < len(t.Logs) && t.Logs[i+1].First <= sequence || !t.present(log) {
			continue
		}
		column, key := log.Role(role), conn.Quote(log.Role(changelog.Sequence).Name)
		if column == nil {
			return found, t.lacks(role)
		}
		seen := false
		sql := conn.Limit("SELECT "+conn.Select(column.Column)+" FROM "+conn.Name(log.Name)+" WHERE "+key+" >= "+conn.Param(1)+" ORDER BY "+key, 1)
		err := conn.Query(ctx, sql, []event.Type{column.Type}, func(row []event.Value) error { found, seen = row[0], true; return nil }, sqldb.Int(sequence))
		if err == nil && seen && !found.Known() {
			err = t.lacks(role)
		}
		if err != nil || seen {
			return found, err
		}
	}
	return found, nil
}

// through finds the last row and version that are within a bound. Both stamps
// rise with SEQUENCE, so the log's primary key is the only index that it needs.
func (t *Table) through(ctx context.Context, role string, within func(event.Value) bool) (point, error) {
	low, high := int64(0), t.Rows
	for low < high {
		middle := (low + high + 1) / 2
		v, err := t.stamp(ctx, middle, role)
		if err != nil {
			return point{}, err
		}
		if v.Known() && within(v) {
			low = middle
		} else {
			high = middle - 1
		}
	}
	if low < t.Rows {
		// A missing row may have been on either side of the bound.
		next, err := t.stamp(ctx, low+1, changelog.Sequence)
		if err != nil || next.Int() != low+1 {
			return point{}, cmp.Or(err, t.purged(low+1, cmp.Or(next.Int(), t.Rows+1)-1))
		}
	}
	p := point{sequence: low}
	for i, v := range t.versions {
		stamp := changelog.CountOrNull(v.TransactionID)
		if role == changelog.CommitTimestamp {
			stamp = event.TextOrNull(v.CommitTime)
		}
		if v.First > low+1 || v.First > low && stamp.Known() && !within(stamp) {
			break
		}
		p.version = i
	}
	return p, nil
}

func (t *Table) throughID(ctx context.Context, id int64) (point, error) {
	return t.through(ctx, changelog.TransactionID, func(v event.Value) bool { return v.Int() <= id })
}

func (t *Table) throughTime(ctx context.Context, at time.Time) (point, error) {
	return t.through(ctx, changelog.CommitTimestamp, func(v event.Value) bool { return !parseTime(v.Text).After(at) })
}

func parseTime(text string) time.Time {
	at, _ := time.Parse(time.RFC3339Nano, text)
	return at
}

func (t *Table) end(ctx context.Context) (point, error) {
	if t.Position.Split {
		return t.throughID(ctx, t.Position.CompleteThrough)
	}
	return point{t.Rows, len(t.versions) - 1}, nil
}

// upTo resolves the end of a range, which is inclusive.
func (t *Table) upTo(ctx context.Context, w When) (point, error) {
	end, err := t.end(ctx)
	switch {
	case err != nil || w.last:
		return end, err
	case w.first:
		first, err := t.stamp(ctx, 1, changelog.TransactionID)
		if err != nil || !first.Known() {
			return end, err
		}
		w.id = first.Int()
	case !w.Time.IsZero():
		p, err := t.throughTime(ctx, w.Time)
		if err == nil && p.sequence == 0 && t.startsAfter(w.Time) {
			err = t.outside(ctx)
		}
		return point{min(p.sequence, end.sequence), min(p.version, end.version)}, err
	}
	if w.id < 1 || w.id > t.Position.CompleteThrough {
		return end, t.outside(ctx)
	}
	return t.throughID(ctx, w.id)
}

func (t *Table) startsAfter(at time.Time) bool {
	return !slices.ContainsFunc(t.versions, func(v *changelog.Version) bool { return v.CommitTime != "" && !parseTime(v.CommitTime).After(at) })
}

// before resolves the start of a range, to the point just ahead of it.
func (t *Table) before(ctx context.Context, w When) (point, error) {
	switch {
	case w.first:
		return point{}, nil
	case w.last:
		end, err := t.end(ctx)
		if err != nil {
			return end, err
		}
		last, err := t.stamp(ctx, end.sequence, changelog.TransactionID)
		if err != nil {
			return end, err
		}
		return t.throughID(ctx, last.Int()-1)
	case !w.Time.IsZero() && t.Position.CommitTime != "" && w.Time.After(parseTime(t.Position.CommitTime)), w.Time.IsZero() && (w.id < 1 || w.id > t.Position.CompleteThrough):
		return point{}, t.outside(ctx)
	case w.id > 0:
		return t.throughID(ctx, w.id-1)
	}
	return t.throughTime(ctx, w.Time.Add(-time.Nanosecond))
}

// outside says what the log covers.
func (t *Table) outside(ctx context.Context) error {
	first, _ := t.stamp(ctx, 1, changelog.TransactionID)
	text := fmt.Sprintf("that is outside the log: for %s it covers the transactions %d to %d", t.TableName, min(max(1, first.Int()), t.Position.CompleteThrough), t.Position.CompleteThrough)
	if began, _ := t.stamp(ctx, 1, changelog.CommitTimestamp); began.Known() {
		text += fmt.Sprintf(", committed from %s to %s", began.Text, t.Position.CommitTime)
	}
	return errors.New(text)
}
