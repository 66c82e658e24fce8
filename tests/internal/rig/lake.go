package rig

import (
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// LakeBinary is the varve that has changelog_iceberg.
func LakeBinary(t testing.TB) string { return Tool(t, "VARVE_LAKE_BIN") }

// lakeEnv keeps AWS's libraries from asking any other address for credentials.
var lakeEnv = []string{"AWS_EC2_METADATA_DISABLED=true"}

// Lake is a namespace of an Iceberg catalog, which pyiceberg and ClickHouse read.
type Lake struct {
	// Fields is the config of an output that writes it. On a server, that goes through the Gate.
	Fields Map
	Gate   *Gate
	// Direct is that without the gate.
	Direct Map
}

// NewFolderLake has a SQLite catalog, and its files in a folder.
func NewFolderLake(t testing.TB) *Lake {
	dir := t.TempDir()
	fields := Map{"catalog": "sqlite:" + filepath.Join(dir, "catalog.db"), "warehouse": dir, "namespace": "history", "commit_interval": "100ms"}
	return &Lake{Fields: fields, Direct: maps.Clone(fields)}
}

// NewServerLake is a new namespace in SeaweedFS.
func NewServerLake(t testing.TB) *Lake {
	server, namespace := SharedSeaweedFS(t), "n"+strings.ToLower(rand.Text()[:10])
	fieldsFor := func(catalog, store string) Map {
		properties := Map{"s3.endpoint": store, "s3.region": "us-east-1", "s3.access-key-id": S3Key, "s3.secret-access-key": S3Secret}
		return Map{"catalog": catalog, "warehouse": "s3://warehouse", "namespace": namespace, "commit_interval": "100ms", "properties": properties}
	}
	gate := &Gate{}
	return &Lake{Fields: fieldsFor(gate.before(t, server.Catalog, true), gate.before(t, server.S3, false)), Gate: gate, Direct: fieldsFor(server.Catalog, server.S3)}
}

// Output is a changelog_iceberg output.
func (l *Lake) Output() Map { return Map{"changelog_iceberg": l.Fields} }

// Fill makes the lake a pipeline's one output.
func (l *Lake) Fill(t testing.TB, p *Pipeline) *Pipeline {
	p.Output, p.Program, p.Env = l.Output(), LakeBinary(t), lakeEnv
	return p
}

// From is FromPostgres into the lake.
func (l *Lake) From(t testing.TB, source PostgresDB) *Pipeline {
	return l.Fill(t, FromPostgres(t, source, nil))
}

// Peer runs a function of peers/lake.py, and returns what it printed.
func (l *Lake) Peer(t testing.TB, args ...string) string {
	t.Helper()
	fields, err := json.Marshal(l.Direct)
	require.NoError(t, err)
	peer := Start(t, lakeEnv, Tool(t, "VARVE_LAKE_PYTHON"), append([]string{filepath.Join(Root(), "tests", "peers", "lake.py"), string(fields)}, args...)...)
	peer.Succeeds(t)
	return peer.Stdout()
}

// LakeTable is what pyiceberg says of a table.
type LakeTable struct {
	Types                  map[string]string
	Days                   []string
	Files, Snapshots, Rows int
}

// Describe is for a table that is partitioned by day.
func (l *Lake) Describe(t testing.TB, table string) (described LakeTable) {
	require.NoError(t, json.Unmarshal([]byte(l.Peer(t, "describe", table)), &described))
	return described
}

// Version changes with each commit to a table. It is empty if there is no such table.
func (l *Lake) Version(table string) string {
	catalog, namespace := l.Direct["catalog"].(string), l.Direct["namespace"].(string)
	if path, isFile := strings.CutPrefix(catalog, "sqlite:"); isFile {
		rows, _ := SQLite{path}.Try("SELECT metadata_location FROM iceberg_tables WHERE table_name = '" + table + "'") // It is not there at first.
		return strings.Join(rows, "")
	}
	response, err := http.Get(catalog + "/v1/namespaces/" + namespace + "/tables/" + table)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	var loaded struct {
		Location string `json:"metadata-location"`
	}
	_ = json.NewDecoder(response.Body).Decode(&loaded) // An error has no location.
	return loaded.Location
}

// Mirror has an engine, "pyiceberg" or "clickhouse", read every table into the schema history of a new PostgreSQL database.
func (l *Lake) Mirror(t testing.TB, engine string, cluster *Postgres) PostgresDB {
	t.Helper()
	name := "mirror" + strings.ToLower(rand.Text()[:8])
	cluster.DB("postgres").Run(t, "CREATE DATABASE "+name)
	t.Cleanup(func() { _, _ = cluster.DB("postgres").Try("DROP DATABASE " + name) }) // The server may be gone.
	mirror := cluster.DB(name)
	mirror.Run(t, l.Peer(t, "as_postgres", engine))
	return mirror
}

// CheckAgainst requires that an engine finds the tables, columns and rows of a SQL log, and the same last transaction.
// It leaves out the columns in skip.
func (l *Lake) CheckAgainst(t testing.TB, engine string, log Database, skip ...string) {
	t.Helper()
	want := log.(PostgresDB)
	got := l.Mirror(t, engine, want.Cluster)
	tables := Dump(t, want, "history", skip...)
	delete(tables, "change_log_txid_to_commit_timestamp")
	require.Equal(t, tables, Dump(t, got, "history", skip...), "the log differs, as %s reads it", engine)
	const position = "SELECT complete_through FROM history.change_log_position"
	require.Equal(t, want.Rows(t, position), got.Rows(t, position))
}
