package lake

import (
	"net/http"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/tests/internal/rig"
)

// These rows hardly compress, and so make a file of 11 MiB.
const noise = `INSERT INTO t SELECT id, (SELECT string_agg(sha256((id * 1000 + i)::text::bytea), '') FROM generate_series(1, 320) i)
	FROM generate_series(1, 1150) id`

// stepOfUpload is empty for a request that is no part of an upload in parts.
func stepOfUpload(r *http.Request) string {
	query := r.URL.Query()
	switch {
	case query.Has("uploads"):
		return "start"
	case query.Has("partNumber"):
		return "part " + query.Get("partNumber")
	case query.Has("uploadId") && r.Method == http.MethodPost:
		return "joining"
	}
	return ""
}

// Each step fails as often as AWS's library tries by itself, so that varve has to write the file again.
func TestALargeFileGoesUpInSmallPartsThroughAFailureAtEachStep(t *testing.T) {
	t.Parallel()
	const failures = 3
	w := newTwins(t, rig.NewServerLake(t))
	w.lake.Fields["commit_interval"] = "1h"
	var mu sync.Mutex
	var largestRequest int64
	failuresLeft := map[string]int{"start": failures, "part 1": failures, "part 3": failures, "joining": failures}
	w.lake.Gate.IsBusy.Store(new(func(r *http.Request) bool {
		mu.Lock()
		defer mu.Unlock()
		largestRequest = max(largestRequest, r.ContentLength)
		step := stepOfUpload(r)
		if failuresLeft[step] == 0 {
			return false
		}
		failuresLeft[step]--
		return true
	}))

	require.Contains(t, w.play("CREATE TABLE t (id int PRIMARY KEY, data bytea)", noise), "the store has failed")
	w.agree("pyiceberg")

	mu.Lock()
	defer mu.Unlock()
	require.Less(t, largestRequest, int64(6<<20))
	require.Equal(t, map[string]int{"start": 0, "part 1": 0, "part 3": 0, "joining": 0}, failuresLeft)
}
