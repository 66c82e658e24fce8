package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/varve-cdc/varve/tests/internal/rig"
)

func TestWhoMadeAChangeSurvivesKillsInsideItsTransaction(t *testing.T) {
	t.Parallel()
	cluster := rig.SharedPostgres(t)
	src, dst := cluster.DB("src"), cluster.DB("dst")
	src.Run(t, "CREATE TABLE t (id int PRIMARY KEY)")
	columns := []string{"optype", "transaction_id", "source_position", "context", "source_user"}
	pipeline := rig.FromPostgres(t, src, cfg{"changelog_sql": cfg{"dsn": dst.DSN(), "columns": columns}})
	pipeline.Input["record_sessions"], pipeline.Input["batch"] = true, cfg{"changes": 5}
	pipeline.Run(t)
	src.Run(t, `BEGIN; SELECT pg_logical_emit_message(true, 'varve', 'first'); INSERT INTO t SELECT generate_series(1, 2000);
		SELECT pg_logical_emit_message(true, 'varve', 'second'); INSERT INTO t SELECT generate_series(2001, 4000); COMMIT;`)
	// However late a kill comes, it is inside the transaction.
	pipeline.Processors = hangAt(3900)
	watcher := rig.Connect(t, dst)
	for _, rows := range []int{100, 2100} {
		process := pipeline.Follow(t)
		for watcher.Run(t, fmt.Sprint("SELECT count(*) > ", rows, " FROM history.t")) != "t" {
			process.Alive(t)
		}
		process.Kill()
		require.Equal(t, []string{"0"}, dst.Rows(t, "SELECT complete_through FROM history.change_log_position"))
	}
	pipeline.Processors = nil
	// The positions must not depend on either setting.
	pipeline.Input["record_sessions"], pipeline.Input["context_prefixes"], pipeline.Input["batch"] = false, []string{"varve", "more"}, cfg{}
	pipeline.Run(t)
	require.Equal(t, []string{"first|postgres|2000|1", "second|postgres|2000|2001"},
		dst.Rows(t, "SELECT context, source_user, count(*), min(id) FROM history.t GROUP BY 1, 2 ORDER BY 1"))
	first := dst.Rows(t, "SELECT split_part(min(source_position), '-', 3)::bigint FROM history.t")
	require.Equal(t, []string{"1"}, first, "the first row is the transaction's first message that counts")
}

func sealedFile(t *testing.T, lines ...string) (pipeline *rig.Pipeline, path string, log rig.SQLite) {
	log = rig.NewSQLite(t)
	path = rig.Write(t, filepath.Join(t.TempDir(), "events.jsonl"), strings.Join(lines, "\n")+"\n")
	return rig.NewPipeline(t, "file_changes", cfg{"path": path}, cfg{"changelog_sql": cfg{"dsn": log.DSN(), "seal": true}}), path, log
}

func appendLines(t *testing.T, path string, lines ...string) {
	rig.Write(t, path, rig.Read(t, path)+strings.Join(lines, "\n")+"\n")
}

func TestASealReadsAsPeopleSaveItAndNamesItsDamage(t *testing.T) {
	t.Parallel()
	pipeline, _, _ := sealedFile(t, `{"op":"insert","table":"façade \"x\"","after":{"id":1}}`)
	pipeline.Run(t)
	key := filepath.Join(t.TempDir(), "our key")
	pipeline.Command(t, "seal", "--new-key", key).Succeeds(t)
	taken := pipeline.Command(t, "seal", "--sign", key)
	taken.Succeeds(t)
	seal := taken.Stdout()
	verify := func(text string) *rig.Process {
		return pipeline.Command(t, "verify", "--seal", rig.Write(t, filepath.Join(t.TempDir(), "seal"), text), "--signed-by", key+".pub")
	}
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(seal, "\n", "\r\n"))
	require.NoError(t, err)
	for _, saved := range []string{seal, wide, "\uFEFF" + seal, strings.TrimSpace(seal), "\n  " + strings.ReplaceAll(seal, "\n", " \n  ") + "\n"} {
		verify(saved).Succeeds(t)
	}
	verify("").Fails(t, "no seal")
	verify(seal[:len(seal)/2]).Fails(t, "damaged")
	verify(strings.Replace(seal, "rows/1 1", "rows/1 2", 1)).Fails(t, "damaged")
	verify(seal[:len(seal)-12]+"AAAAAAAAAA=\n").Fails(t, "signature is wrong")
	require.NotContains(t, pipeline.Command(t, "seal", "--sign", rig.Read(t, key)).Fails(t, "path of a file"), "PRIVATE")
}

func TestASealFromBeforeARestoreIsNamed(t *testing.T) {
	t.Parallel()
	pipeline, path, log := sealedFile(t, `{"op":"insert","table":"t","after":{"id":1}}`)
	pipeline.Run(t)
	earlier := pipeline.Seal(t)
	backup := rig.NewSQLite(t)
	rig.Rows(t, log, "VACUUM INTO '"+backup.Path+"'")
	appendLines(t, path, `{"op":"insert","table":"t","after":{"id":2}}`)
	pipeline.Run(t)
	later := pipeline.Seal(t)
	require.NoError(t, os.Rename(backup.Path, log.Path))
	pipeline.Command(t, "verify", "--seal", later).Fails(t, "before a restore")
	pipeline.Run(t)
	pipeline.Command(t, "verify", "--seal", later).Fails(t, "after a restore")
	pipeline.Command(t, "verify", "--seal", earlier).Succeeds(t)
}

// A target spells these values in its own way, and each line's need a wider type than the last's.
func TestASealHoldsThroughValuesWrittenByHand(t *testing.T) {
	t.Parallel()
	types := `{"op":"table","table":"typed","definition":{"columns":[{"name":"at","type":{"kind":"timestamptz","scale":6}},` +
		`{"name":"n","type":{"kind":"decimal","precision":6,"scale":2}},{"name":"list","type":{"kind":"array","element":"float64"}},{"name":"f","type":"float32"}]}}`
	for _, log := range []rig.Database{rig.NewSQLite(t), rig.SharedPostgres(t).DB("dst")} {
		pipeline, path, _ := sealedFile(t, types, `{"op":"insert","table":"typed","after":{"at":"2026-01-05T10:00:00.50+02:00","n":1e1,"list":[ 1.0, 2e3 ],"f":0.10}}`,
			`{"op":"insert","table":"t","after":{"a":1,"b":true,"c":1.50,"d":{"x":  1},"e":null}}`)
		pipeline.Output = cfg{"changelog_sql": cfg{"dsn": log.DSN(), "seal": true}}
		pipeline.Run(t)
		seal := pipeline.Seal(t)
		appendLines(t, path, `{"op":"insert","table":"typed","after":{"at":"soon","n":"1234567.891","list":"none","f":0.123456789012}}`,
			`{"op":"insert","table":"t","after":{"a":1.5,"b":"perhaps","c":"much","d":"{","e":1e400}}`, `{"op":"insert","table":"t","after":{"a":"many"}}`)
		require.NotContains(t, pipeline.Run(t), "try again")
		pipeline.Command(t, "verify", "--seal", seal).Succeeds(t)
		require.Contains(t, pipeline.Command(t, "history", "typed", "--format", "csv").Succeeds(t), "soon,1234567.891,none,0.123456789012")
	}
}

func TestAFilesColumnsAreMaskedThroughRenames(t *testing.T) {
	t.Parallel()
	pipeline, path, log := sealedFile(t,
		`{"op":"table","table":"t","definition":{"columns":[{"name":"id","type":"int64"},{"name":"phone","type":"text","default":"'555-0000'"}]}}`,
		`{"op":"insert","table":"t","context":{"job":7},"source_user":"ann","after":{"id":1,"phone":"555-0100"}}`,
		`{"op":"insert","table":"bare","after":{"phone":5550100}}`,
		`{"op":"ddl","table":"t","ddl":{"type":"RENAME_COLUMN","column":"phone","new_column":"mobile","sql":"-- was 555-0000"}}`,
		`{"op":"ddl","table":"bare","ddl":{"type":"RENAME_TABLE","new_name":{"table":"moved"}}}`)
	pipeline.Input["mask_columns"], pipeline.Input["mask_key"] = []string{"public.t.phone", "public.bare.phone"}, "0123456789abcdef"
	pipeline.Output = cfg{"changelog_sql": cfg{"dsn": log.DSN(), "columns": []string{"optype", "transaction_id", "context", "source_user"}}}
	pipeline.Run(t)
	appendLines(t, path, `{"op":"insert","table":"t","after":{"id":2,"mobile":"555-0100"}}`, `{"op":"insert","table":"moved","after":{"phone":5550100}}`)
	pipeline.Run(t)
	require.NotRegexp(t, "555-?0[01]00", fmt.Sprint(rig.Dump(t, log, "history"), rig.Rows(t, log, "SELECT * FROM change_log_state")))
	require.Equal(t, []string{`1|2|{"job":7}|ann`}, rig.Rows(t, log, "SELECT count(DISTINCT mobile), count(mobile), max(context), max(source_user) FROM changes_t"))

	pipeline.Input["mask_key"] = "another key, as long"
	appendLines(t, path, `{"op":"insert","table":"t","after":{"id":3,"mobile":"555-0100"}}`)
	require.Contains(t, pipeline.Run(t), "mask_key has changed")
	pipeline.Input["mask_columns"] = []string{"public.t.fone"}
	pipeline.Refused(t, "public.t.fone in mask_columns matches no column")
}

func TestTheAuditManualWorks(t *testing.T) {
	t.Parallel()
	cluster := rig.SharedPostgres(t)
	src, dst := cluster.DB("src"), cluster.DB("dst")
	folder := t.TempDir()
	require.NoError(t, os.Symlink(filepath.Join(rig.Root(), "config"), filepath.Join(folder, "config")))
	env := []string{"SOURCE_DSN=" + src.DSN(), "TARGET_DSN=" + dst.DSN(), "MASK_KEY=" + strings.Repeat("k", 64), "PATH=" + filepath.Dir(rig.Binary(t)) + ":" + os.Getenv("PATH")}
	var running *rig.Process
	printed := ""
	for _, block := range regexp.MustCompile("(?s)```(sh|sql)\n(.*?)```").FindAllStringSubmatch(manual(t, "docs/audit.md"), -1) {
		switch language, code := block[1], block[2]; {
		case language == "sql" && running == nil:
			src.Run(t, code)
		case language == "sql":
			const stored = "SELECT complete_through FROM history.change_log_position"
			before := rig.Count(dst, stored)
			src.Run(t, code)
			awaitCount(t, running, dst, stored, before+1)
		case running == nil:
			require.Contains(t, code, "varve run config/audit.yaml")
			running = rig.In(t, folder, env, rig.Binary(t), "run", "--set", "http.enabled=false", "config/audit.yaml")
			awaitRows(t, running, dst, "customers", 2)
		default:
			printed += rig.In(t, folder, env, "sh", "-ec", code).Succeeds(t)
		}
	}
	running.Stop(t)
	require.Regexp(t, `(?s)postgres .*ticket 4711.*plan: free → pro.*as it was sealed.*erased at.*pruned at`, printed)
	require.NotRegexp(t, "example.com|4111-|5500-|ticket", fmt.Sprint(rig.Dump(t, dst, "history")))
}

func TestAFileThatRenamesAMaskedColumnWithoutAWordLeaksNothingSilently(t *testing.T) {
	t.Parallel()
	pipeline, _, log := sealedFile(t,
		`{"op":"table","table":"t","definition":{"columns":[{"name":"card","type":"text"}]}}`,
		`{"op":"table","table":"t","definition":{"columns":[{"name":"pan","type":"text","default":"'secret'"}]}}`,
		`{"op":"insert","table":"bare","after":{"id":1,"card":"secret"}}`,
		`{"op":"insert","table":"bare","after":{"id":2,"pan":"plain"}}`)
	pipeline.Input["mask_columns"], pipeline.Input["mask_key"] = []string{"public.*.card"}, "0123456789abcdef"
	require.Regexp(t, "bare lacks the masked column card, and has the new column pan", pipeline.Run(t))
	require.NotContains(t, fmt.Sprint(rig.Rows(t, log, "SELECT * FROM change_log_state")), "secret")
}

func TestSQLitesLooseTypesAndFreePagesHideNothing(t *testing.T) {
	t.Parallel()
	pipeline, _, log := sealedFile(t, `{"op":"insert","table":"t","key":["id"],"after":{"id":1,"v":"private","ok":true}}`,
		`{"op":"delete","table":"t","key":["id"],"before":{"id":1,"v":"private","ok":true}}`,
		`{"op":"insert","table":"t","key":["id"],"after":{"id":2,"v":"stays","ok":true}}`)
	pipeline.Run(t)
	seal := pipeline.Seal(t)
	pipeline.Command(t, "prune", "--before", "last", "--yes").Succeeds(t)
	pipeline.Command(t, "erase", "t", "--key", "1", "--yes").Fails(t, "matches no row")
	require.NotContains(t, rig.Read(t, log.Path), "private")
	for _, edit := range []string{"id = CAST(id AS blob)", "v = CAST(v AS blob)", "ok = 'true'", "ok = 2"} {
		rig.Rows(t, log, "UPDATE t SET id = 2, v = 'stays', ok = 1")
		pipeline.Command(t, "verify", "--seal", seal).Succeeds(t)
		rig.Rows(t, log, "UPDATE t SET "+edit)
		pipeline.Command(t, "verify", "--seal", seal).Fails(t, "SEQUENCE 3")
	}
}

// Its rows are deleted at the next start, and their numbers go to others.
func TestASnapshotThatWasCutShortIsNotErasedFrom(t *testing.T) {
	t.Parallel()
	src, log := rig.SharedPostgres(t).DB("src"), rig.NewSQLite(t)
	src.Run(t, "CREATE TABLE t AS SELECT g AS n FROM generate_series(1, 5000) g")
	pipeline := rig.FromPostgres(t, src, rig.LogTo(log))
	pipeline.Input["snapshot_rate"], pipeline.Input["batch"] = 100, cfg{"changes": 20}
	process := pipeline.Follow(t)
	process.Until(t, "some rows are stored", func() bool { return rig.Count(log, "SELECT count(*) FROM t") > 5 })
	process.Kill()
	pipeline.Command(t, "erase", "t", "--key", "n=5", "--yes").Fails(t, "snapshot")
}
