package lake

import (
	"context"
	"errors"
	"net/url"
	"os"
	"path/filepath"

	icebergio "github.com/apache/iceberg-go/io"
)

// The library writes local files without syncing them. After a power failure, a commit
// that the source was told of could then name files that are empty.
func init() {
	icebergio.Unregister("file")
	icebergio.Register("file", func(context.Context, *url.URL, map[string]string) (icebergio.IO, error) { return durableFolder{}, nil })
}

type durableFolder struct{ icebergio.LocalFS }

func (d durableFolder) Create(name string) (icebergio.FileWriter, error) {
	created, err := d.LocalFS.Create(name)
	if file, isFile := created.(*os.File); isFile && err == nil {
		return durableFile{file}, nil
	}
	return created, err
}

func (d durableFolder) WriteFile(name string, content []byte) error {
	file, err := d.Create(name)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}

type durableFile struct{ *os.File }

func (f durableFile) Close() error {
	err := f.Sync()
	if folder, openErr := os.Open(filepath.Dir(f.Name())); openErr == nil {
		_ = folder.Sync() // Not every system can.
		_ = folder.Close()
	}
	return errors.Join(err, f.File.Close())
}
