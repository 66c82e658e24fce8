package event_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/internal/event"
)

func decodeType(t *testing.T, text string) (decoded event.Type) {
	require.NoError(t, json.Unmarshal([]byte(text), &decoded))
	return decoded
}

func TestADecodedTypeOwesNothingToEarlierOnes(t *testing.T) {
	const array = `{"kind":"array","element":{"kind":"text"}}`
	decodeType(t, array).Element.Length = 7
	require.Equal(t, event.Type{Kind: event.KindText}, *decodeType(t, array).Element)

	const decimal = `{"kind":"decimal","precision":31}`
	merged := event.Type{Scale: 2}
	require.NoError(t, json.Unmarshal([]byte(decimal), &merged))
	require.Equal(t, event.Type{Kind: event.KindDecimal, Precision: 31, Scale: 2}, merged)
	require.Equal(t, event.Type{Kind: event.KindDecimal, Precision: 31}, decodeType(t, decimal))

	for range 2 {
		require.Error(t, json.Unmarshal([]byte(`{"kind":"text","length":"long"}`), new(event.Type)))
		for length := range 3000 {
			require.Equal(t, event.Type{Kind: event.KindText, Length: length}, decodeType(t, fmt.Sprintf(`{"kind":"text","length":%d}`, length)))
		}
	}
}
