// Package page is the page of `varve ui`. It is rendered on the server, has no
// script, and keeps all of its state in the address, so that links can be shared.
package page

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"html/template"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/varve-cdc/varve/internal/history"
)

//go:embed page.html
var pageHTML string

var layout = template.Must(template.New("").Funcs(template.FuncMap{"comma": humanize.Comma}).Parse(pageHTML))

// Page serves one replication's logs.
type Page struct {
	Logs        []history.Archive
	Replication string
	Status      func(context.Context) [][2]string
	// Hosts lists the names that it answers to, beside loopback's.
	Hosts []string
}

// view is what the template shows.
type view struct {
	Replication string
	Query       url.Values
	Tab         string
	Status      [][2]string
	Tables      []*history.Table
	Table       *history.Table
	Chart       *chart
	grid
	Notes []string
	Error string
}

// Link is the page's address with some parameters set, and paging reset.
func (v view) Link(pairs ...string) string {
	query := url.Values{}
	for name, values := range v.Query {
		if name != "page" && name != "after" {
			query[name] = values
		}
	}
	for i := 0; i < len(pairs); i += 2 {
		query.Set(pairs[i], pairs[i+1])
		if pairs[i+1] == "" {
			query.Del(pairs[i])
		}
	}
	return "?" + query.Encode()
}

// answersTo keeps out pages of other sites that point their own name at loopback.
func (p Page) answersTo(host string) bool {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	host = strings.ToLower(strings.Trim(host, "[]"))
	return host != "" && (host == "localhost" || net.ParseIP(host).IsLoopback() || slices.Contains(p.Hosts, host))
}

func (p Page) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case !p.answersTo(r.Host):
		http.Error(w, "This page does not answer to that host name. Start varve ui with --host to allow it.", http.StatusForbidden)
		return
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		http.Error(w, "This page is read-only.", http.StatusMethodNotAllowed)
		return
	case r.URL.Path != "/":
		http.NotFound(w, r)
		return
	}
	v := &view{Replication: p.Replication, Query: r.URL.Query(), Status: p.Status(r.Context())}
	v.Tab = cmp.Or(v.Query.Get("view"), "history")
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; frame-ancestors 'none'")
	w.Header().Set("Cache-Control", "no-store")
	err := v.fill(r.Context(), p.Logs)
	if err != nil && !errors.Is(err, errPageFull) {
		v.Error = err.Error()
	}
	_ = layout.Execute(w, v) // It fails only if the browser has gone.
}

func (v *view) fill(ctx context.Context, logs []history.Archive) (err error) {
	v.Tables, err = history.Tables(ctx, logs, v.Replication)
	if len(v.Tables) == 0 {
		return err
	}
	if err != nil {
		v.Notes = append(v.Notes, "Some tables may be missing here: "+err.Error())
	}
	chosen := cmp.Or(v.Query.Get("table"), v.Tables[0].TableName.String())
	return history.ReadTable(ctx, logs, v.Replication, chosen, func(t *history.Table) error {
		v.Table = t
		return v.fillTab(ctx)
	})
}

func (v *view) fillTab(ctx context.Context) (err error) {
	v.Table.Warn = func(note string) {
		if !slices.Contains(v.Notes, note) {
			v.Notes = append(v.Notes, note)
		}
	}
	v.Chart, err = drawChart(ctx, v.Table)
	if err != nil {
		v.Table.Warn("There is no chart: " + err.Error())
	}
	switch v.Tab {
	case "asof":
		return v.fillAsOf(ctx)
	case "net":
		return v.fillNet(ctx)
	}
	return v.fillHistory(ctx)
}
