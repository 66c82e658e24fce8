package pgclient

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// Settings are pinned by statements, and never as start-up parameters: proxies
// and poolers drop those without a word, or refuse them.

// TextSettings fix how the server prints and reads values and names.
var TextSettings = map[string]string{
	"datestyle": "ISO, MDY", "timezone": "UTC", "intervalstyle": "postgres", "bytea_output": "hex",
	"extra_float_digits": "3", "lc_monetary": "C", "xmloption": "content", "array_nulls": "on",
	"search_path": "pg_catalog, pg_temp", "standard_conforming_strings": "on", "quote_all_identifiers": "off",
}

// sessionSettings undo what a role or a database may set for its applications.
var sessionSettings = map[string]string{
	"statement_timeout": "0", "lock_timeout": "0", "jit": "off", "row_security": "off", "client_min_messages": "warning",
	"idle_in_transaction_session_timeout": "0", "default_transaction_isolation": "read committed",
}

// Assignment is the part of a SET statement that follows the word SET.
func Assignment(name, value string) string {
	if name == "search_path" {
		return name + " = " + value // A list is not quoted as a whole.
	}
	return name + " = " + Literal(value)
}

// PinSQL returns the statements that pin the settings, with the verb SET or SET LOCAL.
// Behind a pooler, a session's would be lost to us and left to other clients.
func (c Conn) PinSQL(verb string) string {
	settings := maps.Clone(TextSettings)
	maps.Copy(settings, sessionSettings)
	if c.Version() >= 14 {
		settings["idle_session_timeout"] = "0"
	}
	if c.Version() >= 17 {
		settings["transaction_timeout"] = "0"
	}
	var sql strings.Builder
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		sql.WriteString(verb + " " + Assignment(name, settings[name]) + "; ")
	}
	return sql.String()
}

// ConnectPinned opens a connection whose settings are pinned for the session.
func ConnectPinned(ctx context.Context, config *pgconn.Config) (Conn, error) {
	conn, err := Connect(ctx, config)
	if err != nil {
		return conn, err
	}
	if err := conn.Run(ctx, conn.PinSQL("SET")); err != nil {
		conn.Release()
		return Conn{}, err
	}
	return conn, nil
}
