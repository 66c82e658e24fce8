package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// MySQL is a server on loopback, whose root has no password.
type MySQL struct {
	Port int
	bin  string
}

// NewMySQL starts a server until the end of the test.
func NewMySQL(t testing.TB) MySQL {
	m, dir := MySQL{FreePort(t), Tool(t, "MYSQL_BIN")}, t.TempDir()
	options := []string{"--no-defaults", "--datadir=" + dir, "--innodb-redo-log-capacity=8M", "--performance-schema=off"}
	if os.Geteuid() == 0 {
		options = append(options, "--user=root")
	}
	Start(t, nil, filepath.Join(m.bin, "mysqld"), append(options, "--initialize-insecure")...).Succeeds(t)
	server := Start(t, nil, filepath.Join(m.bin, "mysqld"), append(options, fmt.Sprint("--port=", m.Port), "--bind-address=127.0.0.1", "--socket=socket", "--mysqlx=off", "--gtid-mode=ON", "--enforce-gtid-consistency=ON", "--default-time-zone=+00:00")...)
	server.Until(t, "MySQL is up", func() bool { return m.client("SELECT 1").Run() == nil })
	return m
}

func (m MySQL) client(sql string) *exec.Cmd {
	client := exec.Command(filepath.Join(m.bin, "mysql"), "--no-defaults", "--default-character-set=utf8mb4", "-uroot", "-h127.0.0.1", fmt.Sprint("-P", m.Port))
	client.Stdin = strings.NewReader(sql)
	return client
}

// Run runs statements that must succeed.
func (m MySQL) Run(t testing.TB, sql string) {
	output, err := m.client(sql).CombinedOutput()
	require.NoError(t, err, "%s", output)
}
