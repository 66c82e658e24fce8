package rig

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

var bridge struct {
	sync.Mutex
	address string
}

// Bridge is the address of the package's Derby and H2, whose clock is in India.
func Bridge(t testing.TB) string {
	bridge.Lock()
	defer bridge.Unlock()
	if bridge.address != "" {
		return bridge.address
	}
	port := FreePort(t)
	server := exec.Command("java", "-Xmx6g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Duser.timezone=Asia/Kolkata", "-Dderby.stream.error.file="+os.DevNull,
		"-Dderby.locks.deadlockTimeout=1", "-Dderby.language.statementCacheSize=1000", "-Dderby.storage.indexStats.auto=false",
		"-cp", jars(t, "engines")+"/*", filepath.Join(Root(), "tests", "peers", "Bridge.java"), fmt.Sprint(port))
	server.Stderr = os.Stderr
	require.NoError(t, server.Start())
	atExit(func() { _ = server.Process.Kill(); _ = server.Wait() })
	address := fmt.Sprint("127.0.0.1:", port)
	Await(t, "Derby is up", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	bridge.address = address
	return address
}
