package lake

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	icebergio "github.com/apache/iceberg-go/io"
	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/internal/fault"
)

// mockStore is the bucket "warehouse", on a server that answers with handler. No request is tried twice.
func mockStore(ctx context.Context, t *testing.T, handler http.HandlerFunc) icebergio.IO {
	t.Setenv("AWS_MAX_ATTEMPTS", "1")
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	properties := map[string]string{"s3.endpoint": server.URL, "s3.region": "us-east-1", "s3.access-key-id": "key", "s3.secret-access-key": "secret"}
	store, err := icebergio.LoadFS(ctx, properties, "s3://warehouse/t")
	require.NoError(t, err)
	return store
}

func TestAStoreThatBreaksOffWhileAFileIsOpenedIsWaitedFor(t *testing.T) {
	store := mockStore(t.Context(), t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	_, err := store.Open("s3://warehouse/t/metadata/manifest.avro")
	err = new(Lake).explain(err)
	require.True(t, fault.IsTransient(err), "%v", err)
}

func TestAFolderThatCannotBeWrittenIsNotWaitedFor(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	err := new(Lake).explain(os.Mkdir(filepath.Join(file, "folder"), 0o700))
	require.False(t, fault.IsTransient(err))
	require.ErrorContains(t, err, "folders that can be written")
}
