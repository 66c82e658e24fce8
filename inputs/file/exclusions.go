package file

import (
	"context"
	"os"

	"github.com/varve-cdc/varve/internal/debezium"
	"github.com/varve-cdc/varve/internal/event"
)

// checkExclusions looks ahead for the column of each new exclusion, since a
// misspelt one must be refused before that column is stored.
func (r *reading) checkExclusions(ctx context.Context) error {
	if info, err := os.Stat(r.path); err != nil || !info.Mode().IsRegular() || !r.settings.StopAtEnd {
		return r.relay.CheckExclusionsCanMatch() // It cannot be read twice, or has no end.
	}
	file, err := os.Open(r.path)
	if err != nil {
		return err
	}
	defer file.Close()
	unmatched, decoder := r.relay.NewExclusions(), debezium.NewDecoder(r.log, nil)
	lines := newLineScanner(file, r.maxLine)
	var unreadable error
	for len(unmatched) > 0 && unreadable == nil && lines.Scan() {
		var e *event.Event
		var m *debezium.Message
		switch line := trimmed(lines); {
		case line == "":
		case r.decoder == nil:
			e, unreadable = event.Parse(line)
		default:
			if m, unreadable = decoder.DecodeLine(ctx, line); unreadable == nil {
				e = m.Event
			}
		}
		if e != nil {
			unmatched = unmatched.Without(e)
		}
	}
	if unreadable == nil && lines.Err() == nil {
		return unmatched.Refusal()
	}
	return r.relay.CheckExclusionsCanMatch() // Reading names the broken line.
}
