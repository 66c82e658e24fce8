package file

import (
	"context"
	"os"

	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/source/debezium"
	"github.com/varve-cdc/varve/internal/source/relay"
)

// checkExclusions looks ahead for the column of each new exclusion, since a
// misspelt one must be refused before that column is stored.
func (r *reading) checkExclusions(ctx context.Context) error {
	r.relay.Search = func(wanted relay.Unmatched) relay.Unmatched {
		left, _ := r.search(ctx, wanted)
		return left
	}
	if r.settings.StopAtEnd {
		if left, sawAll := r.search(ctx, r.relay.NewExclusions()); sawAll {
			return left.Refusal()
		}
	}
	return r.relay.CheckExclusionsCanMatch()
}

// search takes out the exclusions that match a line. It cannot see all of a pipe,
// or past a broken line, which reading names.
func (r *reading) search(ctx context.Context, unmatched relay.Unmatched) (left relay.Unmatched, sawAll bool) {
	if info, err := os.Stat(r.path); err != nil || !info.Mode().IsRegular() {
		return unmatched, false
	}
	file, err := os.Open(r.path)
	if err != nil {
		return unmatched, false
	}
	defer file.Close()
	lines := newLineScanner(file, r.maxLine)
	decoder := debezium.NewDecoder(r.log, nil)
	for len(unmatched) > 0 && err == nil && lines.Scan() {
		var e *event.Event
		var m *debezium.Message
		switch line := trimmed(lines); {
		case line == "":
		case r.decoder == nil:
			e, err = event.Parse(line)
		default:
			m, err = decoder.DecodeLine(ctx, line)
			if err == nil {
				e = m.Event
			}
		}
		if e != nil {
			unmatched = unmatched.Without(e)
		}
	}
	return unmatched, err == nil && lines.Err() == nil
}
