package debezium

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/hamba/avro/v2"
	"github.com/stretchr/testify/require"
)

type avroSample struct {
	ID    int64             `avro:"id" json:"id"`
	Name  *string           `avro:"name" json:"name"`
	Raw   []byte            `avro:"raw" json:"raw"`
	Kind  string            `avro:"kind" json:"kind"`
	List  []int64           `avro:"list" json:"list"`
	Notes map[string]string `avro:"notes" json:"notes"`
}

var sampleSchema = avro.MustParse(`{"type":"record","name":"r","fields":[{"name":"id","type":"long"},{"name":"name","type":["null","string"]},{"name":"raw","type":"bytes"},
	{"name":"kind","type":{"type":"enum","name":"k","symbols":["a","b"]}},{"name":"list","type":{"type":"array","items":"long"}},{"name":"notes","type":{"type":"map","values":"string"}}]}`)

// What the library's encoder wrote comes back whole, and any other bytes give JSON or an error.
func FuzzAvro(f *testing.F) {
	f.Add(int64(-5), "é\"", []byte("\x02\x02\x02a\x00\x02\xfe\xff\xff\xff\x0f"))
	f.Fuzz(func(t *testing.T, number int64, name string, raw []byte) {
		if text, err := avroAsJSON(sampleSchema, raw); err == nil && utf8.Valid(text) {
			require.True(t, json.Valid(text), "%s", text)
		}
		name = strings.ToValidUTF8(name, "")
		want := avroSample{number, &name, append([]byte{}, raw...), "b", []int64{number, 0}, map[string]string{name: name, "other " + name: ""}}
		encoded, err := avro.Marshal(sampleSchema, want)
		require.NoError(t, err)
		text, err := avroAsJSON(sampleSchema, encoded)
		require.NoError(t, err)
		var got avroSample
		require.NoError(t, json.Unmarshal(text, &got))
		require.Equal(t, want, got)
	})
}
