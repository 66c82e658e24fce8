package rig

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// Get returns a page's status and body, or zero if nothing answers. host may be empty.
func Get(t testing.TB, url, host string) (int, string) {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	require.NoError(t, err)
	request.Host = host
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, ""
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(body)
}

// ServeMetrics gives the pipeline an address, and returns what reads its metrics.
func (p *Pipeline) ServeMetrics(t testing.TB) (read func() string) {
	address := fmt.Sprint("127.0.0.1:", FreePort(t))
	p.Top["http"] = Map{"address": address}
	return func() string {
		_, metrics := Get(t, "http://"+address+"/metrics", "")
		return metrics
	}
}

var divergedGauge = regexp.MustCompile(`varve_table_diverged\{.*table="(.*)"\} 1`)

// ShowsDiverged waits until the metrics show these tables, and no others, as diverged.
func (p *Process) ShowsDiverged(t testing.TB, metrics func() string, tables ...string) {
	t.Helper()
	p.Until(t, fmt.Sprint("the diverged tables are ", tables), func() bool {
		text := metrics()
		return text != "" && slices.EqualFunc(divergedGauge.FindAllStringSubmatch(text, -1), tables, func(found []string, table string) bool { return found[1] == table })
	})
}
