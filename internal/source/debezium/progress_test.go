package debezium

import (
	"encoding/json"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"
)

func TestAStoredLaneWithShortHashesKnowsItsRepeats(t *testing.T) {
	const stored = `{"lanes":[{"major":"003200","tx":"1.1.7","minor":"000","ties":[761172742749596943]}]}`
	var p Progress
	require.NoError(t, json.Unmarshal([]byte(stored), &p))
	for id, repeats := range map[string]bool{"1": true, "2": false} {
		m, err := NewDecoder(service.MockResources().Logger(), nil).DecodeLine(t.Context(),
			`{"key":{"ID":`+id+`},"value":{"op":"c","after":{"ID":`+id+`},"source":{"connector":"oracle","schema":"S","table":"T","txId":"1.1.7","commit_scn":"200","scn":"101"}}}`)
		require.NoError(t, err)
		require.Equal(t, repeats, p.Repeats(m, 0), id)
	}
}
