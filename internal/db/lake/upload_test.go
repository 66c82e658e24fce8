package lake

import (
	"context"
	"io"
	"net/http"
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
	var abortsAsked atomic.Int32
	store := mockStore(ctx, t, func(w http.ResponseWriter, r *http.Request) {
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
	})

	file, err := withLeanUploads(ctx, store).(icebergio.WriteFileIO).Create("s3://warehouse/t/data/1.parquet")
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
