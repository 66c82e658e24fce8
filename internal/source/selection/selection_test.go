package selection

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

func FuzzPattern(f *testing.F) {
	f.Add("public", "orders")
	f.Add(`a."b`, "*\n")
	f.Fuzz(func(t *testing.T, schema, table string) {
		var p Pattern
		_ = p.UnmarshalText([]byte(schema + "." + table)) // It must only not panic.
		if schema == "" || table == "" || !utf8.ValidString(schema) || !utf8.ValidString(table) {
			return
		}
		quote := func(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }
		require.NoError(t, p.UnmarshalText([]byte(quote(schema)+"."+quote(table))))
		require.True(t, p.Matches(schema, table))
		require.False(t, p.Matches(schema, table+"x"))
	})
}
