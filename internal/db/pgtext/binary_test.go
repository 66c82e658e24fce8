package pgtext

import (
	"testing"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/internal/event"
)

// The server would refuse these, round them, or read them otherwise than Go does.
func TestUnusualSpellingsAreLeftToTheServer(t *testing.T) {
	for oid, texts := range map[uint32][]string{
		pgtype.BoolOID:        {"t", "1", ""},
		pgtype.Int2OID:        {"32768", "-32769", "1.0", " 1", "1_0", ""},
		pgtype.Int4OID:        {"2147483648", "-2147483649"},
		pgtype.Int8OID:        {"9223372036854775808", "-9223372036854775809"},
		pgtype.Float4OID:      {"1e39", "1e-50"},
		pgtype.Float8OID:      {"1e309", "1e-400"},
		pgtype.NumericOID:     {"NaN", "Infinity", "1e5", "1.5e3", ".5", "1.2.3", "--1", "-", ""},
		pgtype.UUIDOID:        {"a0eebc999c0b4ef8bb6d6bb9bd380a11", "g0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"},
		pgtype.DateOID:        {"0000-01-01", "2026-02-30", "infinity", "0044-03-15 BC"},
		pgtype.TimestampOID:   {"2026-01-05T10:00:00Z", "2026-01-05T10:00:00.1234567", "2026-01-05T24:00:00", "2026-01-05T10:00:00,5"},
		pgtype.TimestamptzOID: {"2026-01-05T10:00:00+01:00", "2026-01-05T10:00:00", "2026-01-05T23:59:60Z", "0000-01-01T00:00:00Z"},
	} {
		for _, text := range texts {
			_, isUsual := PackerFor(&event.Type{}, oid)(nil, event.Value{Text: text, Form: event.Number})
			require.False(t, isUsual, "%q as the type %d", text, oid)
		}
	}
}

func TestEachOfARunOfTimestampsGetsItsOwnBytes(t *testing.T) {
	const first, second, unusual = "2000-01-01T00:00:00.000001Z", "2000-01-01T00:00:00.000002Z", "infinity"
	microseconds := map[string]byte{first: 1, second: 2}
	pack := PackerFor(&event.Type{}, pgtype.TimestamptzOID)
	for _, text := range []string{first, first, second, unusual, unusual, second, first} {
		packed, isUsual := pack([]byte{9}, event.Text(text))
		require.Equal(t, text != unusual, isUsual)
		if isUsual {
			require.Equal(t, []byte{9, 0, 0, 0, 0, 0, 0, 0, microseconds[text]}, packed)
		}
	}
}
