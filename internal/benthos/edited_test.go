package benthos

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/bloblang"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/internal/event"
)

// The oracle is the long way: Benthos prints the document, and that is parsed.
func TestAnEditedRowReadsAsItsJSONDoes(t *testing.T) {
	const head = `{"source":"s","schema":"public","table":"t","key":["id"],"position":"01","txid":"7","transaction_id":3,"commit_time":"2026-01-05T10:00:00Z",`
	const row = `{"id":9007199254740993,"z":"é\n","n":null,"b":true,"d":"1.50"}`
	events := []string{`"op":"insert","snapshot":true,"after":` + row, `"op":"delete","before":` + row, `"op":"update","before":` + row + `,"after":` + row,
		`"op":"upsert","after":` + row, `"op":"update","after":` + row, `"op":"insert","after":{"id":1,"list":[1]}`, `"op":"update_after","row":` + row}
	edits := []string{`after.z = "masked"`, `after.z = deleted()`, `before.id = deleted()`, `after.id = 5`, `after.n = 1.5`, `after.b = null`, `after.d = this.after.d`,
		`after.y = 1`, `after.a = "x"`, `before.z = [1]`, `after."" = 1`, `after.z = "ff".decode("hex").string()`, `after.z = "ff".decode("hex")`, `after = {}`, `before = null`,
		`after = deleted()`, `table = "u"`, `schema = deleted()`, `key = []`, `key = deleted()`, `position = deleted()`, `txid = {"a":1}`, `transaction_id = 4`,
		`commit_time = "soon"`, `snapshot = false`, `op = "insert"`, `mine = 1`, `source = deleted()`}
	random, direct := rand.New(rand.NewPCG(1, 2)), 0
	for range 5000 {
		origin, err := event.Parse(head + events[random.IntN(len(events))] + "}")
		require.NoError(t, err)
		for i := range origin.After.Values {
			origin.After.Values[i].Unchecked = origin.After.Values[i].Known() && random.IntN(2) == 0
		}
		lines := []string{"root = this"}
		for range random.IntN(4) {
			lines = append(lines, "root."+edits[random.IntN(len(edits))])
		}
		mapping, err := bloblang.Parse(strings.Join(lines, "\n"))
		require.NoError(t, err)
		m, err := service.NewMessage(origin.AppendJSON(nil)).BloblangQuery(mapping)
		if err != nil {
			continue
		}
		document, err := m.AsStructured()
		require.NoError(t, err)
		if got := editedRow(document, origin); got != nil {
			direct++
			body, _ := m.AsBytes()
			want, err := event.Parse(string(body))
			require.NoError(t, err, "%q", lines)
			want.Inherit(origin)
			require.Equal(t, want, got, "%q", lines)
		}
	}
	require.Greater(t, direct, 1000)
}
