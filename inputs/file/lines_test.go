package file

import (
	"io"
	"regexp"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
)

// However the text arrives, its lines are those that a regular expression finds.
func FuzzLines(f *testing.F) {
	f.Add("a\r\nb\rc\n\nd")
	f.Add("\r\r\n\n\r")
	line := regexp.MustCompile(`([^\r\n]*)(\r\n|\r|\n)|([^\r\n]+)$`)
	f.Fuzz(func(t *testing.T, text string) {
		text = "{" + text // It has no byte order mark.
		var want []string
		for _, found := range line.FindAllStringSubmatch(text, -1) {
			want = append(want, found[1]+found[3])
		}
		for _, reader := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
			var got []string
			scanner := newLineScanner(reader, len(text))
			for scanner.Scan() {
				got = append(got, scanner.Text())
			}
			require.NoError(t, scanner.Err())
			require.Equal(t, want, got)
		}
	})
}
