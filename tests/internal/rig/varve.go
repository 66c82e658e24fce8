package rig

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Map is a piece of a config.
type Map = map[string]any

// Pipeline is a config that a test changes between runs.
type Pipeline struct {
	// Kind is the input's name, and Input its fields.
	Kind       string
	Input      Map
	Processors []Map
	Output     Map
	// Top holds other top-level fields.
	Top Map
	Env []string
	// Program is the binary, if it is not varve.
	Program string
	dir     string
}

// NewPipeline returns a pipeline for the replication "shop".
func NewPipeline(t testing.TB, kind string, input, output Map) *Pipeline {
	input["name"] = "shop"
	return &Pipeline{Kind: kind, Input: input, Output: output, Top: Map{"http": Map{"enabled": false}}, dir: t.TempDir()}
}

// FromPostgres follows the schema public, until the end of what is committed.
func FromPostgres(t testing.TB, source PostgresDB, output Map) *Pipeline {
	return NewPipeline(t, "postgres_changes", Map{"dsn": source.DSN(), "tables": []string{"public.*"}, "stop_at_end": true}, output)
}

// LogTo is a changelog_sql output.
func LogTo(target Database) Map { return Map{"changelog_sql": Map{"dsn": target.DSN()}} }

// CopyTo is a copy_sql output.
func CopyTo(target Database) Map { return Map{"copy_sql": Map{"dsn": target.DSN()}} }

// Broker is an output that feeds all of the outputs.
func Broker(outputs ...Map) Map { return Map{"broker": Map{"outputs": outputs}} }

// Config writes the pipeline's file and returns its path.
func (p *Pipeline) Config(t testing.TB) string {
	config := Map{"input": Map{p.Kind: p.Input}, "pipeline": Map{"processors": append([]Map{}, p.Processors...)}, "output": p.Output}
	maps.Copy(config, p.Top)
	text, err := json.Marshal(config)
	require.NoError(t, err)
	file, err := os.CreateTemp(p.dir, "*.yaml")
	require.NoError(t, err)
	require.NoError(t, file.Close())
	return Write(t, filepath.Clean(file.Name()), string(text))
}

// Command starts a command of varve on the pipeline.
func (p *Pipeline) Command(t testing.TB, verb string, args ...string) *Process {
	program := p.Program
	if program == "" {
		program = Binary(t)
	}
	return Start(t, p.Env, program, append([]string{verb, p.Config(t)}, args...)...)
}

// Seal takes a seal of the pipeline's log, and returns the path of a file that holds it.
func (p *Pipeline) Seal(t testing.TB) string {
	taken := p.Command(t, "seal")
	taken.Succeeds(t)
	return Write(t, filepath.Join(t.TempDir(), "seal"), taken.Stdout())
}

// Follow starts the pipeline, to run until it is stopped.
func (p *Pipeline) Follow(t testing.TB) *Process {
	endless := *p
	endless.Input = maps.Clone(p.Input)
	endless.Input["stop_at_end"] = false
	return endless.Command(t, "run")
}

// Run runs the pipeline, which must succeed, and returns what it printed.
func (p *Pipeline) Run(t testing.TB) string {
	t.Helper()
	return p.Command(t, "run").Succeeds(t)
}

// Refused runs the pipeline, which must fail and mention all of the words.
func (p *Pipeline) Refused(t testing.TB, words ...string) string {
	t.Helper()
	return p.Command(t, "run").Fails(t, words...)
}

// Process is a running program. It is killed at the end of the test.
type Process struct {
	// Patience multiplies how long Wait waits, for a program that builds.
	Patience       int
	cmd            *exec.Cmd
	done           chan struct{}
	stdout, stderr lockedBuffer
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

// Start starts a program, with env added to the environment.
func Start(t testing.TB, env []string, program string, args ...string) *Process {
	p := &Process{cmd: exec.Command(program, args...), done: make(chan struct{})}
	p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = append(os.Environ(), env...), &p.stdout, &p.stderr
	require.NoError(t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // Wait reports the exit status.
		close(p.done)
	}()
	t.Cleanup(p.Kill)
	return p
}

// Stdout is what the process has printed there.
func (p *Process) Stdout() string { return p.stdout.String() }

// Output is all that the process has printed.
func (p *Process) Output() string { return p.stdout.String() + p.stderr.String() }

// PID is the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// Kill ends the process with SIGKILL.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.done
}

// Ended reports whether the process has exited.
func (p *Process) Ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Alive requires that the process has not exited.
func (p *Process) Alive(t testing.TB) {
	t.Helper()
	if p.Ended() {
		t.Fatalf("the process has ended:\n%s", p.Output())
	}
}

// Until waits for something that the running process must bring about.
func (p *Process) Until(t testing.TB, what string, happened func() bool) {
	t.Helper()
	defer func() {
		if t.Failed() {
			t.Log(p.Output())
		}
	}()
	Await(t, what, func() bool {
		ended := p.Ended()
		ok := happened()
		require.True(t, ok || !ended, "the process ended before %s", what)
		return ok
	})
}

// Says waits until the process has printed the text.
func (p *Process) Says(t testing.TB, text string) {
	t.Helper()
	p.Until(t, "it says "+text, func() bool { return strings.Contains(p.Output(), text) })
}

// Wait returns the exit status.
func (p *Process) Wait(t testing.TB) int {
	t.Helper()
	patience := 2 * time.Minute * time.Duration(max(1, p.Patience))
	if _, isBenchmark := t.(*testing.B); isBenchmark {
		patience *= 10
	}
	select {
	case <-p.done:
	case <-time.After(patience):
		// Its stacks and its processor time tell a hang from slow work.
		p.Signal(syscall.SIGQUIT)
		time.Sleep(time.Second)
		p.Kill()
		_, processor := p.Usage()
		t.Fatalf("the process did not end, and used %s of processor time:\n%s", processor, p.Output())
	}
	return p.cmd.ProcessState.ExitCode()
}

// Usage is the ended process's peak memory, in bytes, and its processor time.
func (p *Process) Usage() (memory int64, processor time.Duration) {
	state := p.cmd.ProcessState
	return state.SysUsage().(*syscall.Rusage).Maxrss << 10, state.UserTime() + state.SystemTime()
}

// Succeeds requires exit status 0, and returns what was printed.
func (p *Process) Succeeds(t testing.TB) string {
	t.Helper()
	status := p.Wait(t)
	require.Zero(t, status, "%s", p.Output())
	return p.Output()
}

// Fails requires an orderly failure that mentions all of the words.
func (p *Process) Fails(t testing.TB, words ...string) string {
	t.Helper()
	status := p.Wait(t)
	require.Equal(t, 1, status, "%s", p.Output())
	for _, word := range words {
		require.Contains(t, strings.ToLower(p.Output()), strings.ToLower(word))
	}
	return p.Output()
}

// Stop ends the process with SIGTERM, which must be a clean stop.
func (p *Process) Stop(t testing.TB) string {
	t.Helper()
	// Until then the process may not listen, and the signal would kill it.
	p.Until(t, "its first line", func() bool { return p.Output() != "" })
	p.Signal(syscall.SIGTERM)
	return p.Succeeds(t)
}
