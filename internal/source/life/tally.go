package life

import "github.com/varve-cdc/varve/internal/delivery"

// Tally counts the transactions that sent an event. Its JSON is a stored format.
type Tally struct {
	Transactions int64 `json:"transactions"`
	// Counted means that the unfinished transaction is among Transactions.
	Counted bool `json:"counted,omitempty"`
}

func (t *Tally) count() {
	if !t.Counted {
		t.Counted = true
		t.Transactions++
	}
}

// At is the checkpoint of a cursor that holds the tally.
func (t Tally) At(position, state string) delivery.Checkpoint {
	end := delivery.Checkpoint{Position: position, CompleteThrough: t.Transactions, Split: t.Counted, State: state}
	if t.Counted {
		end.CompleteThrough--
	}
	return end
}
