package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/tests/internal/rig"
)

const (
	definitionOfT = `{"op":"table","table":"t","snapshot":true,"definition":{"key":["id"],"columns":[{"name":"id","type":"int32"}]}}` + "\n"
	renameToU     = `{"op":"ddl","table":"t","ddl":{"type":"RENAME_TABLE","new_name":{"table":"u"}}}` + "\n"
)

func insertLine(table, row string) string {
	return fmt.Sprintf(`{"op":"insert","table":%q,"key":["id"],"after":{%s}}`+"\n", table, row)
}

func TestAResyncStartsEveryTargetAnewFromTheFilesFirstLine(t *testing.T) {
	t.Parallel()
	const text = `{"op":"table","table":"t","definition":{"key":["id"],"columns":[{"name":"id","type":"int32"},{"name":"v","type":"text"}]}}
{"op":"insert","table":"t","transaction_id":1,"after":{"id":1,"v":"%s"}}
{"op":"ddl","table":"t","transaction_id":2,"ddl":{"type":"RENAME_TABLE","new_name":{"table":"u"}}}
{"op":"insert","table":"u","transaction_id":3,"after":{"id":2,"v":"b"}}
`
	for _, policy := range []string{"schema_evolution_in_same_change_log_table", "log_and_apply_ddl"} {
		log, copied := rig.NewSQLite(t), rig.NewSQLite(t)
		pipeline, path := fromFile(t, fmt.Sprintf(text, "a"), rig.LogTo(log))
		pipeline.Input["batch"], pipeline.Processors = cfg{"changes": 1}, []cfg{{"cdc_evolve": cfg{"policy": policy}}}
		pipeline.Run(t)
		holds := func(resyncs int, first string) {
			t.Helper()
			pipeline.Refused(t, "gap")
			pipeline.Command(t, "resync").Succeeds(t)
			pipeline.Run(t)
			require.Equal(t, []string{"map[id:1 v:" + first + "]", "map[id:2 v:b]"}, answer(t, pipeline, "asof", "u", "--at", "last"))
			require.Contains(t, pipeline.Command(t, "asof", "u", "--at", "last").Succeeds(t), "did not start with a snapshot")
			require.Equal(t, []string{"1|" + first, "2|b"}, rig.Rows(t, copied, "SELECT id, v FROM u ORDER BY 1"))
			require.Equal(t, resyncs, rig.Count(log, "SELECT count(*) FROM change_log_ddl_shop WHERE ddl_type = 16"))
			require.Equal(t, 3+4*resyncs, rig.Count(log, "SELECT max(transaction_id) FROM u"))
		}
		pipeline.Output = rig.Broker(rig.LogTo(log), rig.CopyTo(copied))
		holds(1, "a")
		rig.Write(t, path, fmt.Sprintf(text, "edited"))
		holds(2, "edited")
	}
}

func TestAFilesResyncThatOnlyOneOutputStoredDoublesNothing(t *testing.T) {
	t.Parallel()
	log, copied := rig.NewSQLite(t), rig.NewSQLite(t)
	pipeline, _ := fromFile(t, handWritten, rig.Broker(rig.LogTo(log), rig.CopyTo(copied)))
	pipeline.Run(t)
	rig.Rows(t, log, "CREATE TRIGGER refuse BEFORE UPDATE ON change_log_position BEGIN SELECT RAISE(ABORT, 'not now'); END")
	pipeline.Command(t, "resync").Fails(t, "not now")
	rig.Rows(t, log, "DROP TRIGGER refuse")
	pipeline.Run(t)
	require.Equal(t, []string{"4|4"}, rig.Rows(t, log, "SELECT (SELECT count(*) FROM t), (SELECT count(*) FROM t_resynced_1)"))
}

func TestAFilesResyncRestartsATableThatOnlyARestoredOutputHas(t *testing.T) {
	t.Parallel()
	log, backup, copied := rig.NewSQLite(t), rig.NewSQLite(t), rig.NewSQLite(t)
	pipeline, path := fromFile(t, insertLine("t", `"id":1`), rig.Broker(rig.LogTo(log), rig.CopyTo(copied)))
	pipeline.Input["batch"] = cfg{"changes": 1}
	pipeline.Run(t)
	rig.Rows(t, log, "VACUUM INTO '"+backup.Path+"'")
	appendTo(t, path, renameToU+insertLine("u", `"id":2`))
	pipeline.Run(t)
	pipeline.Output = rig.Broker(rig.LogTo(backup), rig.CopyTo(copied))
	pipeline.Command(t, "resync").Succeeds(t)
	require.Equal(t, []string{"1"}, rig.Rows(t, backup, "SELECT id FROM t_resynced_1"))
	require.Equal(t, []string{"1"}, rig.Rows(t, backup, "SELECT id FROM t_renamed_2"))
}

func TestAFilesResyncKeepsViewsAndEarlierAnswers(t *testing.T) {
	t.Parallel()
	for _, head := range []string{"", definitionOfT} {
		db := rig.SharedPostgres(t).DB("dst")
		pipeline, path := fromFile(t, head+insertLine("t", `"id":1`)+insertLine("t", `"id":2`), rig.Broker(rig.LogTo(db), rig.CopyTo(db)))
		pipeline.Run(t)
		db.Run(t, "CREATE VIEW answered AS SELECT * FROM history.asof_t('last'); CREATE VIEW copied AS SELECT * FROM replica.t")
		rig.Write(t, path, head+insertLine("t", `"id":3`))
		pipeline.Command(t, "resync").Succeeds(t)
		require.Equal(t, []string{"3", "3"}, db.Rows(t, "SELECT id FROM answered UNION ALL SELECT id FROM copied"))
		require.Equal(t, []string{"1"}, db.Rows(t, "SELECT id FROM history.asof_t(1)"))
		require.Equal(t, []string{"1", "2"}, db.Rows(t, "SELECT id FROM history.asof_t(2)"))
	}
}

func TestAFilesResyncGivesACopyTheShapeThatItsTableStartsWith(t *testing.T) {
	t.Parallel()
	copied := rig.NewSQLite(t)
	pipeline, path := fromFile(t, insertLine("t", `"id":1,"old":2`), rig.CopyTo(copied))
	pipeline.Run(t)
	rig.Write(t, path, insertLine("t", `"id":3,"new":4`))
	pipeline.Command(t, "resync").Succeeds(t)
	require.Equal(t, []string{"3|4"}, rig.Rows(t, copied, "SELECT * FROM t"))
	for _, c := range [][2]string{{`"n/a"`, "text"}, {"5", "integer"}} {
		rig.Write(t, path, insertLine("t", `"id":3,"new":`+c[0]))
		pipeline.Command(t, "resync").Succeeds(t)
		require.Equal(t, c[1:], rig.Rows(t, copied, "SELECT typeof(new) FROM t"))
	}
}

func TestAnExclusionHoldsThroughAFilesResync(t *testing.T) {
	t.Parallel()
	log := rig.NewSQLite(t)
	pipeline, path := fromFile(t, insertLine("t", `"id":1`)+insertLine("t", `"id":2,"ssn":"x"`)+renameToU, rig.LogTo(log))
	pipeline.Input["exclude_columns"] = []string{"public.t.ssn"}
	pipeline.Run(t)
	pipeline.Command(t, "resync").Succeeds(t)
	rig.Write(t, path, insertLine("u", `"id":3,"ssn":"y"`))
	pipeline.Command(t, "resync").Succeeds(t)
	require.Equal(t, []string{"3"}, rig.Rows(t, log, "SELECT id FROM u"))
	require.NotContains(t, fmt.Sprint(log.Columns(t, "")), "ssn")
}

func TestAFileThatSwapsTablesReadsTheSameAfterAResync(t *testing.T) {
	t.Parallel()
	copied := rig.NewSQLite(t)
	pipeline, _ := fromFile(t, insertLine("t", `"id":1,"ssn":"x"`)+insertLine("next", `"id":9`)+renameToU+
		`{"op":"ddl","table":"next","ddl":{"type":"RENAME_TABLE","new_name":{"table":"t"}}}`+"\n"+insertLine("u", `"id":2,"ssn":"y"`), rig.CopyTo(copied))
	pipeline.Input["tables"], pipeline.Input["exclude_columns"] = []string{"public.t"}, []string{"public.t.ssn"}
	for _, command := range []string{"run", "resync", "resync"} {
		pipeline.Command(t, command).Succeeds(t)
		require.Equal(t, []string{"1", "2"}, rig.Rows(t, copied, "SELECT * FROM u ORDER BY 1"))
	}
}
