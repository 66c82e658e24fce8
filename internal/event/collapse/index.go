package collapse

import (
	"hash/maphash"

	"github.com/varve-cdc/varve/internal/event"
)

// A large window outgrows the processor's caches, and then waiting for memory is
// most of the work. What is in this file keeps the cost per change level.

// keyIndex finds a key's row. Short keys, which most are, lie in the slots
// themselves, so that a look-up reads one cache line.
type keyIndex struct {
	slots []slot
	used  int
	long  map[string]int32
}

// shortKey is a key's length plus one, and then its bytes.
type shortKey [12]byte

type slot struct {
	key shortKey
	row int32
}

var seed = maphash.MakeSeed()

func (x *keyIndex) find(key shortKey) *slot {
	for at := maphash.Comparable(seed, key); ; at++ {
		if s := &x.slots[at&uint64(len(x.slots)-1)]; s.key == key || s.key[0] == 0 {
			return s
		}
	}
}

// getOrPut returns the key's row, which becomes next if it has none.
func (x *keyIndex) getOrPut(key string, next int32) int32 {
	short := shortKey{byte(len(key) + 1)}
	if copy(short[1:], key) < len(key) {
		if row, found := x.long[key]; found {
			return row
		}
		if x.long == nil {
			x.long = map[string]int32{}
		}
		x.long[key] = next
		return next
	}
	if x.used*2 >= len(x.slots) {
		old := x.slots
		x.slots = make([]slot, max(16, 2*len(old)))
		for _, s := range old {
			if s.key[0] != 0 {
				*x.find(s.key) = s
			}
		}
	}
	s := x.find(short)
	if s.key[0] == 0 {
		*s = slot{short, next}
		x.used++
	}
	return s.row
}

const warmEvents = 64

// warm reads the first value of each image, usually the key. These reads do not
// depend on each other, so the processor waits for them all at once.
func warm(events []*event.Event) (sum byte) {
	for _, e := range events {
		for _, values := range [2][]event.Value{e.Before.Values, e.After.Values} {
			if len(values) > 0 && values[0].Text != "" {
				sum += values[0].Text[0] + byte(values[len(values)/2].Form) + byte(values[len(values)-1].Form)
			}
		}
	}
	return sum
}
