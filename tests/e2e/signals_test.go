package e2e

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/tests/internal/rig"
)

// slowStart is a varve that stays in the midst of its start until it gets a stream's config.
type slowStart struct {
	*rig.Process
	pipe *os.File
}

func startSlowly(t *testing.T, flags ...string) slowStart {
	path := filepath.Join(t.TempDir(), "shop.yaml")
	require.NoError(t, syscall.Mkfifo(path, 0o600))
	args := append([]string{"streams", "--set", "http.enabled=false"}, flags...)
	process := rig.Start(t, nil, rig.Binary(t), append(args, path)...)
	return slowStart{Process: process, pipe: awaitReader(t, process, path)}
}

// awaitReader opens a named pipe once the process waits for its content.
func awaitReader(t *testing.T, process *rig.Process, path string) (pipe *os.File) {
	process.Until(t, "it reads the config", func() bool {
		var err error
		pipe, err = os.OpenFile(path, os.O_WRONLY|syscall.O_NONBLOCK, 0)
		return err == nil
	})
	t.Cleanup(func() { _ = pipe.Close() })
	return pipe
}

func pour(t *testing.T, pipe *os.File, text string) {
	_, err := pipe.WriteString(text)
	require.NoError(t, err)
	require.NoError(t, pipe.Close())
}

// finish hands over a stream that would run for ever.
func (s slowStart) finish(t *testing.T) {
	changes := rig.Write(t, filepath.Join(t.TempDir(), "in.jsonl"), handWritten)
	pipeline := rig.NewPipeline(t, "file_changes", cfg{"path": changes, "stop_at_end": false}, rig.LogTo(rig.NewSQLite(t)))
	pipeline.Top = nil
	pour(t, s.pipe, rig.Read(t, pipeline.Config(t)))
}

func TestASignalAmidTheStartIsAnOrderlyStop(t *testing.T) {
	t.Parallel()
	for name, signal := range map[string]syscall.Signal{"SIGTERM": syscall.SIGTERM, "SIGINT": syscall.SIGINT} {
		start := startSlowly(t)
		start.Signal(signal)
		start.finish(t)
		require.Contains(t, start.Succeeds(t), "Received "+name)
	}
}

func TestAnotherSignalEndsAStartThatHangs(t *testing.T) {
	t.Parallel()
	start := startSlowly(t)
	rig.Await(t, "it ends", func() bool {
		start.Signal(syscall.SIGTERM)
		return start.Ended()
	})
}

// Benthos cuts the delay short at a second signal, so it must hear this one only once.
func TestASignalAmidTheStartKeepsTheShutdownDelay(t *testing.T) {
	t.Parallel()
	// Only now and then does the signal arrive just as Benthos begins to listen.
	for range 20 {
		start := startSlowly(t, "--set", "shutdown_delay=30ms")
		start.finish(t)
		start.Signal(syscall.SIGTERM)
		output := start.Succeeds(t)
		require.Contains(t, output, "Shutdown delay is in effect")
		require.NotContains(t, output, "interrupted")
	}
}

func TestAResyncThatIsStoppedSaysSoAndTheNextRunEndsIt(t *testing.T) {
	t.Parallel()
	cluster := rig.SharedPostgres(t)
	src, dst := cluster.DB("src"), cluster.DB("dst")
	src.Run(t, "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 5000)")
	pipeline := rig.FromPostgres(t, src, rig.LogTo(dst))
	pipeline.Run(t)
	pipeline.Input["snapshot_rate"] = 50
	resync := pipeline.Command(t, "resync", "t")
	resync.Until(t, "the first part", func() bool {
		rows := rig.Count(dst, "SELECT count(*) FROM history.t")
		return rows > 0 && rows < 5000
	})
	resync.Signal(syscall.SIGINT)
	require.NotContains(t, resync.Fails(t, "was stopped", "next run"), "forced termination")

	delete(pipeline.Input, "snapshot_rate")
	pipeline.Run(t)
	rig.CheckReplay(t, src, "t", dst, "t")
}

func TestAResyncHearsASignalWhileItsPipelineStarts(t *testing.T) {
	t.Parallel()
	src := rig.SharedPostgres(t).DB("src")
	src.Run(t, oneTable)
	pipeline := rig.FromPostgres(t, src, rig.LogTo(rig.NewSQLite(t)))
	pipeline.Run(t)
	config, path := rig.Read(t, pipeline.Config(t)), filepath.Join(t.TempDir(), "shop.yaml")
	require.NoError(t, syscall.Mkfifo(path, 0o600))
	resync := rig.Start(t, nil, rig.Binary(t), "resync", path, "t")

	// The command reads the config, and its pipeline does so again, from a new pipe.
	first := awaitReader(t, resync, path)
	require.NoError(t, os.Remove(path))
	require.NoError(t, syscall.Mkfifo(path, 0o600))
	pour(t, first, config)
	second := awaitReader(t, resync, path)
	resync.Signal(syscall.SIGTERM)
	pour(t, second, config)
	resync.Fails(t, "Received SIGTERM", "was stopped")
}
