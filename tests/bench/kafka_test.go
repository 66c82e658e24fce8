package bench

import (
	"context"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/varve-cdc/varve/tests/internal/rig"
)

var debeziumTuning = []string{"tombstones.on.delete=false", "max.batch.size=16384", "max.queue.size=65536", "poll.interval.ms=10",
	"producer.override.batch.size=524288", "producer.override.linger.ms=20", "producer.override.compression.type=snappy"}

// endOf is the sum of a topic's end offsets.
func endOf(admin *kadm.Client, topic string) (sum int64) {
	ends, _ := admin.ListEndOffsets(context.Background(), topic) // It is not there at first.
	ends.Each(func(o kadm.ListedOffset) { sum += max(0, o.Offset) })
	return sum
}

// Each side is timed from its first record of the backlog to its last, which
// leaves start-up out. Debezium writes JSON without schemas, compressed as varve's
// records are, with large batches and no tombstones.
func BenchmarkKafka(b *testing.B) {
	d, broker, load := newBed(b), rig.SharedKafka(b), bulk(1)
	const changes = 300000
	admin := kadm.NewClient(broker.Client(b))
	end := func(topic string) int64 { return endOf(admin, topic) }
	drain := func(process *rig.Process, topic string, records int64) float64 {
		before := end(topic)
		process.Until(b, "the first record", func() bool { return end(topic) > before })
		start := time.Now()
		process.Until(b, "the last record", func() bool { return end(topic) >= before+records })
		return time.Since(start).Seconds()
	}
	var f figures
	for round := range rounds() {
		src, _ := d.reset(b)
		src.Run(b, orders+"INSERT INTO orders (id) VALUES (0);")
		ours, theirs := fmt.Sprint("ours", round), fmt.Sprint("theirs", round)
		pipeline := rig.FromPostgres(b, src, cfg{"changelog_kafka": cfg{"seed_brokers": []string{broker.Address}}})
		pipeline.Input["name"] = ours
		pipeline.Run(b)
		tuning := append([]string{"value.converter.schemas.enable=false", "key.converter=org.apache.kafka.connect.json.JsonConverter",
			"key.converter.schemas.enable=false"}, debeziumTuning...)
		connect := broker.Debezium(b, src, theirs, tuning...)
		connect.Until(b, "its snapshot", func() bool { return end(theirs+".public.orders") == 1 })
		connect.Signal(syscall.SIGTERM)
		connect.Wait(b)
		src.Run(b, "CREATE PUBLICATION peer FOR TABLE orders;"+floorSlot+load.sql)

		connect = broker.Debezium(b, src, theirs, tuning...)
		peer := drain(connect, theirs+".public.orders", changes)
		connect.Kill()
		start := machineTime(b)
		process := pipeline.Command(b, "run")
		seconds := drain(process, ours+".public.orders", int64(load.logged))
		process.Succeeds(b)
		f.addShares(b, "changelog_kafka", start, process)
		require.Len(b, broker.ReadTopic(b, ours+".public.orders"), load.logged+1)
		require.EqualValues(b, changes+1, end(theirs+".public.orders"))
		f.add("Debezium, changes a second", changes/peer)
		f.add("changelog_kafka's rate / Debezium's", peer/seconds)
		f.add("the rate of the source's sending alone / Debezium's", peer/whileSending(b, src, func() {}))
		f.add("peak memory, MiB", peakMemory(process))
	}
	f.print(b)
}

// Debezium is timed from its first record in Kafka to the last row in the table,
// and varve as a whole process. The sink keeps a plain copy, and needs schemas.
func BenchmarkDebeziumToTables(b *testing.B) {
	d, broker, load := newBed(b), rig.SharedKafka(b), bulk(1)
	admin := kadm.NewClient(broker.Client(b))
	tuning := append([]string{"topic.creation.default.partitions=1"}, debeziumTuning...)
	var f figures
	for round := range rounds() {
		src, dst := d.reset(b)
		src.Run(b, orders+"INSERT INTO orders (id) VALUES (0);")
		dst.Run(b, orders)
		pipeline := rig.FromPostgres(b, src, rig.LogTo(dst))
		pipeline.Run(b)
		name, query := fmt.Sprint("tables", round), connect(b, dst)
		topic := name + ".public.orders"
		source := broker.Debezium(b, src, name, tuning...)
		source.Until(b, "its snapshot", func() bool { return endOf(admin, topic) == 1 })
		source.Signal(syscall.SIGTERM)
		sink := broker.Sink(b, topic, dst, "collection.name.format=public.orders", "insert.mode=upsert", "primary.key.mode=record_key", "delete.enabled=true",
			"batch.size=5000", "use.reduction.buffer=true", "dialect.postgres.unnest.insert.enabled=true", "consumer.override.max.poll.records=5000")
		sink.Until(b, "the first row", func() bool { return query("SELECT count(*) FROM orders") == "1" })
		source.Wait(b)
		src.Run(b, load.sql+"INSERT INTO orders (id) VALUES (-1);")

		source = broker.Debezium(b, src, name, tuning...)
		source.Until(b, "the first record", func() bool { return endOf(admin, topic) > 1 })
		theirs := timed(func() {
			for ; query("SELECT count(*) FROM orders WHERE id = -1") == "0"; time.Sleep(50 * time.Millisecond) {
				require.NotContains(b, sink.Output(), "ERROR")
			}
		})
		source.Kill()
		sink.Kill()
		require.Equal(b, src.Rows(b, digest+"orders"), dst.Rows(b, digest+"orders"))
		ours, _ := run(b, pipeline)
		checkLog(b, src, dst, "history.orders", load.logged+2)
		f.add("Debezium with its JDBC sink, changes a second", 300000/theirs)
		f.add("changelog_sql's rate / that", theirs/ours)
	}
	f.print(b)
}
