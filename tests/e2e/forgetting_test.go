package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/tests/internal/rig"
	"github.com/varve-cdc/varve/tests/internal/workload"
)

// forgetfulHistory is a sealed log of random rows and DDL, with prunes and erasures between them.
type forgetfulHistory struct {
	*testing.T
	pipeline   *rig.Pipeline
	src        rig.PostgresDB
	log        rig.Database
	random     *rand.Rand
	migrations *workload.Migrations
	// seals holds the path of each.
	seals []string
	// horizon is the first transaction that is not pruned.
	horizon int
}

func newForgetfulHistory(t *testing.T, seed uint64, log rig.Database) *forgetfulHistory {
	h := &forgetfulHistory{T: t, src: rig.SharedPostgres(t).DB("src"), log: log, random: rand.New(rand.NewPCG(seed, 18)), horizon: 1}
	var first string
	h.migrations, first = workload.NewMigrations(seed + 40)
	h.src.Run(t, first)
	h.pipeline = rig.FromPostgres(t, h.src, cfg{"changelog_sql": cfg{"dsn": log.DSN(), "seal": true}})
	h.pipeline.Processors = []cfg{{"cdc_evolve": cfg{"policy": policies[seed%3]}}, {"cdc_expand": cfg{"layout": []string{"rows", "columns"}[seed%2]}}}
	h.pipeline.Run(t)
	return h
}

func (h *forgetfulHistory) write() {
	script := ""
	for range 25 {
		script += h.migrations.Transaction()
	}
	h.src.Run(h, script)
	h.pipeline.Run(h)
}

func (h *forgetfulHistory) complete() int {
	return rig.Count(h.log, "SELECT complete_through FROM history.change_log_position")
}

func (h *forgetfulHistory) seal() {
	h.seals = append(h.seals, h.pipeline.Seal(h))
}

func (h *forgetfulHistory) prune() {
	h.horizon += h.random.IntN((h.complete()-h.horizon)*2/3 + 1)
	h.pipeline.Command(h, "prune", "--before", fmt.Sprint(h.horizon), "--yes").Succeeds(h)
}

// erase takes some row of a table's log, whole or in part.
func (h *forgetfulHistory) erase(table string) {
	listed := h.pipeline.Command(h, "history", table, "--format", "json")
	listed.Succeeds(h)
	lines := slices.Collect(strings.Lines(listed.Stdout()))
	var row map[string]json.RawMessage
	if len(lines) == 0 || json.Unmarshal([]byte(lines[h.random.IntN(len(lines))]), &row) != nil || row["id"] == nil || string(row["id"]) == "null" {
		return
	}
	args := []string{table, "--key", "id=" + string(row["id"]), "--yes"}
	columns := h.src.Rows(h, "SELECT attname FROM pg_attribute WHERE attrelid = '"+table+"'::regclass AND attnum > 1 AND NOT attisdropped")
	if len(columns) > 0 && h.random.IntN(2) == 0 {
		args = append(args, "--columns", columns[0])
	}
	if erasing := h.pipeline.Command(h, "erase", args...); erasing.Wait(h) != 0 {
		// The row may be older than the column, or have no key and a changed id.
		require.Regexp(h, "matches no row|half of that cannot be erased|has those columns|all of its values", erasing.Output())
	}
}

func (h *forgetfulHistory) grow(rounds int) {
	for range rounds {
		h.write()
		h.seal()
		h.prune()
		for _, table := range h.migrations.Tables() {
			h.erase(table)
		}
	}
	h.seal()
}

// The twin is the same history, in a log that is never pruned.
func TestAPruneChangesNoLaterAnswer(t *testing.T) {
	t.Parallel()
	for seed := range uint64(rig.Setting("VARVE_SEEDS", 2)) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			cluster := rig.SharedPostgres(t)
			var log, twinLog rig.Database = rig.NewSQLite(t), rig.NewSQLite(t)
			if seed%4 == 1 || seed%4 == 2 {
				cluster.DB("postgres").Run(t, "CREATE DATABASE twin")
				log, twinLog = cluster.DB("dst"), cluster.DB("twin")
			}
			h := newForgetfulHistory(t, seed, log)
			twin := rig.FromPostgres(t, h.src, cfg{"changelog_sql": cfg{"dsn": twinLog.DSN(), "seal": true}})
			twin.Input["name"], twin.Processors = "twin", h.pipeline.Processors
			twin.Run(t)
			for range 3 {
				h.write()
				twin.Run(t)
				h.seal()
				h.prune()
				h.compareWith(twin, twinLog)
			}
			for _, seal := range h.seals {
				h.pipeline.Command(t, "verify", "--seal", seal).Succeeds(t)
			}
			require.Greater(t, h.horizon, 2)
		})
	}
}

func (h *forgetfulHistory) compareWith(twin *rig.Pipeline, twinLog rig.Database) {
	same := func(verb string, args ...string) {
		args = append(args, "--format", "json")
		got, want := h.pipeline.Command(h, verb, args...), twin.Command(h, verb, args...)
		if got.Wait(h); want.Wait(h) == 0 {
			got.Succeeds(h)
			require.Equal(h, want.Stdout(), got.Stdout(), "%s %s", verb, args)
		}
	}
	sameInSQL := func(query string) {
		if want, err := twinLog.Try(query); err == nil {
			rig.SameRows(h, want, rig.Rows(h, h.log, query))
		}
	}
	first := fmt.Sprint(h.horizon)
	later := fmt.Sprint(h.horizon + h.random.IntN(h.complete()-h.horizon+1))
	same("show", "--from", first)
	same("transactions", "--from", first)
	same("verify")
	for _, table := range h.migrations.Tables() {
		for _, at := range []string{fmt.Sprint(max(1, h.horizon-1)), later, "last"} {
			same("asof", table, "--at", at)
			sameInSQL("SELECT * FROM history.asof_" + table + "('" + at + "')")
		}
		same("net", table, "--from", first)
		sameInSQL("SELECT * FROM history.net_changes_" + table + "(" + first + ", " + later + ")")
		// A table that has lost its key keeps the view only if a batch ended while it had one.
		if h.src.Int(h, "SELECT count(*) FROM pg_index WHERE indisprimary AND indrelid = '"+table+"'::regclass") == 1 {
			sameInSQL("SELECT id, from_transaction, to_transaction FROM history_versions." + table + " WHERE to_transaction IS NULL OR to_transaction >= " + first)
		}
	}
}

const accounts = `CREATE TABLE account (id int PRIMARY KEY, balance int, note text); INSERT INTO account SELECT g, 0, 'note ' || g FROM generate_series(1, 3000) g;`

func TestAPruneThatIsKilledAnywhereLeavesRightAnswers(t *testing.T) {
	t.Parallel()
	cluster := rig.SharedPostgres(t)
	src, dst := cluster.DB("src"), cluster.DB("dst")
	src.Run(t, accounts)
	pipeline := rig.FromPostgres(t, src, cfg{"changelog_sql": cfg{"dsn": dst.DSN(), "seal": true}})
	pipeline.Run(t)
	src.Run(t, strings.Repeat("UPDATE account SET balance = balance + 1 WHERE id % 7 <> 0;", 12))
	pipeline.Run(t)
	seal := pipeline.Seal(t)
	const answer = "SELECT sum(balance), count(*) FROM "
	stages := map[int]bool{}
	watcher := rig.Connect(t, dst)
	for left := rig.Count(dst, "SELECT count(*) FROM history.account"); len(stages) < 3; {
		pruning := pipeline.Command(t, "prune", "--before", "14", "--yes")
		for {
			// Asked after the count, this could see a prune that has just taken its last step.
			ended := pruning.Ended()
			if watcher.Run(t, "SELECT count(*) FROM history.account") != fmt.Sprint(left) {
				break
			}
			require.False(t, ended, "it has ended with nothing pruned:\n%s", pruning.Output())
		}
		pruning.Kill()
		left = rig.Count(dst, "SELECT count(*) FROM history.account")
		stages[left] = true
		require.Equal(t, src.Rows(t, answer+"account"), dst.Rows(t, answer+"history.asof_account('last')"))
		require.Equal(t, src.Rows(t, answer+"account"), dst.Rows(t, answer+"history_versions.account WHERE is_current"))
		pipeline.Command(t, "verify").Succeeds(t)
		pipeline.Command(t, "verify", "--seal", seal).Succeeds(t)
		if left == 3000 {
			break
		}
	}
	pipeline.Command(t, "prune", "--before", "14", "--yes").Succeeds(t)
	require.Equal(t, 3000, rig.Count(dst, "SELECT count(*) FROM history.account"))
	pipeline.Command(t, "verify", "--seal", seal).Succeeds(t)
}

// Two applications write, with DDL, while retention prunes and someone erases and verifies.
func TestRetentionAndErasureWorkBesideARunningWriter(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"postgres", "sqlite"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := rig.SharedPostgres(t)
			src, log := cluster.DB("src"), map[string]rig.Database{"postgres": cluster.DB("dst"), "sqlite": rig.NewSQLite(t)}[name]
			src.Run(t, accounts+"ALTER TABLE account ALTER note SET NOT NULL;")
			pipeline := rig.FromPostgres(t, src, cfg{"changelog_sql": cfg{"dsn": log.DSN(), "seal": true, "retention": "1s"}})
			process := pipeline.Follow(t)
			awaitRows(t, process, log, "account", 3000)
			seal := pipeline.Seal(t)
			var applications []*rig.Process
			for half := range 2 {
				applications = append(applications, rig.Start(t, nil, cluster.Program("psql"), "-Xq", src.DSN(), "-c", fmt.Sprintf(`DO $$ BEGIN FOR i IN 1..400 LOOP
					UPDATE account SET balance = i WHERE id %% 200 = i %% 20 * 2 + %d; COMMIT; PERFORM pg_sleep(0.01); END LOOP; END $$`, half)))
			}
			for round := range 3 {
				id := 150 + round
				src.Run(t, fmt.Sprintf("UPDATE account SET note = 'private' WHERE id = %d; ALTER TABLE account ADD extra%d int;", id, round))
				awaitCount(t, process, log, "SELECT count(*) FROM history.account WHERE note = 'private'", 1)
				pipeline.Command(t, "erase", "account", "--key", fmt.Sprint(id), "--columns", "note", "--yes").Succeeds(t)
				pipeline.Command(t, "verify", "--seal", seal).Succeeds(t)
				time.Sleep(500 * time.Millisecond)
			}
			for _, application := range applications {
				application.Succeeds(t)
			}
			src.Run(t, "ALTER TABLE account RENAME note TO remark; UPDATE account SET balance = -1 WHERE id = 1")
			awaitCount(t, process, log, "SELECT count(*) FROM history.account WHERE balance = -1", 1)
			// All that is left is the base, in each table that grows with the changes.
			awaitCount(t, process, log, "SELECT count(*) FROM history.account", 3000)
			awaitCount(t, process, log, "SELECT count(*) FROM history.change_log_txid_to_commit_timestamp", 0)
			require.Less(t, rig.Count(log, "SELECT sum(length(entries)) FROM history.change_log_hash"), 3000*100)
			require.NotContains(t, process.Stop(t), "outlasts")
			pipeline.Command(t, "verify").Succeeds(t)
			pipeline.Command(t, "verify", "--seal", seal).Succeeds(t)
		})
	}
}

func awaitCount(t *testing.T, process *rig.Process, db rig.Database, query string, count int) {
	t.Helper()
	process.Until(t, fmt.Sprint(query, " gives ", count), func() bool { return rig.Count(db, query) == count })
}
