package lake

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	icebergio "github.com/apache/iceberg-go/io"
	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/internal/fault"
)

// failingUpload writes a large file to a store that starts the upload, but calls onPart
// and falls silent at its first part, and refuses to abort it.
func failingUpload(ctx context.Context, t *testing.T, onPart func()) (aborts int32, err error) {
	t.Setenv("AWS_MAX_ATTEMPTS", "1")
	var abortsAsked atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		switch r.Method {
		case http.MethodPost:
			_, _ = io.WriteString(w, "<InitiateMultipartUploadResult><UploadId>1</UploadId></InitiateMultipartUploadResult>")
		case http.MethodDelete:
			abortsAsked.Add(1)
			panic(http.ErrAbortHandler)
		default:
			onPart()
			<-r.Context().Done()
		}
	}))
	defer server.Close()

	const name = "s3://warehouse/t/data/1.parquet"
	properties := map[string]string{"s3.endpoint": server.URL, "s3.region": "us-east-1", "s3.access-key-id": "key", "s3.secret-access-key": "secret"}
	store, err := icebergio.LoadFS(ctx, properties, name)
	require.NoError(t, err)
	file, err := withLeanUploads(ctx, store).(icebergio.WriteFileIO).Create(name)
	require.NoError(t, err)
	_, _ = file.Write(make([]byte, partSize+1)) // Close repeats a failure.
	err = file.Close()
	return abortsAsked.Load(), new(Lake).explain(err)
}

func TestAStoreThatFallsSilentDuringAnUploadIsWaitedFor(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	_, err := failingUpload(ctx, t, func() {})
	require.True(t, fault.IsTransient(err), "%v", err)
}

func TestAnUploadThatIsGivenUpIsAborted(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	aborts, err := failingUpload(ctx, t, cancel)
	require.ErrorIs(t, err, context.Canceled)
	require.Positive(t, aborts)
}
