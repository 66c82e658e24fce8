//go:build odbc

package databases

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/varve-cdc/varve/tests/internal/rig"
	"github.com/varve-cdc/varve/tests/internal/workload"
)

var routes = []string{"postgres to postgres", "postgres to sqlite", "postgres to sqlserver", "postgres to db2 derby", "postgres to kafka", "sqlserver to postgres", "db2 luw to postgres",
	"postgres to iceberg in a folder", "postgres to iceberg on seaweedfs"}

// route is a source that is written at random, an undisturbed pipeline from it,
// and one whose connections pass through proxies.
type route struct {
	*testing.T
	random *rand.Rand
	// write adds some transactions at the source.
	write func()
	calm  *rig.Pipeline
	// stages is the disturbed pipeline, or the two on either side of Kafka.
	stages []*rig.Pipeline
	// forgets means that the source lets go of what it is told is stored.
	forgets bool

	// Clusters and proxies are nil where the route has none that can fail.
	sourceCluster, targetCluster *rig.Postgres
	sourceProxy, targetProxy     *rig.Proxy
	calmLog, log                 rig.Database
	// written is the fields of the log's output.
	written cfg
	// copies means that the target also holds a copy.
	copies bool
	// lake is set on a route to Iceberg, which may have no log in SQL beside it.
	lake *rig.Lake
}

func newRoute(t *testing.T, name string, seed uint64) *route {
	r := &route{T: t, random: rand.New(rand.NewPCG(seed, 9)), forgets: !strings.HasPrefix(name, "sqlserver")}
	from, to, _ := strings.Cut(name, " to ")
	var origin rig.Database
	switch from {
	case "postgres":
		origin = r.fromPostgres(seed, to == "kafka")
	case "snapshots":
		origin = r.fromWitnessedTable(seed)
	default:
		origin = r.fromPolled(from)
	}
	if strings.HasPrefix(to, "iceberg") {
		r.toLake(origin, strings.HasSuffix(to, "seaweedfs"), seed)
		return r
	}
	switch to {
	case "postgres", "kafka":
		r.targetCluster = rig.NewPostgres(t, "fsync=off")
		r.log, r.copies = r.targetCluster.DB("dst"), true
	case "sqlite":
		r.log = rig.NewSQLite(t)
	default:
		r.log = connect(t, rig.SharedPostgres(t), to)
		r.copies = to == "sqlserver"
	}
	r.written = cfg{"dsn": r.log.DSN(), "run_id": "shop"}
	if to != "sqlite" {
		r.targetProxy = rig.NewProxy(t, r.log)
		r.written["dsn"] = r.targetProxy.DSN()
	}
	r.sourceProxy, r.calmLog = rig.NewProxy(t, origin), rig.SharedPostgres(t).DB("dst")
	r.calm.Output = rig.Broker(cfg{"changelog_sql": cfg{"dsn": r.calmLog.DSN(), "run_id": "shop"}}, rig.CopyTo(r.calmLog))
	r.calm.Input["name"], r.calm.Input["on_divergence"] = "calm", "warn"
	r.calm.Processors = []cfg{{"cdc_evolve": cfg{"policy": policies[seed%3]}}}

	shaken := rig.NewPipeline(t, r.calm.Kind, cfg{}, cfg{"changelog_sql": r.written})
	for field, value := range r.calm.Input {
		shaken.Input[field] = value
	}
	shaken.Input["name"], shaken.Input["dsn"], shaken.Processors = unique("r"), r.sourceProxy.DSN(), r.calm.Processors
	if r.copies {
		shaken.Output = rig.Broker(shaken.Output, cfg{"copy_sql": cfg{"dsn": r.written["dsn"]}})
	}
	if strings.Contains(name, "db2") {
		withODBC(t, shaken)
	}
	if r.stages = []*rig.Pipeline{shaken}; to == "kafka" {
		brokers, topics := []string{rig.SharedKafka(t).Address}, fmt.Sprint(shaken.Input["name"])
		consumer := rig.NewPipeline(t, "kafka_changes", cfg{"seed_brokers": brokers, "topics": []string{topics + ".*"}, "consumer_group": topics, "stop_at_end": true, "session_timeout": "2s", "on_divergence": "warn"}, shaken.Output)
		consumer.Processors, shaken.Output = shaken.Processors, cfg{"changelog_kafka": cfg{"seed_brokers": brokers, "format": "events"}}
		r.stages = append(r.stages, consumer)
	}
	return r
}

// Backups of several topics are numbered as they arrive, so Kafka gets one table.
func (r *route) fromPostgres(seed uint64, oneTable bool) rig.Database {
	r.sourceCluster = rig.NewPostgres(r.T, "fsync=off", "wal_sender_timeout=1s")
	src := r.sourceCluster.DB("src")
	history, first := workload.NewMigrations(seed)
	src.Run(r.T, first)
	r.calm = rig.FromPostgres(r.T, src, nil)
	if history.KeepsFirstTable = oneTable; oneTable {
		r.calm.Input["tables"] = []string{"public." + history.Tables()[0]}
	}
	r.write = func() {
		script := ""
		for range 4 {
			script += history.Transaction()
		}
		src.Run(r.T, script)
	}
	return src
}

// Db2 does not say when a schema changed, so only SQL Server's changes here.
func (r *route) fromPolled(name string) rig.Database {
	s, next := newSource(r.T, name), 0
	s.create("t", keyed+`, "n" int, "a0" varchar(5), "a1" varchar(5), "a2" varchar(5), "d0" int, "d1" int, "d2" int`)
	s.create("u", `"n" int`)
	r.calm = s.Pipeline
	changed := 0
	r.write = func() {
		for range 4 {
			next += 2
			s.do(fmt.Sprintf(`INSERT INTO {t} ("id", "n", "a2") VALUES (%d, 0, 'a'), (%d, 0, 'b')`, next, next+1), fmt.Sprintf(`INSERT INTO {u} VALUES (%d)`, next%3),
				fmt.Sprintf([]string{`UPDATE {t} SET "n" = "n" + 1 WHERE "id" > %d`, `DELETE FROM {t} WHERE "id" = %d`, `UPDATE {t} SET "id" = -"id" WHERE "id" > %d`, `DELETE FROM {u} WHERE "n" * 8 > %d`}[r.random.IntN(4)], max(0, next-r.random.IntN(6))))
		}
		if s.dialect == "sqlserver" && changed < 3 && r.random.IntN(4) == 0 {
			s.lengthen("t", fmt.Sprint("a", changed), "varchar(50)")
			s.dropColumn("t", fmt.Sprint("d", changed))
			changed++
		}
	}
	return s.server
}

// From one seed to the next, each catalog is written alone and beside a log in SQL, which is then ahead of it.
func (r *route) toLake(origin rig.Database, onServer bool, seed uint64) {
	r.lake = rig.NewFolderLake(r.T)
	if onServer {
		r.lake = rig.NewServerLake(r.T)
	}
	r.sourceProxy = rig.NewProxy(r.T, origin)
	r.calmLog = rig.SharedPostgres(r.T).DB("dst")
	r.calm.Output = rig.LogTo(r.calmLog)
	r.calm.Processors = []cfg{{"cdc_evolve": cfg{"policy": policies[seed/10%2]}}}
	r.calm.Input["name"] = "calm"
	r.calm.Output["changelog_sql"].(cfg)["run_id"] = "shop"

	shaken := r.lake.From(r.T, r.sourceCluster.DB("src"))
	shaken.Input["dsn"] = r.sourceProxy.DSN()
	shaken.Processors = r.calm.Processors
	if isBeside := onServer == (seed/10%2 == 1); isBeside {
		r.log = rig.NewSQLite(r.T)
		r.lake.Fields["commit_interval"] = "700ms"
		shaken.Output = rig.Broker(shaken.Output, rig.LogTo(r.log))
	}
	r.stages = []*rig.Pipeline{shaken}
}
