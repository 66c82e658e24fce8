package e2e

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/tests/internal/rig"
	"github.com/varve-cdc/varve/tests/internal/sealcheck"
)

// forger makes one edit in a copy of a log, as its DBA could.
type forger struct {
	sealcheck.Target
	random *rand.Rand
	// covers means that the hashes and varve's records are made to agree with the edit.
	covers bool

	head  sealcheck.Head
	items map[int64]sealcheck.Cells
	// number is a sealed item that the target has. For a row, log holds it, and where picks it.
	number int64
	log    sealcheck.Log
	where  string
}

// aim picks an item of a kind of stream. It reports false if the seal covers none that is left.
func (f *forger) aim(seal, kind string) bool {
	heads := slices.DeleteFunc(sealcheck.Heads(seal), func(h sealcheck.Head) bool { return !strings.HasPrefix(h.Stream, kind) })
	for _, at := range f.random.Perm(len(heads)) {
		f.head, f.items = heads[at], f.Items(heads[at].Stream)
		sealed := slices.DeleteFunc(slices.Sorted(maps.Keys(f.items)), func(number int64) bool { return number > f.head.Count })
		if len(sealed) == 0 {
			continue
		}
		f.number = sealed[f.random.IntN(len(sealed))]
		if kind == "rows" {
			var place int
			_, _ = fmt.Sscan(f.items[f.number]["log"], &place)
			f.log = f.Logs(f.history())[place]
			f.where = fmt.Sprint(" WHERE sequence = ", f.number)
		}
		return true
	}
	return false
}

func (f *forger) history() string { return f.head.Stream[strings.Index(f.head.Stream, "/")+1:] }

func (f *forger) table() string { return rig.Quote(f.log.Name) }

// rehash gives each item of a stream the digest of what it is now.
func (f *forger) rehash(stream string, edit func(entries []*sealcheck.Entry) []*sealcheck.Entry) {
	if !f.covers {
		return
	}
	entries, items := edit(f.Entries(stream)), f.Items(stream)
	for _, e := range entries {
		if items[e.First] != nil && e.Nodes == nil {
			e.Rehash(items[e.First])
		}
	}
	f.Store(stream, entries)
}

func asTheyAre(entries []*sealcheck.Entry) []*sealcheck.Entry { return entries }

func (f *forger) entryIn(entries []*sealcheck.Entry) *sealcheck.Entry {
	return entries[slices.IndexFunc(entries, func(e *sealcheck.Entry) bool { return e.First == f.number })]
}

func (f *forger) changeValue() bool {
	c := f.log.Columns[f.random.IntN(len(f.log.Columns))]
	if c.Gone || c.Role == "sequence" {
		return false
	}
	name := rig.Quote(c.Name)
	value := "coalesce(" + name + " || '1', '1')"
	if c.Role == "erased_columns" {
		value = "CASE WHEN " + name + " IS NULL THEN '*' END"
	}
	f.Query("UPDATE " + f.table() + " SET " + name + " = " + value + f.where)
	f.rehash(f.head.Stream, asTheyAre)
	return true
}

// blankValue keeps the value's hash, as an erasure does.
func (f *forger) blankValue() bool {
	place := f.random.IntN(len(f.log.Columns))
	id := fmt.Sprint(place)
	text, isThere := f.items[f.number][id]
	if !isThere {
		return false
	}
	if _, err := f.DB.Exec("UPDATE " + f.table() + " SET " + rig.Quote(f.log.Columns[place].Name) + " = NULL" + f.where); err != nil {
		return false // It is NOT NULL.
	}
	f.rehash(f.head.Stream, func(entries []*sealcheck.Entry) []*sealcheck.Entry {
		e := f.entryIn(entries)
		e.Kept[id] = e.Content(id, text)
		return entries
	})
	return true
}

func (f *forger) swapRows() bool {
	others := f.Query("SELECT sequence FROM "+f.table()+" WHERE sequence <> ? ORDER BY 1", f.number)
	if len(others) == 0 {
		return false
	}
	other := others[f.random.IntN(len(others))][0].(int64)
	a, b := maps.Clone(f.items[f.number]), f.items[other]
	a["sequence"] = b["sequence"]
	if maps.Equal(a, b) {
		return false
	}
	for _, move := range [][2]int64{{f.number, -1}, {other, f.number}, {-1, other}} {
		f.Query("UPDATE "+f.table()+" SET sequence = ? WHERE sequence = ?", move[1], move[0])
	}
	f.rehash(f.head.Stream, asTheyAre)
	return true
}

// removeRow leaves the row's hash as a prune does, and has the last prune account for it if that can.
func (f *forger) removeRow() bool {
	f.Query("DELETE FROM " + f.table() + f.where)
	f.rehash(f.head.Stream, func(entries []*sealcheck.Entry) []*sealcheck.Entry {
		e := f.entryIn(entries)
		e.Nodes = [][]byte{e.Leaf()}
		return entries
	})
	if f.covers {
		f.shrinkBase()
	}
	return true
}

func (f *forger) shrinkBase() {
	stored := f.Query("SELECT horizon FROM change_log_horizon WHERE history = ?", f.history())
	var horizon struct{ Start, Through, Act int64 }
	if len(stored) == 0 || json.Unmarshal([]byte(stored[0][0].(string)), &horizon) != nil || f.number > horizon.Through {
		return
	}
	digest, kept := sha256.New(), 0
	for _, sequence := range slices.Sorted(maps.Keys(f.items)) {
		if sequence >= horizon.Start && sequence <= horizon.Through && sequence != f.number {
			digest.Write(binary.BigEndian.AppendUint64(nil, uint64(sequence)))
			kept++
		}
	}
	base := fmt.Sprintf("%x", digest.Sum(nil))
	f.Query("UPDATE change_log_horizon SET horizon = json_set(horizon, '$.kept', ?, '$.base', ?, '$.removed', horizon ->> 'removed' + 1) WHERE history = ?", kept, base, f.history())
	f.Query("UPDATE change_log_state SET value = json_set(value, '$.prune.kept', ?, '$.prune.base', ?) WHERE kind = 'act' AND name = ?",
		kept, base, fmt.Sprintf("%s/%09d", f.history(), horizon.Act))
	f.rehash("acts/"+f.history(), asTheyAre)
}

// insertRow copies a row to a SEQUENCE that its log lacks: ahead of all, a pruned one, another log's, or the next.
func (f *forger) insertRow() bool {
	entries := f.Entries(f.head.Stream)
	next := entries[len(entries)-1].First + entries[len(entries)-1].Count
	sequence := []int64{next, f.random.Int64N(next+1) - 1}[f.random.IntN(2)]
	f.Query("CREATE TABLE copied AS SELECT * FROM " + f.table() + f.where)
	f.Query("UPDATE copied SET sequence = ?", sequence)
	if _, err := f.DB.Exec("INSERT INTO " + f.table() + " SELECT * FROM copied"); err != nil {
		return false // The log has that one.
	}
	if f.covers && sequence == next {
		f.Query("UPDATE change_log_position SET counters = json_set(counters, ?, ?)", `$.sequences."`+f.history()+`"`, next)
		f.rehash(f.head.Stream, func(entries []*sealcheck.Entry) []*sealcheck.Entry {
			return append(entries, &sealcheck.Entry{First: next, Count: 1, Digest: make([]byte, 32), Salt: make([]byte, 16)})
		})
	}
	return true
}

// dropLog has the table's record say that varve has dropped it.
func (f *forger) dropLog() bool {
	f.Query("DROP TABLE " + f.table())
	if f.covers {
		path := fmt.Sprintf("$.logs[%s].gone", f.items[f.number]["log"])
		f.Query("UPDATE change_log_state SET value = json_set(value, ?, json('true')) WHERE kind = 'table' AND name = ?", path, f.history())
	}
	return true
}

func (f *forger) changeDDLRow() bool {
	column := []string{"ddl_type", "ddl_info", "ddl_object", "ddl_timestamp", "transaction_id"}[f.random.IntN(5)]
	f.Query(fmt.Sprintf("UPDATE change_log_ddl_shop SET %[1]s = coalesce(%[1]s || '1', '1') WHERE sequence_id = %d", column, f.number))
	f.rehash(f.head.Stream, asTheyAre)
	return true
}

// backdateRecord edits a version or an act.
func (f *forger) backdateRecord() bool {
	kind, field := "version", "$.commit_time"
	if strings.HasPrefix(f.head.Stream, "acts") {
		kind, field = "act", "$.at"
	}
	f.Query("UPDATE change_log_state SET value = json_set(value, ?, '2001-01-01T00:00:00.000000Z') WHERE kind = ? AND name = ?",
		field, kind, fmt.Sprintf("%s/%09d", f.history(), f.number))
	f.rehash(f.head.Stream, asTheyAre)
	return true
}

// forgery is a kind of edit. It reports false, having changed nothing, if it does not suit the item.
type forgery struct {
	name, stream string
	edit         func(*forger) bool
}

var forgeries = []forgery{
	{"a changed value", "rows", (*forger).changeValue},
	{"a changed value", "rows", (*forger).changeValue},
	{"a blanked value", "rows", (*forger).blankValue},
	{"two rows swapped", "rows", (*forger).swapRows},
	{"a removed row", "rows", (*forger).removeRow},
	{"a removed row", "rows", (*forger).removeRow},
	{"an inserted row", "rows", (*forger).insertRow},
	{"a dropped log", "rows", (*forger).dropLog},
	{"a changed DDL row", "ddl", (*forger).changeDDLRow},
	{"a backdated version", "versions", (*forger).backdateRecord},
	{"a backdated act", "acts", (*forger).backdateRecord},
}

// VARVE_EDITS is how many edits are made, over five histories.
func TestASealCatchesEveryEdit(t *testing.T) {
	t.Parallel()
	const histories = 5
	for seed := range uint64(histories) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			log := rig.NewSQLite(t)
			h := newForgetfulHistory(t, seed+uint64(rig.Setting("VARVE_SEED", 0)), log)
			h.grow(3)
			for _, seal := range h.seals {
				h.pipeline.Command(t, "verify", "--seal", seal).Succeeds(t)
			}
			rig.Rows(t, log, "VACUUM")
			honest := rig.Read(t, log.Path)
			made := map[string]int{}
			for left := rig.Setting("VARVE_EDITS", 125) / histories; left > 0; {
				if name := h.forgeAndVerify(log, honest); name != "" {
					made[name]++
					left--
				}
			}
			t.Log("caught:", made)
		})
	}
}

// forgeAndVerify names the edit that it has made, and that a seal has caught.
func (h *forgetfulHistory) forgeAndVerify(log rig.SQLite, honest string) string {
	for _, suffix := range []string{"-wal", "-shm"} {
		_ = os.Remove(log.Path + suffix) // They may not exist.
	}
	rig.Write(h, log.Path, honest)
	f := &forger{Target: sealcheck.Open(h, log), random: h.random, covers: h.random.IntN(2) == 0}
	seal, forgery := h.seals[h.random.IntN(len(h.seals))], forgeries[h.random.IntN(len(forgeries))]
	isMade := f.aim(rig.Read(h, seal), forgery.stream) && forgery.edit(f)
	require.NoError(h, f.DB.Close())
	if !isMade {
		return ""
	}
	name := forgery.name + map[bool]string{true: ", with its hashes"}[f.covers]
	verify := h.pipeline.Command(h, "verify", "--seal", seal, "--format", "json")
	require.Equal(h, 1, verify.Wait(h), "%s in %s, item %d, went unnoticed by %s:\n%s", name, f.head.Stream, f.number, seal, verify.Output())
	table := h.nameToday(f.head)
	require.Contains(h, verify.Stdout(), `{"result":"FAILED","table":"`+table+`","place":"`, "%s: %s", name, verify.Output())
	return name
}

// nameToday goes by the last seal, since the table may have been renamed.
func (h *forgetfulHistory) nameToday(head sealcheck.Head) string {
	_, id, _ := strings.Cut(head.Stream, "/")
	for _, today := range sealcheck.Heads(rig.Read(h, h.seals[len(h.seals)-1])) {
		if today.Stream == "versions/"+id {
			return today.Table
		}
	}
	return "change_log_ddl_shop"
}

func TestAnIndependentCheckerVerifiesASeal(t *testing.T) {
	t.Parallel()
	log := rig.NewSQLite(t)
	h := newForgetfulHistory(t, 2, log)
	h.src.Run(t, `CREATE TABLE typed (id int PRIMARY KEY, f float8, b bool, raw bytea, n numeric(6,2), at timestamptz);
		INSERT INTO typed VALUES (1, 1e21, true, '\x00ff', 1.5, now()), (2, '-0', false, '', 0, 'infinity'), (3, 'NaN', NULL, NULL, NULL, NULL);`)
	h.grow(3)
	target := sealcheck.Open(t, log)
	defer target.DB.Close()
	for _, seal := range h.seals {
		require.NotEmpty(t, sealcheck.Heads(rig.Read(t, seal)))
		require.Empty(t, target.Broken(rig.Read(t, seal)))
	}
	target.Query("UPDATE typed SET n = '1.51' WHERE id = 1")
	require.Len(t, target.Broken(rig.Read(t, h.seals[0])), 1)
}
