package rig

import (
	"fmt"
	"strings"
	"testing"
)

// Pooled starts PgBouncer before a database, and returns the database as it is
// reached through that. It pools by transaction, with one server connection.
func Pooled(t testing.TB, db PostgresDB) PostgresDB {
	program, front := Tool(t, "PGBOUNCER"), *db.Cluster
	front.Port = FreePort(t)
	settings := []string{
		"[databases]", fmt.Sprintf("%s = host=127.0.0.1 port=%d user=%s", db.Name, db.Cluster.Port, db.User),
		"[pgbouncer]", "listen_addr = 127.0.0.1", fmt.Sprint("listen_port = ", front.Port), "unix_socket_dir =",
		"auth_type = any", "pool_mode = transaction", "default_pool_size = 1",
	}
	if serverUser(t) != nil {
		settings = append(settings, "user = nobody")
	}
	config := db.Cluster.WriteFile(t, fmt.Sprintf("pgbouncer-%d.ini", front.Port), strings.Join(settings, "\n")+"\n")
	Start(t, nil, program, config).Says(t, "process up")
	db.Cluster = &front
	return db
}
