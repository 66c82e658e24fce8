package rig

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// Postgres is a cluster on loopback.
type Postgres struct {
	Dir      string
	Port     int
	Settings []string
	// Env is added to the environment of the server's next start.
	Env []string
	bin string
}

func postgresBin(t testing.TB) string {
	if bin := os.Getenv("PG_BIN"); bin != "" {
		return bin
	}
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	require.NotEmpty(t, found, "PostgreSQL is not installed: run `make test`, or set PG_BIN")
	return filepath.Dir(found[len(found)-1])
}

// serverUser runs the servers for root, whom PostgreSQL refuses.
func serverUser(t testing.TB) *syscall.Credential {
	if os.Geteuid() != 0 {
		return nil
	}
	nobody, err := user.Lookup("nobody")
	require.NoError(t, err)
	uid, _ := strconv.Atoi(nobody.Uid)
	gid, _ := strconv.Atoi(nobody.Gid)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
}

func newPostgres(t testing.TB, bin string, settings []string) *Postgres {
	dir, err := os.MkdirTemp("", "varve-pg-")
	require.NoError(t, err)
	if owner := serverUser(t); owner != nil {
		require.NoError(t, os.Chown(dir, int(owner.Uid), int(owner.Gid)))
	}
	return &Postgres{Dir: dir, Port: FreePort(t), bin: bin, Settings: append([]string{"wal_level=logical", "listen_addresses=127.0.0.1"}, settings...)}
}

func (p *Postgres) initialize(t testing.TB) {
	p.Tool(t, "initdb", "-D", p.Data(), "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "-N")
	p.Start(t)
}

// NewPostgres starts a cluster for one test, with empty databases src and dst.
func NewPostgres(t testing.TB, settings ...string) *Postgres {
	return NewPostgresOf(t, postgresBin(t), settings...)
}

// NewPostgresOf is NewPostgres with the programs in a folder.
func NewPostgresOf(t testing.TB, bin string, settings ...string) *Postgres {
	p := newPostgres(t, bin, settings)
	t.Cleanup(func() { p.destroy(serverUser(t)) })
	p.initialize(t)
	p.DB("postgres").Run(t, "CREATE DATABASE src; CREATE DATABASE dst;")
	return p
}

var idle struct {
	sync.Mutex
	clusters []*Postgres
}

// SharedPostgres lends a test a cluster that it must leave running as it was,
// with empty databases src and dst.
func SharedPostgres(t testing.TB) *Postgres {
	var p *Postgres
	idle.Lock()
	if n := len(idle.clusters); n > 0 {
		p, idle.clusters = idle.clusters[n-1], idle.clusters[:n-1]
	}
	idle.Unlock()
	if p == nil {
		p = newPostgres(t, postgresBin(t), []string{"fsync=off", "max_prepared_transactions=4", "max_locks_per_transaction=512"})
		owner := serverUser(t)
		atExit(func() { p.destroy(owner) })
		p.initialize(t)
	}
	admin := p.DB("postgres")
	for _, row := range admin.Rows(t, "SELECT database, gid FROM pg_prepared_xacts") {
		name, gid, _ := strings.Cut(row, "|")
		p.DB(name).Run(t, "ROLLBACK PREPARED '"+gid+"'")
	}
	admin.Run(t, `SELECT pg_terminate_backend(active_pid, 5000) FROM pg_replication_slots WHERE active;
		SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots;
		SELECT format('DROP DATABASE %I (FORCE)', datname) FROM pg_database WHERE datname !~ '^(postgres|template)' \gexec
		SELECT format('DROP ROLE %I', rolname) FROM pg_roles WHERE rolname !~ '^(postgres$|pg_)' \gexec
		DROP SCHEMA IF EXISTS history, replica, elsewhere CASCADE; CREATE DATABASE src; CREATE DATABASE dst;`)
	t.Cleanup(func() {
		idle.Lock()
		defer idle.Unlock()
		idle.clusters = append(idle.clusters, p)
	})
	return p
}

func (p *Postgres) destroy(owner *syscall.Credential) {
	_ = p.command(owner, filepath.Join(p.bin, "pg_ctl"), "-D", p.Data(), "-m", "immediate", "-w", "stop").Run() // It may be down already.
	_ = os.RemoveAll(p.Dir)
}

// Data is the cluster's data folder.
func (p *Postgres) Data() string { return filepath.Join(p.Dir, "data") }

// Program is the path of one of PostgreSQL's programs.
func (p *Postgres) Program(name string) string { return filepath.Join(p.bin, name) }

func (p *Postgres) command(owner *syscall.Credential, program string, args ...string) *exec.Cmd {
	command := exec.Command(program, args...)
	command.Dir, command.SysProcAttr = p.Dir, &syscall.SysProcAttr{Credential: owner}
	command.Env = append(os.Environ(), p.Env...)
	return command
}

// Tool runs one of PostgreSQL's programs as the server's user.
func (p *Postgres) Tool(t testing.TB, name string, args ...string) string {
	t.Helper()
	return p.asServer(t, p.Program(name), args...)
}

func (p *Postgres) asServer(t testing.TB, program string, args ...string) string {
	t.Helper()
	output, err := p.command(serverUser(t), program, args...).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return string(output)
}

// WriteFile makes a file that only the server can read, and returns its path.
func (p *Postgres) WriteFile(t testing.TB, name, text string) string {
	path := filepath.Join(p.Data(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	if owner := serverUser(t); owner != nil {
		require.NoError(t, os.Chown(path, int(owner.Uid), int(owner.Gid)))
	}
	return path
}

// Start starts the server.
func (p *Postgres) Start(t testing.TB) {
	t.Helper()
	options := fmt.Sprintf("-p %d -k %s -c %s", p.Port, p.Dir, strings.Join(p.Settings, " -c "))
	p.Tool(t, "pg_ctl", "-D", p.Data(), "-l", filepath.Join(p.Dir, "log"), "-o", options, "-w", "start")
}

// Stop stops the server. The mode "immediate" is a crash.
func (p *Postgres) Stop(t testing.TB, mode string) {
	t.Helper()
	p.Tool(t, "pg_ctl", "-D", p.Data(), "-m", mode, "-w", "stop")
}

// Crash stops the server without a checkpoint, and starts it again.
func (p *Postgres) Crash(t testing.TB) {
	p.Stop(t, "immediate")
	p.Start(t)
}

// Log is the server's log so far.
func (p *Postgres) Log(t testing.TB) string { return Read(t, filepath.Join(p.Dir, "log")) }

// Backup copies the data folder, slots included, and returns what restores it.
func (p *Postgres) Backup(t testing.TB) (restore func()) {
	backup := filepath.Join(p.Dir, "backup")
	p.Stop(t, "fast")
	p.asServer(t, "cp", "-a", p.Data(), backup)
	p.Start(t)
	return func() {
		p.Stop(t, "immediate")
		require.NoError(t, os.RemoveAll(p.Data()))
		require.NoError(t, os.Rename(backup, p.Data()))
		p.Start(t)
	}
}

// Standby starts a streaming replica of the cluster.
func (p *Postgres) Standby(t testing.TB, slot string, settings ...string) *Postgres {
	s := newPostgres(t, p.bin, slices.Concat(p.Settings, settings))
	t.Cleanup(func() { s.destroy(serverUser(t)) })
	s.Tool(t, "pg_basebackup", "-D", s.Data(), "-d", p.DB("postgres").DSN(), "-R", "-C", "-S", slot, "-c", "fast", "-N")
	s.Start(t)
	return s
}

// Version is the server's major version.
func (p *Postgres) Version(t testing.TB) int {
	return p.DB("postgres").Int(t, "SHOW server_version_num") / 10000
}

// DB is a database of the cluster, as the superuser.
func (p *Postgres) DB(name string) PostgresDB {
	return PostgresDB{Cluster: p, Name: name, User: "postgres"}
}
