package report

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/internal/event"
)

func TestJSONOnATerminalStaysJSON(t *testing.T) {
	const text = "\x1b[2J\x7f\u0085\u202e"
	var out strings.Builder
	printer := New(JSON, &out, true)
	require.NoError(t, printer.Row(event.Image{Names: []string{"v"}, Values: []event.Value{event.Text(text)}}))
	require.NoError(t, printer.Close())
	require.False(t, strings.ContainsAny(out.String(), "\x1b\x7f\u0085\u202e"))
	var row struct{ V string }
	require.NoError(t, json.Unmarshal([]byte(out.String()), &row))
	require.Equal(t, text, row.V)
}
