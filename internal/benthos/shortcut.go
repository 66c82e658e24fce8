package benthos

import (
	"context"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/varve-cdc/varve/internal/delivery"
)

// Shortcut is the work that a stream may leave out, since its config shows that nothing
// would see the result. A plugin cannot see the config, so only varve's own binary takes one.
type Shortcut int32

const (
	// NoShortcut gives each event a message with its JSON.
	NoShortcut Shortcut = iota
	// DocumentsOnly gives a row's message only its parsed form. That is all that most mappings read.
	DocumentsOnly
	// Envelope sends a whole window as one message, where the input feeds one output of ours directly.
	Envelope
)

var allowedShortcut atomic.Int32

// AllowShortcut is for the stream that Benthos builds next.
func AllowShortcut(s Shortcut) { allowedShortcut.Store(int32(s)) }

// takeShortcut gives it out once, since a reloaded config has not been looked at.
func takeShortcut(place internals) Shortcut {
	if place.stream != "" || !place.isStreamsInput() {
		return NoShortcut
	}
	return Shortcut(allowedShortcut.Swap(int32(NoShortcut)))
}

func envelopeOf(passage *delivery.Passage) *service.Message {
	t := &tag{Context: context.Background(), ticket: passage.Ticket(0), enclosed: passage.Parcels}
	return withTag(service.NewMessage(nil), t)
}

// openEnvelope gives each of its events as if it had come in a message of its own.
func openEnvelope(t *tag) []delivery.Arrival {
	arrivals := make([]delivery.Arrival, len(t.enclosed))
	for i, parcel := range t.enclosed {
		arrivals[i] = delivery.Arrival{Ticket: t.ticket.Passage.Ticket(i), Event: parcel.Event}
	}
	return arrivals
}

// countEnclosed adds the rest of an envelope's events to one of Benthos's counters, which has taken it for one.
func countEnclosed(counter *service.MetricCounter, events int) { counter.Incr(int64(events - 1)) }
