package file

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/varve-cdc/varve/internal/fault"
)

const pollInterval = 100 * time.Millisecond

// follower reads a file and, if atEnd is set, waits at its end for more. So a
// half-written last line is simply one whose end has not arrived.
type follower struct {
	ctx   context.Context
	file  *os.File
	read  int64
	atEnd func() error
}

func (f *follower) Read(p []byte) (int, error) {
	for {
		n, err := f.file.Read(p)
		f.read += int64(n)
		if f.atEnd == nil || !errors.Is(err, io.EOF) {
			return n, err
		}
		if err := f.atEnd(); err != nil {
			return 0, err
		}
		if err := fault.Sleep(f.ctx, pollInterval); err != nil {
			return 0, err
		}
		opened, err := f.file.Stat()
		if err != nil {
			return 0, err
		}
		if named, err := os.Stat(f.file.Name()); err == nil && opened.Mode().IsRegular() && (!os.SameFile(opened, named) || named.Size() < f.read) {
			return 0, fault.Transient(fmt.Errorf("%s was replaced or cut short, and is read again", f.file.Name()))
		}
	}
}

// newLineScanner splits text into lines, whichever way they end.
func newLineScanner(r io.Reader, maxLine int) *bufio.Scanner {
	scanner := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	scanner.Buffer(make([]byte, 0, min(maxLine+2, 64<<10)), maxLine+2)
	// searched spares looking through a long line again with each read.
	searched, afterCR := 0, false
	scanner.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		start := 0
		if afterCR && len(data) > 0 && data[0] == '\n' {
			start = 1
		}
		for i := max(searched, start); i < len(data); i++ {
			if c := data[i]; c == '\n' || c == '\r' {
				searched, afterCR = 0, c == '\r'
				return i + 1, data[start:i], nil
			}
		}
		searched = len(data)
		if atEOF && len(data) > start {
			searched, afterCR = 0, false
			return len(data), data[start:], nil
		}
		return 0, nil, nil
	})
	return scanner
}

// trimmed is the scanner's line without what editors leave around it.
func trimmed(lines *bufio.Scanner) string { return strings.Trim(lines.Text(), " \t\ufeff\u00a0\x1a") }
