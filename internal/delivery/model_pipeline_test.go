package delivery_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/fault"
)

// pipeline does to events what Benthos's processors, brokers and buffers can.
type pipeline struct {
	*world
	outputs []*delivery.Output
	busy    sync.WaitGroup
}

func newPipeline(w *world) *pipeline {
	p := &pipeline{world: w}
	for _, store := range w.stores {
		p.outputs = append(p.outputs, &delivery.Output{Target: store, NeverRetried: !w.Repeats})
	}
	return p
}

func (p *pipeline) Outputs(context.Context) []*delivery.Output { return p.outputs }
func (*pipeline) AwaitLateOutputs(context.Context) bool        { return false }
func (*pipeline) ReadsJSON() bool                              { return true }

func (p *pipeline) Vouch([]*delivery.Output) error {
	if p.Buffers {
		return delivery.ErrAcknowledgedEarly
	}
	return nil
}

func (p *pipeline) Send(ctx context.Context, passage *delivery.Passage) error {
	var messages []delivery.Arrival
	for i, parcel := range passage.Parcels {
		messages = append(messages, delivery.Arrival{Ticket: passage.Ticket(i), Event: parcel.Event})
	}
	p.busy.Go(func() {
		switch {
		case p.Buffers:
			passage.Acknowledge(nil)
			if fault.Sleep(ctx, time.Hour) == nil {
				p.fanOut(passage, messages)
			}
		case p.sometimes(p.Refuses, 4):
			// A broker that fails fast refuses while some of its outputs still write.
			p.busy.Go(func() { p.fanOut(passage, messages) })
			p.dawdle()
			passage.Acknowledge(errors.New("another output is down"))
		default:
			p.fanOut(passage, messages)
			passage.Acknowledge(nil)
		}
	})
	return nil
}

func (p *pipeline) fanOut(passage *delivery.Passage, messages []delivery.Arrival) {
	var writers sync.WaitGroup
	for i, output := range p.outputs {
		filtered := slices.DeleteFunc(slices.Clone(messages), func(m delivery.Arrival) bool { return !p.stores[i].takes(numberOf(m.Event)) })
		writers.Go(func() {
			// A retry's failed attempts may each get any part of the batch through.
			for p.sometimes(p.Repeats, 2) {
				attempt := p.process(filtered)
				p.write(passage, output, attempt[:p.below(len(attempt)+1)])
			}
			p.write(passage, output, p.process(filtered))
		})
	}
	writers.Wait()
}

func (p *pipeline) process(messages []delivery.Arrival) (out []delivery.Arrival) {
	for _, m := range messages {
		if !p.Expands || m.Event.Op != event.Update {
			out = append(out, m)
			continue
		}
		for _, half := range []event.Op{event.UpdateBefore, event.UpdateAfter} {
			out = append(out, delivery.Arrival{Ticket: m.Branch(), Event: row(half, numberOf(m.Event))})
		}
	}
	for i := 0; p.Reorders && i < len(out); i++ {
		other := p.below(i + 1)
		out[i], out[other] = out[other], out[i]
	}
	return out
}

func (p *pipeline) write(passage *delivery.Passage, output *delivery.Output, messages []delivery.Arrival) {
	for len(messages) > 0 {
		size := len(messages)
		if p.Splits {
			size = 1 + p.below(size)
		}
		p.dawdle()
		if err := passage.Collect(output, slices.Clone(messages[:size])); err != nil && !p.Buffers {
			p.violate("an output's write was refused: %w", err)
		}
		messages = messages[size:]
	}
}
