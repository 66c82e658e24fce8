package delivery

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/varve-cdc/varve/internal/fault"

	"github.com/varve-cdc/varve/internal/event"
)

// ErrAcknowledgedEarly means that a pipeline acknowledges events which have yet to reach an output.
var ErrAcknowledgedEarly = fault.PipelineShape.Of(errors.New("messages are acknowledged before they reach the output, as happens behind a buffer, " +
	"so a crash would lose them. Remove the buffer from the pipeline"))

// Parcel is an event with its JSON.
type Parcel struct {
	Event *event.Event
	// Body is nil for a row, unless the pipeline ReadsJSON.
	Body []byte
}

// JSON is Body, and makes that if there is none.
func (p Parcel) JSON() []byte {
	if p.Body == nil {
		return p.Event.AppendJSON(make([]byte, 0, p.Event.RowSize()))
	}
	return p.Body
}

// Ticket says where in a window an event belongs. It travels with the event,
// and with whatever the pipeline makes of it.
type Ticket struct {
	Passage *Passage
	// index is the place among the passage's parcels.
	index int
	// rank orders the events that our processors have made of one parcel. It has
	// an entry for each processor that made several, like a numbered outline.
	rank []uint64
}

// Branch returns the ticket for one of several events that are made of this
// ticket's. They are stored in the order of the calls.
func (t Ticket) Branch() Ticket {
	t.rank = append(slices.Clip(t.rank), t.Passage.branches.Add(1))
	return t
}

// Arrival is an event that has reached an output.
type Arrival struct {
	Ticket
	Event *event.Event
	// write numbers the calls of Collect.
	write int
}

var passageIDs atomic.Uint64

// Passage is one trip of a window's events through the pipeline.
type Passage struct {
	// ID is unique in the process, and never zero.
	ID uint64
	// Split means that the window begins or ends inside a transaction.
	Split bool
	// Parcels is for Pipeline.Send, and is emptied when the passage is over.
	Parcels []Parcel

	branches atomic.Uint64
	// answered is closed by the acknowledgement or a failure, and settled once
	// the session is done with the window.
	answered, settled chan struct{}

	mu      sync.Mutex
	state   passageState
	refusal error
	failure error
	writes  int
	arrived map[*Output][]Arrival
}

type passageState int

const (
	underWay passageState = iota
	accepted
	// abandoned is a passage that was refused or has failed, or whose session has ended. Nothing of it is stored.
	abandoned
)

func newPassage(parcels []Parcel, split bool) *Passage {
	return &Passage{
		ID:       passageIDs.Add(1),
		Split:    split,
		Parcels:  parcels,
		answered: make(chan struct{}),
		settled:  make(chan struct{}),
		arrived:  map[*Output][]Arrival{},
	}
}

// Ticket returns the ticket of the parcel at an index.
func (p *Passage) Ticket(index int) Ticket { return Ticket{Passage: p, index: index} }

// Collect takes what has reached an output in one write, and keeps the slice.
func (p *Passage) Collect(output *Output, arrivals []Arrival) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.state == accepted {
		return ErrAcknowledgedEarly
	}
	if p.state == abandoned {
		return nil // A broker may refuse a batch while some of its outputs still write it.
	}
	p.writes++
	for i := range arrivals {
		arrivals[i].write = p.writes
	}
	if p.arrived[output] == nil {
		p.arrived[output] = slices.Clip(arrivals)
	} else {
		p.arrived[output] = append(p.arrived[output], arrivals...)
	}
	return nil
}

// Fail stops the replication, and keeps the window from being stored. It does not wait
// for the acknowledgement, which never comes while a broker retries the same message elsewhere.
func (p *Passage) Fail(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.failure == nil {
		p.failure = err
	}
	if p.state == underWay {
		p.state = abandoned
		close(p.answered)
	}
}

// Acknowledge ends the passage, with the refusal of an output if there was one.
func (p *Passage) Acknowledge(refusal error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.state == underWay {
		p.state = accepted
		if refusal != nil {
			p.state = abandoned
		}
		p.refusal = refusal
		close(p.answered)
	}
}

// Settled is closed once the session is done with the window: the stores have taken it, or it was given up.
func (p *Passage) Settled() <-chan struct{} { return p.settled }

// answer is how a passage has ended.
type answer struct {
	arrived map[*Output][]Arrival
	// A refusal is worth another passage. A failure is not.
	refusal, failure error
}

func (p *Passage) await(ctx context.Context) (answer, error) {
	select {
	case <-p.answered:
	case <-ctx.Done():
		return answer{}, ctx.Err()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return answer{p.arrived, p.refusal, p.failure}, nil
}

// settle lets go of the events: a pipeline may keep its last tickets for long.
func (p *Passage) settle() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.arrived == nil {
		return // It is settled already.
	}
	if p.state == underWay {
		p.state = abandoned
	}
	p.arrived = nil
	p.Parcels = nil
	close(p.settled)
}
