package lake

import (
	"flag"
	"math/big"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/varve-cdc/varve/internal/event"
)

// The oracle is math/big.
func TestADecimalIsKeptExactlyOrRefused(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	require.NoError(t, flag.Set("rapid.checks", "2000"))
	rapid.Check(t, func(t *rapid.T) {
		precision := rapid.IntRange(1, 38).Draw(t, "precision")
		stored := Storage(event.Type{Kind: event.KindDecimal, Precision: precision, Scale: rapid.IntRange(0, precision).Draw(t, "scale")})
		text := rapid.StringMatching(`-?(0|[1-9][0-9]{0,39})(\.[0-9]{1,39})?`).Draw(t, "text")
		number, _ := new(big.Rat).SetString(text)
		unscaled := new(big.Rat).Mul(number, new(big.Rat).SetInt(new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(stored.Scale)), nil)))
		shouldFit := unscaled.IsInt() && len(strings.TrimLeft(unscaled.Num().String(), "-0")) <= precision

		cell, fits := Encode(nil, &stored, event.Value{Text: text, Form: event.String, Unchecked: rapid.Bool().Draw(t, "unchecked")})
		require.Equal(t, shouldFit, fits)
		if fits {
			require.Equal(t, number.FloatString(stored.Scale), Decode(&stored, cell).Text)
		}
	})
}

func TestTimesAtTheEdgesAreKeptOrRefused(t *testing.T) {
	for kind, texts := range map[event.Kind]map[string]bool{
		event.KindDate:        {"0001-01-01": true, "9999-12-31": true, "infinity": false, "0044-03-15 BC": false, "10000-01-01": false},
		event.KindTime:        {"00:00:00.000001": true, "24:00:00": false, "10:00:00.0000001": false},
		event.KindTimestamp:   {"0001-01-01T00:00:00.000001": true, "9999-12-31T23:59:59.999999": true, "-infinity": false},
		event.KindTimestampTZ: {"1969-12-31T23:59:59.5Z": true, "0044-03-15 10:00:00+00 BC": false},
	} {
		stored := Storage(event.Type{Kind: kind})
		for text, shouldFit := range texts {
			cell, fits := Encode(nil, &stored, event.Text(text))
			require.Equal(t, shouldFit, fits, text)
			if fits {
				require.Equal(t, text, Decode(&stored, cell).Text)
			}
		}
	}
}
