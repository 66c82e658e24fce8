// Package rig starts what the end-to-end tests and the benchmarks run against:
// real servers on loopback, and the varve binary. It shares no code with varve.
package rig

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Root is the project's folder.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..")
}

var (
	cleanupMu sync.Mutex
	cleanups  []func()
)

func atExit(cleanup func()) {
	cleanupMu.Lock()
	defer cleanupMu.Unlock()
	cleanups = append(cleanups, cleanup)
}

// Main runs a package's tests and the checks on them all, and then stops the
// servers that they shared.
func Main(m *testing.M, checks ...func() error) {
	code := m.Run()
	for _, check := range checks {
		if err := check(); err != nil {
			fmt.Println("FAIL:", err)
			code = 1
		}
	}
	for _, cleanup := range cleanups {
		cleanup()
	}
	os.Exit(code)
}

var binary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("VARVE_BIN"); path != "" {
		return path, nil
	}
	dir, err := os.MkdirTemp("", "varve-bin-")
	if err != nil {
		return "", err
	}
	atExit(func() { _ = os.RemoveAll(dir) })
	path := filepath.Join(dir, "varve")
	build := exec.Command("go", "build", "-o", path, ".")
	build.Dir, build.Env = Root(), append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, output)
	}
	return path, nil
})

// Binary is the path of the varve binary: VARVE_BIN, or one built for this run.
func Binary(t testing.TB) string {
	path, err := binary()
	require.NoError(t, err)
	return path
}

var takenPorts sync.Map

// FreePort returns a loopback port that nothing listens on. It lies below those that the
// system hands out by itself, so no other socket takes it while its server starts or is down.
func FreePort(t testing.TB) int {
	const lowest, firstEphemeral = 20000, 32768
	var err error
	for range 1000 {
		port := lowest + rand.IntN(firstEphemeral-lowest)
		if _, taken := takenPorts.LoadOrStore(port, true); taken {
			continue
		}
		var listener net.Listener
		listener, err = net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
		if err == nil {
			require.NoError(t, listener.Close())
			return port
		}
	}
	t.Fatalf("no port is free: %v", err)
	return 0
}

// Await waits for something that must happen. Its deadline only ends a hang.
func Await(t testing.TB, what string, happened func() bool) {
	t.Helper()
	for start := time.Now(); !happened(); {
		waited := time.Since(start)
		require.Less(t, waited, 2*time.Minute, "gave up waiting until %s", what)
		// A look often starts a psql, and so takes time from what it waits for.
		time.Sleep(min(20*time.Millisecond+waited/20, 150*time.Millisecond))
	}
}

// Write makes a file and returns its path.
func Write(t testing.TB, path, text string) string {
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

// Read returns a file's text.
func Read(t testing.TB, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

// Setting is a number from the environment, by which a run is made longer.
func Setting(name string, otherwise int) int {
	if n, err := strconv.Atoi(os.Getenv(name)); err == nil {
		return n
	}
	return otherwise
}

// Tool is the variable by which tools.sh says where something is. Without it, a
// test fails in CI and is skipped elsewhere.
func Tool(t testing.TB, variable string) string {
	value := os.Getenv(variable)
	if value == "" && os.Getenv("CI") == "" {
		t.Skipf("%s is not set: run `make test`", variable)
	}
	require.NotEmpty(t, value, "%s is not set: run `make test`", variable)
	return value
}

// In starts a program in a folder.
func In(t testing.TB, dir string, env []string, command ...string) *Process {
	return Start(t, env, "sh", append([]string{"-c", `cd "$0" && exec "$@"`, dir}, command...)...)
}

// Serve listens on loopback until the end of the test, which closes the clients
// and waits for their calls of serve.
func Serve(t testing.TB, serve func(ctx context.Context, client net.Conn)) (address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	t.Cleanup(func() { stop(); _ = listener.Close(); running.Wait() })
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() {
				defer context.AfterFunc(ctx, func() { _ = client.Close() })()
				serve(ctx, client)
			})
		}
	})
	return listener.Addr().String()
}
