package workload

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/varve-cdc/varve/tests/internal/rig"
)

// ApplicationSchema is what Application starts from.
const ApplicationSchema = `CREATE TYPE mood AS ENUM ('calm');
	CREATE TABLE t0 (id serial PRIMARY KEY, n int DEFAULT 0 CHECK (n >= 0), m mood DEFAULT 'calm');
	CREATE TABLE t1 (id serial, n int DEFAULT 0, v varchar(9));
	CREATE TABLE t2 (w text DEFAULT 'w') INHERITS (t1);
	CREATE TABLE p (id int NOT NULL, n int DEFAULT 0) PARTITION BY LIST (id);
	CREATE TABLE p0 PARTITION OF p FOR VALUES IN (0); CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1);
	CREATE SCHEMA s0; CREATE TABLE s0.t (id int PRIMARY KEY, n int DEFAULT 0);
	INSERT INTO t0 DEFAULT VALUES; INSERT INTO t1 DEFAULT VALUES; INSERT INTO p VALUES (0), (1); INSERT INTO s0.t VALUES (1);`

// Each statement has <t> for a table, <p> for a partition's number, <r> for
// either kind of relation, <c> for a column and <n> for a number used once.
var (
	rowStatements = []string{
		"INSERT INTO <t> (id) VALUES (<n>)", "INSERT INTO t0 DEFAULT VALUES; SELECT lastval()", "INSERT INTO p VALUES (<p>)",
		"UPDATE <r> SET n = n + 1", "DELETE FROM <r> WHERE id % 3 = 0", "SELECT count(*), sum(n) FROM <r>",
		"SELECT lastval(), random()", "SELECT current_setting('lock_timeout'), current_setting('search_path'), current_setting('datestyle')",
		"LOCK <r> IN SHARE MODE", "LOCK ONLY <r>", "TRUNCATE <r>", "SAVEPOINT s", "ROLLBACK TO s",
	}
	schemaStatements = []string{
		"CREATE TABLE <t> (id int PRIMARY KEY, n int DEFAULT 0); SELECT lastval()", "CREATE TABLE new<n> (id int, n int); INSERT INTO new<n> VALUES (1); UPDATE new<n> SET n = 1",
		"CREATE TABLE new<n> AS SELECT id, n FROM <r>", "CREATE TEMP TABLE scratch<n> (id int)", "DROP TABLE t<p>; SELECT lastval()", "DROP TABLE p<p>",
		"ALTER TABLE <t> RENAME TO <t>", "ALTER TABLE <r> ADD <c> int", "ALTER TABLE <r> ADD <c> int DEFAULT 7", "ALTER TABLE <r> DROP <c>", "ALTER TABLE <r> RENAME <c> TO <c>",
		"ALTER TABLE <r> ALTER n TYPE bigint USING n::bigint", "ALTER TABLE <r> ALTER n TYPE int USING n + 1", "ALTER TABLE <r> ALTER n SET DEFAULT <n>",
		"ALTER TABLE <r> SET (fillfactor = 90)", "ALTER TABLE <r> ADD CHECK (n > -<n>)", "ALTER TABLE <r> ADD FOREIGN KEY (id) REFERENCES t0 NOT VALID", "CREATE UNIQUE INDEX ON <r> (id)",
		"CREATE TABLE p<p> PARTITION OF p FOR VALUES IN (<p>)", "CREATE TABLE p<p> (LIKE p); ALTER TABLE p ATTACH PARTITION p<p> FOR VALUES IN (<p>)",
		"ALTER TABLE p DETACH PARTITION p<p>", "ALTER TABLE p ATTACH PARTITION p<p> FOR VALUES IN (<p>)",
		"ALTER TYPE mood ADD VALUE 'v<n>'", "ALTER TYPE mood RENAME VALUE 'calm' TO 'quiet'", "ALTER SCHEMA s0 RENAME TO s1", "ALTER SCHEMA s1 RENAME TO s0",
		"CREATE PUBLICATION theirs<n> FOR TABLE t0 WITH (publish = 'insert')", "COMMENT ON TABLE <r> IS 'x'", "ALTER INDEX t0_pkey SET (fillfactor = 80)",
	}
	beginnings = []string{"BEGIN", "BEGIN", "BEGIN ISOLATION LEVEL REPEATABLE READ", "BEGIN ISOLATION LEVEL SERIALIZABLE", "BEGIN ISOLATION LEVEL SERIALIZABLE"}
)

// Application is seeded turns of several connections at rows and DDL. It keeps
// no model, so many of its statements fail or wait, as they do without varve.
func Application(seed uint64, length int) (turns []rig.Turn) {
	random := rand.New(rand.NewPCG(seed, 0))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	table := func() string { return pick("t0", "t1", "t2", "t3", "s0.t") }
	clients := []string{"a", "b", "c", "d"}
	for _, client := range clients {
		turns = append(turns, rig.Turn{Client: client, SQL: "SELECT setseed(0.5); SET datestyle = German; SET lock_timeout = '1h'; INSERT INTO t0 DEFAULT VALUES"})
	}
	// left counts the statements that each client's open transaction has yet to run.
	left := map[string]int{}
	for n := range length {
		client := pick(clients...)
		var sql string
		switch {
		case left[client] == 1:
			sql, left[client] = pick("COMMIT", "COMMIT", "COMMIT", "ROLLBACK"), 0
		case left[client] == 0 && random.IntN(3) == 0:
			sql, left[client] = pick(beginnings...), 2+random.IntN(3)
		default:
			left[client] = max(0, left[client]-1)
			sql = pick(pick(rowStatements...), pick(schemaStatements...), pick(schemaStatements...))
		}
		sql = strings.NewReplacer("<n>", fmt.Sprint(100+n), "<p>", fmt.Sprint(1+random.IntN(4)), "<r>", pick(table(), table(), "p", "p", "p0", "p1")).Replace(sql)
		for strings.Contains(sql, "<t>") || strings.Contains(sql, "<c>") {
			sql = strings.Replace(strings.Replace(sql, "<t>", pick("t1", "t3", "t4"), 1), "<c>", pick("x", "y", "z"), 1)
		}
		turns = append(turns, rig.Turn{Client: client, SQL: sql})
	}
	return turns
}
