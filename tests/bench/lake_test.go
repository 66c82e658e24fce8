package bench

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/tests/internal/rig"
)

// With the default interval, the one commit comes after the backlog.
func BenchmarkLake(b *testing.B) { benchmarkLakes(b, bulk(1), "1m") }

// Here large files are written while the backlog is still being read, which takes the most memory.
func BenchmarkLakeUnderLoad(b *testing.B) { benchmarkLakes(b, bulk(4), "4s") }

// All three drain the same backlog with the same binary, and take turns to go first. The lake on a server is reached without a gate.
func benchmarkLakes(b *testing.B, load backlog, commitInterval string) {
	d := newBed(b)
	var f figures
	for round := range rounds() {
		src, dst := d.reset(b)
		src.Run(b, orders)
		lakes := []*rig.Lake{rig.NewFolderLake(b), rig.NewServerLake(b)}
		pipelines := []*rig.Pipeline{nil, nil, named(b, src, dst, "plain", "changelog_sql")}
		for i, lake := range lakes {
			lake.Fields = lake.Direct
			lake.Fields["commit_interval"] = commitInterval
			pipelines[i] = lake.From(b, src)
			pipelines[i].Input["name"] = fmt.Sprint("lake", i)
		}
		for _, pipeline := range pipelines {
			pipeline.Program = rig.LakeBinary(b)
			pipeline.Run(b)
		}
		src.Run(b, load.sql)
		var seconds, memory [3]float64
		for turn := range pipelines {
			i := (turn + round) % len(pipelines)
			seconds[i], memory[i] = run(b, pipelines[i])
		}
		checkLog(b, src, dst, "plain.orders", load.logged)
		for i, name := range []string{"a folder", "SeaweedFS"} {
			require.Equal(b, load.logged, lakes[i].Describe(b, "orders").Rows)
			pipelines[i].Command(b, "verify").Succeeds(b)
			f.add("into "+name+" / into PostgreSQL", seconds[i]/seconds[2])
			f.add("peak memory for "+name+", MiB", memory[i])
		}
	}
	f.print(b)
}

// Each line of a file is committed before the next is written.
func BenchmarkLakeMetadata(b *testing.B) {
	const commits = 1000
	lake, path := rig.NewFolderLake(b), rig.Write(b, filepath.Join(b.TempDir(), "changes.jsonl"), "")
	lake.Fields["commit_interval"] = "1ms"
	process := lake.Fill(b, rig.NewPipeline(b, "file_changes", cfg{"path": path}, nil)).Follow(b)
	file, err := os.OpenFile(path, os.O_APPEND|os.O_WRONLY, 0)
	require.NoError(b, err)
	defer file.Close()
	var f figures
	for commit := 1; commit <= commits; commit++ {
		before := lake.Version("change_log_position")
		fmt.Fprintf(file, `{"op":"insert","table":"t","transaction_id":%d,"commit_time":"2026-01-05T09:00:00Z","after":{"id":%[1]d}}`+"\n", commit)
		for lake.Version("change_log_position") == before {
			process.Alive(b)
			time.Sleep(5 * time.Millisecond)
		}
		if commit%250 == 0 {
			files, size := allButData(b, lake.Fields["warehouse"].(string))
			f.add(fmt.Sprintf("after %d commits, files beside the log's data", commit), files)
			f.add(fmt.Sprintf("after %d commits, their MiB", commit), size/(1<<20))
		}
	}
	process.Stop(b)
	described := lake.Describe(b, "t")
	require.Equal(b, commits, described.Rows)
	f.add("the log's data files", float64(described.Files))
	f.add("its snapshots", float64(described.Snapshots))
	f.print(b)
}

func allButData(b *testing.B, warehouse string) (files, size float64) {
	require.NoError(b, filepath.WalkDir(warehouse, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.Contains(path, "commit_timestamp_day") {
			return err
		}
		if info, err := entry.Info(); err == nil { // It may just have expired.
			files, size = files+1, size+float64(info.Size())
		}
		return nil
	}))
	return files, size
}
