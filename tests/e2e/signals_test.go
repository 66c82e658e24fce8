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
	start := slowStart{Process: rig.Start(t, nil, rig.Binary(t), append(args, path)...)}
	start.Until(t, "it reads the config", func() bool {
		// This fails until the pipe has a reader.
		pipe, err := os.OpenFile(path, os.O_WRONLY|syscall.O_NONBLOCK, 0)
		start.pipe = pipe
		return err == nil
	})
	t.Cleanup(func() { _ = start.pipe.Close() })
	return start
}

// finish hands over a stream that would run for ever.
func (s slowStart) finish(t *testing.T) {
	changes := rig.Write(t, filepath.Join(t.TempDir(), "in.jsonl"), handWritten)
	pipeline := rig.NewPipeline(t, "file_changes", cfg{"path": changes, "stop_at_end": false}, rig.LogTo(rig.NewSQLite(t)))
	pipeline.Top = nil
	_, err := s.pipe.WriteString(rig.Read(t, pipeline.Config(t)))
	require.NoError(t, err, "%s", s.Output())
	require.NoError(t, s.pipe.Close())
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
