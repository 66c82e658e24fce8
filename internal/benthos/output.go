package benthos

import (
	"context"
	"errors"
	"regexp"
	"strings"

	"github.com/varve-cdc/varve/internal/fault"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/varve-cdc/varve/internal/delivery"
)

var errForeignMessage = fault.PipelineShape.Of(errors.New("a varve output got a message that no varve input sent, so it cannot store it exactly once. " +
	"Read events with one of varve's inputs, such as file_changes, and use no buffer"))

// neverRetried matches the place of an output that is alone, or directly inside one other.
// Ours never fail, so it takes two levels to repeat a message: one that retries, and
// inside it one that has another output beside ours. A resource may be used anywhere.
var neverRetried = regexp.MustCompile(`^output(\.(broker\.outputs\.\d+|switch(\.cases)?\.\d+\.output|retry\.output|drop_on\.output|fallback\.\d+))?$`)

// output is a service.BatchOutput that only collects: the input's engine commits.
type output struct {
	identity *delivery.Output
	hub      *hub
	log      *service.Logger
	sent     *service.MetricCounter
	// isInStream is false for an output resource.
	isInStream bool
}

// newOutput makes the target known to the inputs of its stream.
func newOutput(res *service.Resources, target delivery.Target) (*output, error) {
	place, err := inspect(res)
	if err != nil {
		return nil, err
	}
	if err := place.manager.admitFailedMessages(); err != nil {
		return nil, err
	}
	o := &output{identity: &delivery.Output{Target: target}, hub: hubOf(res, place.stream), log: res.Logger()}
	o.sent = res.Metrics().NewCounter("output_sent")
	o.identity.NeverRetried = neverRetried.MatchString(strings.Join(place.path, "."))
	o.isInStream = len(place.path) > 0 && place.path[0] == "output"
	if o.isInStream {
		o.hub.setStage(building)
	}
	o.hub.addOutput(o.identity)
	return o, nil
}

// Connect implements service.BatchOutput. Benthos calls it once the stream's
// outputs have all been built.
func (o *output) Connect(context.Context) error {
	if o.isInStream {
		o.hub.setStage(built)
	}
	return nil
}

// WriteBatch implements service.BatchOutput. It never fails, since a broker
// would retry for ever; the input learns of a failure through the passage.
func (o *output) WriteBatch(_ context.Context, batch service.MessageBatch) error {
	// Batching may have merged the passages of several inputs, or of several Kafka topics.
	arrivals := map[*delivery.Passage][]delivery.Arrival{}
	for _, message := range batch {
		tag := tagOf(message)
		if tag == nil || tag.ticket.Passage == nil {
			halt(o.log, errForeignMessage)
			return nil
		}
		passage := tag.ticket.Passage
		if tag.enclosed != nil {
			countEnclosed(o.sent, len(tag.enclosed))
			o.collect(passage, openEnvelope(tag))
			continue
		}
		e, err := eventOf(message, tag)
		if err != nil {
			passage.Fail(tag.ticket.Blame(err))
			continue
		}
		if arrivals[passage] == nil {
			arrivals[passage] = make([]delivery.Arrival, 0, len(batch))
		}
		arrivals[passage] = append(arrivals[passage], delivery.Arrival{Ticket: tag.ticket, Event: e})
	}
	for passage, arrived := range arrivals {
		o.collect(passage, arrived)
	}
	return nil
}

func (o *output) collect(passage *delivery.Passage, arrived []delivery.Arrival) {
	if err := passage.Collect(o.identity, arrived); err != nil {
		halt(o.log, err)
	}
}

// Close implements service.BatchOutput.
func (o *output) Close(context.Context) error {
	o.hub.removeOutput(o.identity)
	return nil
}
