package kafka

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/tests/internal/rig"
)

// Each topic is a part with a position of its own, and all share the lake's commits.
func TestSeveralTopicsGoIntoOneLakeThroughAKill(t *testing.T) {
	t.Parallel()
	const name = "tolake"
	brokers, src, lake := []string{rig.SharedKafka(t).Address}, rig.SharedPostgres(t).DB("src"), rig.NewFolderLake(t)
	producer := rig.FromPostgres(t, src, rig.Map{"changelog_kafka": rig.Map{"seed_brokers": brokers, "format": "events"}})
	producer.Input["name"] = name
	input := rig.Map{"seed_brokers": brokers, "topics": []string{name + ".*"}, "consumer_group": name, "stop_at_end": true, "session_timeout": "2s"}
	consumer := lake.Fill(t, rig.NewPipeline(t, "kafka_changes", input, nil))
	write := func(id int) {
		src.Run(t, fmt.Sprintf("INSERT INTO a VALUES (%d); INSERT INTO b VALUES (%[1]d); UPDATE a SET n = %[1]d", id))
		producer.Run(t)
	}
	src.Run(t, "CREATE TABLE a (id int PRIMARY KEY, n int); CREATE TABLE b (id int PRIMARY KEY)")
	write(1)
	process := consumer.Follow(t)
	process.Until(t, "it commits", func() bool { return lake.Version("change_log_position") != "" })
	write(2)
	process.Kill()
	src.Run(t, "TRUNCATE b")
	write(3)
	consumer.Run(t)
	mirror := lake.Mirror(t, "pyiceberg", src.Cluster)
	rig.CheckReplay(t, src, "a", mirror, "a")
	rig.CheckReplay(t, src, "b", mirror, "b")
	require.Equal(t, []string{"1|1", "2|2"}, mirror.Rows(t, "SELECT sequence, id FROM history.b_truncated_1 ORDER BY 1"))
	require.Equal(t, 2, mirror.Int(t, "SELECT count(*) FROM history.change_log_position"))
}
