package release

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/varve-cdc/varve/tests/internal/rig"
)

// Each folder of testdata/formats holds what one release stored. None is ever
// edited; VARVE_FIXTURE=NAME adds one.
const (
	fixtures = "testdata/formats"
	stored   = `{"op":"insert","table":"t","key":["id"],"txid":"1","after":{"id":1,"plan":"free"}}
{"op":"ddl","table":"t","txid":"2","ddl":{"type":"RENAME_COLUMN","column":"plan","new_column":"tier"}}
{"op":"update","table":"t","key":["id"],"txid":"3","before":{"id":1,"tier":"free"},"after":{"id":1,"tier":"pro"}}
`
	next = `{"op":"insert","table":"t","key":["id"],"txid":"4","after":{"id":2,"tier":"new"}}`
)

// fromFile feeds every kind of output, since a file is the one source that a fixture can resume.
func fromFile(t *testing.T, events, name string, log rig.SQLite, dst rig.PostgresDB) *rig.Pipeline {
	in := func(kind, schema string) cfg { return cfg{kind: cfg{"dsn": dst.DSN(), "schema": schema}} }
	pipeline := rig.NewPipeline(t, "file_changes", cfg{"path": rig.Write(t, filepath.Join(t.TempDir(), "events"), events)},
		rig.Broker(rig.LogTo(log), in("changelog_sql", "file_log"), in("copy_sql", "file_copy"), cfg{"changelog_kafka": cfg{"seed_brokers": []string{rig.SharedKafka(t).Address}}}))
	pipeline.Input["name"] = name
	return pipeline
}

func TestAddAFixture(t *testing.T) {
	name := os.Getenv("VARVE_FIXTURE")
	dir := filepath.Join(fixtures, name)
	if name == "" {
		entries, err := os.ReadDir(dir)
		require.NoError(t, err)
		require.NotEmpty(t, entries)
		return
	}
	require.NoError(t, os.Mkdir(dir, 0o755))
	cluster, log := rig.SharedPostgres(t), rig.NewSQLite(t)
	src := cluster.DB("src")
	for _, sql := range []string{"CREATE TABLE t (id int PRIMARY KEY, plan text); INSERT INTO t VALUES (1, 'free');", "ALTER TABLE t RENAME plan TO tier; UPDATE t SET tier = 'pro';"} {
		src.Run(t, sql)
		rig.FromPostgres(t, src, rig.Broker(rig.LogTo(src), rig.CopyTo(src))).Run(t)
	}
	fromFile(t, stored, name, log, src).Run(t)
	rig.Rows(t, log, "PRAGMA page_size = 512; VACUUM INTO '"+filepath.Join(dir, "log.sqlite")+"'")
	dump := cluster.Tool(t, "pg_dump", "--no-owner", src.DSN())
	rig.Write(t, filepath.Join(dir, "postgres.sql"), regexp.MustCompile(`(?m)^(--.*|\\(un)?restrict .*|SET transaction_timeout.*|)\n`).ReplaceAllString(dump, ""))
	records, err := json.MarshalIndent(rig.SharedKafka(t).ReadTopic(t, "_varve_"+name), "", " ")
	require.NoError(t, err)
	rig.Write(t, filepath.Join(dir, "kafka.json"), string(records)+"\n")
}

func TestWhatEarlierReleasesStoredOpensAndResumes(t *testing.T) {
	entries, err := os.ReadDir(fixtures)
	require.NoError(t, err)
	for _, entry := range entries {
		t.Run(entry.Name(), func(t *testing.T) {
			t.Parallel()
			name, read := entry.Name(), func(file string) string { return rig.Read(t, filepath.Join(fixtures, entry.Name(), file)) }
			db, log, broker := rig.SharedPostgres(t).DB("src"), rig.NewSQLite(t), rig.SharedKafka(t)
			db.Run(t, "SET session_replication_role = replica;\n"+read("postgres.sql"))
			rig.Write(t, log.Path, read("log.sqlite"))
			var records []rig.Record
			require.NoError(t, json.Unmarshal([]byte(read("kafka.json")), &records))
			client := broker.Client(t)
			for topic, partitions := range map[string]int32{"_varve_" + name: 1, name + ".t": 3} {
				_, err := kadm.NewClient(client).CreateTopic(context.Background(), partitions, 1, map[string]*string{"retention.ms": new("-1")}, topic)
				require.NoError(t, err)
			}
			produce := func(r rig.Record) {
				require.NoError(t, client.ProduceSync(context.Background(), &kgo.Record{Topic: "_varve_" + name, Key: []byte(r.Key), Value: []byte(r.Value)}).FirstErr())
			}
			for _, r := range records {
				produce(r)
			}

			pipeline := fromFile(t, stored+next, name, log, db)
			pipeline.Run(t)
			const logged = "SELECT sequence, transaction_id, id, plan_columnrenamed_1, tier FROM %st ORDER BY 1"
			want := []string{"1|1|1|free|NULL", "2|3|1|NULL|free", "3|3|1|NULL|pro", "4|4|2|NULL|new"}
			require.Equal(t, want, rig.Rows(t, log, fmt.Sprintf(logged, "")))
			require.Equal(t, want, db.Rows(t, fmt.Sprintf(logged, "file_log.")))
			require.Equal(t, []string{"1|pro", "2|new"}, db.Rows(t, "SELECT * FROM file_copy.t ORDER BY 1"))
			require.Contains(t, pipeline.Command(t, "asof", "t", "--at", "1", "--format", "csv").Succeeds(t), "id,plan\n1,free\n")
			_, err := db.Try("DELETE FROM file_log.t WHERE transaction_id = 3; SELECT FROM file_log.net_changes_t(3, 3)")
			require.ErrorContains(t, err, "purged", "the stored functions are made anew")
			added := broker.ReadTopic(t, name+".t")
			require.Len(t, added, 1)
			require.Contains(t, added[0].Value, `"sequence":4`)

			for _, r := range records {
				r.Value = strings.Replace(r.Value, `"format_version":`, `"format_version":9`, 1)
				produce(r)
			}
			pipeline.Refused(t, "_varve_"+name, "format version 9", "upgrade varve")

			// A dump has no slot, so the source goes on by a resync, with the objects that it has.
			pipeline = rig.FromPostgres(t, db, rig.Broker(rig.LogTo(db), rig.CopyTo(db)))
			require.Equal(t, []string{"1|free"}, db.Rows(t, "SELECT * FROM history.asof_t(1)"))
			pipeline.Refused(t, "gap", "varve resync")
			pipeline.Command(t, "resync").Succeeds(t)
			db.Run(t, "ALTER TABLE t RENAME tier TO level; INSERT INTO t VALUES (2, 'new');")
			pipeline.Run(t)
			require.Equal(t, "id,plan\n1,free\n", pipeline.Command(t, "asof", "t", "--at", "1", "--format", "csv").Succeeds(t))
			require.Equal(t, []string{"4|1|pro|NULL", "5|2|NULL|new"}, db.Rows(t, "SELECT sequence, id, tier_columnrenamed_3, level FROM history.t ORDER BY 1"))
			pipeline.Command(t, "verify").Succeeds(t)
		})
	}
}
