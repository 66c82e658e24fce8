package rig

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// Gate stands between varve and a lake's catalog and store, to disturb their requests.
type Gate struct {
	// LoseReplies is how many changes are to reach the catalog and get no reply.
	LoseReplies atomic.Int32
	// Before and After, if set, are called around each change to the catalog. After is not called for one that is refused.
	Before, After atomic.Pointer[func(*http.Request)]
	// Status, unless zero, is the answer to every request, with a page of HTML as a proxy's.
	Status atomic.Int32
	// IsBusy, if set, picks the requests to the store that are answered with 503.
	IsBusy atomic.Pointer[func(*http.Request) bool]
	down   atomic.Bool
}

// Down breaks every request off until up is called.
func (g *Gate) Down() (up func()) {
	g.down.Store(true)
	return func() { g.down.Store(false) }
}

func tell(hook *atomic.Pointer[func(*http.Request)], r *http.Request) {
	if call := hook.Load(); call != nil {
		(*call)(r)
	}
}

// before returns the URL by which a server is reached through the gate. The host stays as it is, since S3 signs that.
func (g *Gate) before(t testing.TB, server string, isCatalog bool) string {
	target, err := url.Parse(server)
	require.NoError(t, err)
	isChange := func(r *http.Request) bool {
		return isCatalog && (r.Method == http.MethodPost || r.Method == http.MethodDelete)
	}
	proxy := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Host = r.In.Host
		},
		Transport:    shielding{},
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
		ModifyResponse: func(response *http.Response) error {
			if !isChange(response.Request) || response.StatusCode >= http.StatusMultipleChoices {
				return nil
			}
			tell(&g.After, response.Request)
			if g.LoseReplies.Add(-1) >= 0 {
				return errors.New("the reply is lost")
			}
			return nil
		},
	}
	gate := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if g.down.Load() {
			panic(http.ErrAbortHandler)
		}
		if status := int(g.Status.Load()); status != 0 && isCatalog {
			w.WriteHeader(status)
			_, _ = w.Write([]byte("<html>Sorry</html>"))
			return
		}
		if isBusy := g.IsBusy.Load(); isBusy != nil && !isCatalog && (*isBusy)(r) {
			_, _ = io.Copy(io.Discard, r.Body) // The client would otherwise see a broken connection.
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		if isChange(r) {
			tell(&g.Before, r)
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(gate.Close)
	return gate.URL
}

// shielding keeps one test's kill from failing another's request. When a request is cancelled,
// SeaweedFS closes the connection to its filer, and answers 500 to all that were using it.
type shielding struct{}

func (shielding) RoundTrip(r *http.Request) (*http.Response, error) {
	const attempts = 3
	r = r.WithContext(context.WithoutCancel(r.Context()))
	// An upload that breaks off is still cancelled, so a read is tried again.
	isRead := r.Method == http.MethodGet || r.Method == http.MethodHead
	for attempt := 1; ; attempt++ {
		response, err := http.DefaultTransport.RoundTrip(r)
		if err != nil || !isRead || response.StatusCode != http.StatusInternalServerError || attempt == attempts {
			return response, err
		}
		_ = response.Body.Close() // It is not read.
	}
}
