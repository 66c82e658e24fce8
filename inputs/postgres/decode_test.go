package postgres

import (
	"testing"

	"github.com/jackc/pglogrepl"
	"github.com/stretchr/testify/require"
)

// What our reader takes for a tuple, pglogrepl's must read alike.
func FuzzReadTuple(f *testing.F) {
	valid := []string{"\x00\x03t\x00\x00\x00\x02abnu", "\x00\x00"}
	for _, tuple := range valid {
		f.Add(tuple)
	}
	f.Add("\x00\x01t\xff\xff\xff\xff")
	f.Add("\x00\x01b0")
	f.Fuzz(func(t *testing.T, tuple string) {
		fields, _, err := (&decoder{}).readTuple("N" + tuple)
		if err != nil {
			require.NotContains(t, valid, tuple)
			return
		}
		var theirs pglogrepl.TupleData
		_, err = theirs.Decode([]byte(tuple))
		require.NoError(t, err)
		require.Len(t, fields, len(theirs.Columns))
		for i, column := range theirs.Columns {
			require.Equal(t, wireField{column.DataType, string(column.Data)}, fields[i])
		}
	})
}
