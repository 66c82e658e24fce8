package benthos

import (
	"slices"
	"sync"
)

// acknowledged lets a shutdown wait for batches. A goroutine for each would wake another thread for each small window.
type acknowledged struct {
	mu      sync.Mutex
	batches []awaitedBatch
}

// awaitedBatch is over when one of its channels is closed.
type awaitedBatch struct{ settled, givenUp <-chan struct{} }

func (b awaitedBatch) isSettled() bool {
	select {
	case <-b.settled:
		return true
	default:
		return false
	}
}

func (a *acknowledged) add(settled, givenUp <-chan struct{}) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.batches = slices.DeleteFunc(a.batches, awaitedBatch.isSettled)
	a.batches = append(a.batches, awaitedBatch{settled, givenUp})
}

func (a *acknowledged) wait() {
	a.mu.Lock()
	batches := slices.Clone(a.batches)
	a.mu.Unlock()
	for _, b := range batches {
		select {
		case <-b.settled:
		case <-b.givenUp:
		}
	}
}
