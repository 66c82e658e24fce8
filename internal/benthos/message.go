package benthos

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"unsafe"

	"github.com/varve-cdc/varve/internal/fault"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/event"
)

// tag stays with a message through mappings and copies, as its context.
// It carries the ticket, and spares parsing a body that no processor has touched.
type tag struct {
	context.Context
	// ticket has no passage if the message came from an input that is not ours.
	ticket delivery.Ticket
	// Parcel is what the message held when it was tagged.
	delivery.Parcel
	// enclosed is set instead, on an envelope.
	enclosed []delivery.Parcel
	// isParsed, if not nil, is set when the pipeline turns out to parse its messages.
	isParsed *atomic.Bool
	// isLost marks the stand-in for a tag that a processor has removed.
	isLost bool
}

var errTagLost = fault.PipelineShape.Of(errors.New("a processor removed the metadata " + tagMetadata + ", without which this version of Benthos " +
	"cannot keep changes in order. Delete or set metadata by name, not all at once"))

// messagesOf spares a pipeline that parses its messages that work.
func messagesOf(passage *delivery.Passage, isParsed *atomic.Bool) service.MessageBatch {
	var builder documents
	tags := make([]tag, len(passage.Parcels))
	batch := make(service.MessageBatch, len(passage.Parcels))
	for i, parcel := range passage.Parcels {
		tags[i] = tag{Context: context.Background(), ticket: passage.Ticket(i), Parcel: parcel, isParsed: isParsed}
		batch[i] = withTag(tags[i].newMessage(&builder), &tags[i])
	}
	return batch
}

func (t *tag) newMessage(builder *documents) *service.Message {
	var document map[string]any
	if t.Body == nil || t.isParsed.Load() {
		document = builder.of(t.Event)
	}
	if t.Body == nil && document != nil {
		message := service.NewMessage(nil)
		message.SetStructuredMut(document)
		return message
	}
	t.Body = t.JSON()
	message := service.NewMessage(t.Body)
	setParsed(message, document)
	return message
}

// eventOf returns the event that a message holds now. t may be nil.
func eventOf(message *service.Message, t *tag) (*event.Event, error) {
	if t != nil && t.isLost {
		return nil, errTagLost
	}
	if err := message.GetError(); err != nil {
		subject := "a message"
		if t != nil {
			subject = "the " + t.Event.Describe()
		}
		return nil, fault.Processor.Of(fmt.Errorf("a processor failed on %s: %w", subject, fault.Private(err)))
	}
	if t == nil {
		e, err := parseBody(message)
		if err != nil {
			return nil, fault.Processor.Of(fmt.Errorf("the message is not an event: %w", err))
		}
		return e, nil
	}
	if t.isParsed != nil && !t.isParsed.Load() && message.HasStructured() {
		t.isParsed.Store(true)
	}
	if e := t.withoutParsing(message); e != nil {
		return e, nil
	}
	e, err := parseBody(message)
	if err != nil {
		return nil, fault.Processor.Of(fmt.Errorf("the processors left no event of the %s: %w", t.Event.Describe(), err))
	}
	e.Inherit(t.Event)
	return e, nil
}

// withoutParsing returns the event of a message that is untouched or plainly edited, and otherwise nil.
func (t *tag) withoutParsing(message *service.Message) *event.Event {
	if !message.HasBytes() {
		document, _ := message.AsStructured() // Without one, parsing gives the clearer error.
		return editedRow(document, t.Event)
	}
	body, _ := message.AsBytes() // It has them, so this cannot fail.
	// Benthos never changes a body in place, so the same memory is the same event.
	if t.Body != nil && len(body) == len(t.Body) && unsafe.SliceData(body) == unsafe.SliceData(t.Body) {
		return t.Event
	}
	return nil
}

func parseBody(message *service.Message) (*event.Event, error) {
	body, err := message.AsBytes()
	if err != nil {
		return nil, err
	}
	if len(body) == 0 {
		// Benthos hides its failure to print such a number.
		return nil, errors.New("it is empty, or holds a NaN or an infinity, which must be given as a string")
	}
	return event.Parse(string(body))
}
