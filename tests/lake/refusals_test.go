package lake

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/tests/internal/rig"
)

func TestWrongCredentialsAreNamedAndNeverShown(t *testing.T) {
	t.Parallel()
	lake := rig.NewServerLake(t)
	pipeline, properties := fromFile(t, lake, insert("t", 1)), lake.Fields["properties"].(cfg)
	properties["s3.secret-access-key"] = "wr0ng-secret"
	require.NotContains(t, pipeline.Refused(t, "refuses the credentials", "s3.secret-access-key", "V401"), "wr0ng")
	properties["s3.secret-access-key"] = rig.S3Secret
	pipeline.Run(t)
	require.Equal(t, 1, lake.Describe(t, "t").Rows)

	// SeaweedFS's catalog takes anyone. This one refuses all, and repeats what it was sent.
	catalog := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		said := r.Header.Get("Authorization") + string(body)
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusUnauthorized)
		if r.Method == http.MethodPost {
			fmt.Fprintf(w, `{"error":"invalid_client","error_description":%q}`, said)
		} else {
			fmt.Fprintf(w, `{"error":{"message":%q,"type":"NotAuthorizedException","code":401}}`, said)
		}
	}))
	defer catalog.Close()
	lake.Fields["catalog"] = catalog.URL
	for name, value := range map[string]string{"token": "wr0ng-token", "credential": "varve:wr0ng-secret"} {
		lake.Fields["properties"] = cfg{name: value}
		require.NotContains(t, pipeline.Refused(t, "refuses the login", "V401"), "wr0ng")
	}
}

func TestAMissingBucketIsNamed(t *testing.T) {
	t.Parallel()
	lake := rig.NewServerLake(t)
	pipeline := fromFile(t, lake, insert("t", 1))
	lake.Fields["warehouse"] = "s3://nowhere"
	pipeline.Refused(t, "bucket", "nowhere", "create")
	lake.Fields["properties"].(cfg)["prefix"] = "nowhere"
	pipeline.Refused(t, "bucket", "nowhere", "create")
	lake.Fields["catalog"] = rig.NewFolderLake(t).Fields["catalog"]
	lake.Fields["warehouse"] = "s3://nowhere/lake"
	lake.Fields["properties"].(cfg)["s3.endpoint"] = withoutBuckets(t)
	pipeline.Refused(t, "bucket", "nowhere", "create")
}

// withoutBuckets answers as Amazon's S3 does. SeaweedFS would create the bucket.
func withoutBuckets(t *testing.T) string {
	store := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusNotFound)
		fmt.Fprint(w, "<Error><Code>NoSuchBucket</Code></Error>")
	}))
	t.Cleanup(store.Close)
	return store.URL
}

func TestBadAddressesAreRefused(t *testing.T) {
	t.Parallel()
	for _, bad := range [][3]string{
		{"catalog", "postgres://app:s3cret@127.0.0.1/db", "sqlite:PATH"},
		{"catalog", "http://app:s3cret@127.0.0.1:1", "properties"},
		{"warehouse", "", "needs a warehouse"},
		{"namespace", "My.Space", "namespace must be"},
		{"commit_interval", "0s", "longer than zero"},
	} {
		lake := rig.NewFolderLake(t)
		lake.Fields[bad[0]] = bad[1]
		require.NotContains(t, fromFile(t, lake, insert("t", 1)).Refused(t, bad[2]), "s3cret")
	}
}

func TestOthersTablesAndColumnsAreLeftAlone(t *testing.T) {
	t.Parallel()
	lake := rig.NewFolderLake(t)
	lake.Peer(t, "create", "t")
	theirs := lake.Version("t")
	fromFile(t, lake, insert("t", 1)).Refused(t, "history.t", "did not create it", "V305")
	require.Equal(t, theirs, lake.Version("t"))
	lake.Peer(t, "drop", "t")
	fromFile(t, lake, insert("t", 1)).Run(t)

	another := fromFile(t, lake, insert("t", 7))
	another.Input["name"] = "another"
	another.Run(t)
	require.Equal(t, "id\n7\n", lastRows(t, another, "t"))

	lake.Peer(t, "add_column", "t")
	fromFile(t, lake, insert("t", 1), insert("t", 2)).Refused(t, "changed the columns of history.t")
	lake.Peer(t, "drop", "t")
	fromFile(t, lake, insert("t", 1), insert("t", 2)).Refused(t, "history.t", "dropped", "V301")
}

func TestAValueThatIcebergCannotHoldStopsOrBecomesText(t *testing.T) {
	t.Parallel()
	w := newTwins(t, rig.NewFolderLake(t))
	w.play("CREATE TABLE t (id int PRIMARY KEY, until timestamptz, n numeric(5,1), grid int[])", "INSERT INTO t VALUES (1, '2026-01-05', 1, '{1}')",
		"INSERT INTO t VALUES (2, '2026-01-06', 2, '{2}')")
	w.src.Run(t, "INSERT INTO t VALUES (3, 'infinity', 'NaN', '{{1},{2}}')")
	w.toLake.Refused(t, "history.t", "the column until", "timestamptz cannot hold", "fall_back_to_text", "V302")
	w.lake.Fields["fall_back_to_text"] = true
	require.Contains(t, w.play("INSERT INTO t VALUES (4, '2026-01-07', 4, '{4}')"), "backed up")
	w.answerAlike("asof t --at last")
	w.toLake.Command(t, "verify").Succeeds(t)
}

func TestATableWithSuchAValueCanBeSetAside(t *testing.T) {
	t.Parallel()
	lake, src := rig.NewFolderLake(t), rig.SharedPostgres(t).DB("src")
	pipeline := lake.From(t, src)
	pipeline.Input["on_table_error"], pipeline.Input["batch"], lake.Fields["commit_interval"] = "set_aside", cfg{"changes": 2}, "1h"
	src.Run(t, "CREATE TABLE bad (d date); CREATE TABLE good (id int)")
	pipeline.Run(t)
	src.Run(t, "INSERT INTO good VALUES (1), (2); BEGIN; INSERT INTO good VALUES (3); INSERT INTO bad VALUES ('infinity'); COMMIT; INSERT INTO good VALUES (4)")
	require.Contains(t, pipeline.Run(t), "Setting public.bad aside")
	require.Equal(t, []string{"1|1", "2|2", "3|3", "4|4"}, lake.Mirror(t, "pyiceberg", src.Cluster).Rows(t, "SELECT sequence, id FROM history.good ORDER BY 1"))
}

// A mock in front of SeaweedFS gives a token for the right credential, and lets only that token pass.
func TestALoginReachesTheCatalog(t *testing.T) {
	t.Parallel()
	lake := rig.NewServerLake(t)
	server, err := url.Parse(lake.Direct["catalog"].(string))
	require.NoError(t, err)
	catalog := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, secret, _ := r.BasicAuth()
		switch {
		case r.URL.Path == "/login" && cmp.Or(secret, r.FormValue("client_secret")) == "s3cret":
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"access_token":"granted","token_type":"Bearer","expires_in":3600}`)
		case r.Header.Get("Authorization") == "Bearer granted":
			r.Header.Del("Authorization")
			httputil.NewSingleHostReverseProxy(server).ServeHTTP(w, r)
		default:
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	defer catalog.Close()
	lake.Fields["catalog"] = catalog.URL
	maps.Copy(lake.Fields["properties"].(cfg), cfg{"credential": "varve:s3cret", "oauth2-server-uri": catalog.URL + "/login"})
	pipeline := fromFile(t, lake, insert("t", 1))
	pipeline.Run(t)
	require.Equal(t, "id\n1\n", lastRows(t, pipeline, "t"))
}
