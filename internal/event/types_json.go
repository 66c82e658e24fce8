package event

import (
	"encoding/json"
	"sync"
)

// The stored state of a thousand tables spells the same few types some 30,000 times. So each is decoded once.
var decodedTypes = struct {
	sync.RWMutex
	byJSON map[string]Type
}{byJSON: map[string]Type{}}

// These bound the memory that a file with ever new types could take.
const maxDecodedTypes, maxDecodedTypeLength = 1000, 200

// UnmarshalJSON also takes a bare kind, which is easier to write by hand.
func (t *Type) UnmarshalJSON(text []byte) error {
	if *t != (Type{}) {
		return t.decode(text) // The fields that the text lacks are kept, as is usual.
	}
	decodedTypes.RLock()
	known, isKnown := decodedTypes.byJSON[string(text)]
	decodedTypes.RUnlock()
	if isKnown {
		*t = known
		return nil
	}
	if err := t.decode(text); err != nil {
		return err
	}
	t.remember(text)
	return nil
}

func (t *Type) decode(text []byte) error {
	if len(text) > 0 && text[0] == '"' {
		return json.Unmarshal(text, &t.Kind)
	}
	type fields Type
	return json.Unmarshal(text, (*fields)(t))
}

// remember leaves arrays out, which would share their Element.
func (t *Type) remember(text []byte) {
	decodedTypes.Lock()
	defer decodedTypes.Unlock()
	if t.Element == nil && len(text) <= maxDecodedTypeLength && len(decodedTypes.byJSON) < maxDecodedTypes {
		decodedTypes.byJSON[string(text)] = *t
	}
}
