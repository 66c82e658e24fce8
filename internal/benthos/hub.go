package benthos

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/varve-cdc/varve/internal/delivery"
)

// hub is where the inputs and outputs of one stream find each other. It outlives a reload of the config.
type hub struct {
	mu       sync.Mutex
	outputs  []*delivery.Output
	stage    stage
	buffered bool
	// changed is closed and replaced whenever the above change.
	changed chan struct{}
}

// stage is how far Benthos has come with the stream's own outputs. Output
// resources say nothing of that, since they are built at any time.
type stage int

const (
	// unknown lasts for ever in a stream whose own outputs are none of ours.
	unknown stage = iota
	building
	built
)

// sharedValues is Benthos's map for what the components of a process share.
type sharedValues interface {
	GetOrSetGeneric(key, value any) (actual any, loaded bool)
}

type hubKey struct{ stream string }

func hubOf(shared sharedValues, stream string) *hub {
	found, _ := shared.GetOrSetGeneric(hubKey{stream}, &hub{changed: make(chan struct{})})
	return found.(*hub)
}

func (h *hub) update(change func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change()
	close(h.changed)
	h.changed = make(chan struct{})
}

func (h *hub) addOutput(output *delivery.Output) {
	h.update(func() { h.outputs = append(h.outputs, output) })
}

func (h *hub) removeOutput(output *delivery.Output) {
	h.update(func() {
		// A session may hold the old slice.
		h.outputs = slices.DeleteFunc(slices.Clone(h.outputs), func(other *delivery.Output) bool { return other == output })
	})
}

func (h *hub) setStage(s stage) { h.update(func() { h.stage = s }) }

func (h *hub) setBuffered() { h.update(func() { h.buffered = true }) }

// startStream forgets what was known of the stream before a reload.
func (h *hub) startStream() {
	h.update(func() {
		h.stage = unknown
		h.buffered = false
	})
}

// awaitOutputs returns the stream's outputs. Benthos starts an input before it
// builds them, and gives no sign if none is ours, so that takes a deadline.
// It only saves a restart: vouch finds an output that came later.
func (h *hub) awaitOutputs(ctx context.Context, deadline time.Time) []*delivery.Output {
	for {
		h.mu.Lock()
		outputs, stage, changed := h.outputs, h.stage, h.changed
		h.mu.Unlock()
		if stage == built {
			return outputs
		}
		// Once one output is there, the sign that all are will come, however long the others take.
		var timeout <-chan time.Time
		if stage == unknown {
			timeout = time.After(time.Until(deadline))
		}
		select {
		case <-changed:
		case <-timeout:
			return outputs
		case <-ctx.Done():
			return outputs
		}
	}
}

// vouch is certain once a batch has been acknowledged, since Benthos moves no
// message before it has built the stream's buffer and outputs.
func (h *hub) vouch(known []*delivery.Output) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.buffered && len(h.outputs)+len(known) > 0 {
		return delivery.ErrAcknowledgedEarly
	}
	// Outputs keep their order, and a new one is never equal to an old one.
	if !slices.Equal(h.outputs, known) {
		return delivery.ErrRestart
	}
	return nil
}
