package pgtext_test

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/internal/db/pgtext"
	"github.com/varve-cdc/varve/internal/event"
)

// FuzzArrays checks both directions against pgx's own codec.
func FuzzArrays(f *testing.F) {
	f.Add(`a,"b"\`, "NULL")
	f.Add("", " {}")
	arrayType := pgtext.TypeOf("text[]")
	f.Fuzz(func(t *testing.T, a, b string) {
		if !utf8.ValidString(a) || !utf8.ValidString(b) {
			return
		}
		want, codec := []*string{&a, nil, &b}, pgtype.NewMap()
		literal, err := codec.Encode(pgtype.TextArrayOID, pgtype.TextFormatCode, want, nil)
		require.NoError(t, err)
		value := pgtext.Decode(&arrayType, string(literal))
		var decoded, encoded []*string
		require.NoError(t, json.Unmarshal([]byte(value.Text), &decoded))
		require.Equal(t, want, decoded)
		require.NoError(t, codec.Scan(pgtype.TextArrayOID, pgtype.TextFormatCode, []byte(pgtext.Encode(&arrayType, value)), &encoded))
		require.Equal(t, want, encoded)
	})
}

func FuzzCopyAndRecords(f *testing.F) {
	f.Add("tab\t nl\n cr\r \\N \\ \"q\",(x)")
	textType := pgtext.TypeOf("text")
	f.Fuzz(func(t *testing.T, text string) {
		want := []pgtext.Field{{Text: text}, {Null: true}}
		line := string(pgtext.AppendCopyValue(nil, &textType, event.Text(text))) + "\t\\N\n"
		require.Equal(t, want, pgtext.AppendCopyFields(nil, line))
		record := `("` + strings.NewReplacer(`"`, `""`, `\`, `\\`).Replace(text) + `",)`
		require.Equal(t, want, pgtext.AppendRecordFields(nil, record))
	})
}

func TestOnlyBuiltInTypeNamesReachSQL(t *testing.T) {
	for _, name := range []string{"public.mood", "regclass", "integer; DROP TABLE t", "numeric(1) DEFAULT (2)", "interval\n"} {
		require.Equal(t, "text", pgtext.TypeOf(name).Native, name)
	}
}
