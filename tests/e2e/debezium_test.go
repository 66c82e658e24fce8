package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/tests/internal/rig"
)

func debeziumLog(t *testing.T, lines ...string) (*rig.Pipeline, rig.SQLite) {
	log := rig.NewSQLite(t)
	pipeline, _ := fromFile(t, strings.Join(lines, "\n"), rig.LogTo(log))
	pipeline.Input["format"], pipeline.Input["batch"] = "debezium", cfg{"changes": 2}
	return pipeline, log
}

func TestDebeziumsLogicalTypes(t *testing.T) {
	t.Parallel()
	wrap := func(field, value string) string {
		return `{"schema":{"type":"struct","fields":[{"field":"after","type":"struct","fields":[{"field":"v","optional":true,` + field + `}]}]},` +
			`"payload":{"op":"c","source":{"connector":"oracle","schema":"public","table":"t","lcr_position":"0A"},"after":{"v":` + value + `}}}`
	}
	const connect, data, clock = `"name":"org.apache.kafka.connect.data.`, `"name":"io.debezium.data.`, `"name":"io.debezium.time.`
	var lines, want []string
	for i, c := range [][3]string{
		{connect + `Decimal","type":"bytes","parameters":{"scale":"2"}`, `"/4A="`, "-1.28"},
		{connect + `Decimal","type":"bytes","parameters":{"scale":"2"}`, `12.50`, "12.50"},
		{data + `VariableScaleDecimal","type":"struct"`, `{"scale":-2,"value":"AIA="}`, "12800"},
		{connect + `Date","type":"int32"`, `-719163`, "0001-12-31 BC"},
		{clock + `Time","type":"int32"`, `1500`, "00:00:01.5"},
		{clock + `MicroTime","type":"int64"`, `-3020399000000`, "-838:59:59"},
		{clock + `NanoTime","type":"int64"`, `86399999999999`, "23:59:59.999999999"},
		{clock + `Timestamp","type":"int64"`, `-1`, "1969-12-31T23:59:59.999"},
		{clock + `MicroTimestamp","type":"int64"`, `-9223372036832400000`, "-infinity"},
		{clock + `ZonedTimestamp","type":"string"`, `"2026-01-05T12:00:00.000000+02:00"`, "2026-01-05T10:00:00Z"},
		{clock + `IsoDate","type":"string"`, `"2026-01-05Z"`, "2026-01-05"},
		{clock + `IsoTime","type":"string"`, `"04:05:06.789Z"`, "04:05:06.789"},
		{clock + `IsoTimestamp","type":"string"`, `"2026-01-05T04:05:06Z"`, "2026-01-05T04:05:06"},
		{clock + `Interval","type":"string"`, `"P1Y2M3DT4H5M6.78S"`, "P1Y2M3DT4H5M6.78S"},
		{clock + `Year","type":"int32"`, `2026`, "2026"},
		{data + `Bits","type":"bytes","parameters":{"length":"10"}`, `"AwE="`, "0100000011"},
		{`"type":"int64"`, `9223372036854775807`, "9223372036854775807"},
		{`"type":"string"`, `"__debezium_unavailable_value"`, "NULL"},
		{`"type":"bytes"`, `"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="`, "NULL"},
	} {
		lines, want = append(lines, strings.Replace(wrap(c[0], c[1]), `"table":"t"`, fmt.Sprintf(`"table":"t%d"`, i), 1)), append(want, c[2])
	}
	pipeline, log := debeziumLog(t, append(lines, wrap(clock+`StructuredDate","type":"struct"`, "{}"))...)
	pipeline.Refused(t, fmt.Sprint("line ", len(lines)+1), "StructuredDate")
	for i, value := range want {
		require.Equal(t, []string{value}, rig.Rows(t, log, fmt.Sprint("SELECT v FROM t", i)), lines[i])
	}
}

func TestWhatDebeziumSendsAgainIsDroppedAndNothingElse(t *testing.T) {
	t.Parallel()
	insert := func(previous, tx, lsn, id int) string {
		return fmt.Sprintf(`{"op":"c","after":{"id":%d},"source":{"connector":"postgresql","schema":"public","table":"t","txId":%d,"sequence":"[\"%d\",\"%d\"]"}}`, id, tx, previous, lsn)
	}
	first, copied := insert(90, 1, 99, 1), insert(100, 2, 95, 2)
	pipeline, log := debeziumLog(t,
		first, copied, copied, // Equal rows of one COPY, in a transaction that began earlier.
		"null", `{"status":"END","id":"2:95","event_count":2}`,
		first, copied, copied, copied, // Sent again, and then the COPY's last row.
		insert(90, 2, 1000, 3), // A restarted connector understates the previous commit.
		insert(1001, 3, 1002, 4), insert(100, 2, 1000, 3))
	pipeline.Run(t)
	require.Equal(t, []string{"1|1", "2|2", "2|2", "2|2", "3|2", "4|3"}, rig.Rows(t, log, "SELECT id, transaction_id FROM t ORDER BY sequence"))
}

func TestADeleteWithoutAFullIdentityHasNoFalseNulls(t *testing.T) {
	t.Parallel()
	pipeline, log := debeziumLog(t, `{"key":{"id":1},"value":{"op":"d","before":{"id":1,"n":0,"v":null},"source":{"connector":"postgresql","schema":"public","table":"t","txId":1,"lsn":5}}}`)
	pipeline.Run(t)
	require.Equal(t, []string{"1|NULL|n,v"}, rig.Rows(t, log, "SELECT id, n, unavailable_columns FROM t"))
}

// debeziumRecord is a record with its key and schema. Each of the fields is the inside of a field's schema.
func debeziumRecord(source, op, before, after string, fields ...string) string {
	return fmt.Sprintf(`{"key":{"ID":1},"value":{"schema":{"type":"struct","fields":[{"field":"after","type":"struct","fields":[{"field":"ID","type":"int32"},{"optional":true,%s}]}]},`+
		`"payload":{"op":%q,"before":%s,"after":%s,"source":{"schema":"STORE","table":"T","ts_ms":1767607200000,%s}}}}`, strings.Join(fields, `},{"optional":true,`), op, before, after, source)
}

func TestOracleXStreamsPositionsTypesAndSchemaChanges(t *testing.T) {
	t.Parallel()
	// The SCN falls in the second transaction, and a longer position is a later one.
	at := func(position, tx string, scn int) string {
		return fmt.Sprintf(`"connector":"oracle","lcr_position":%q,"txId":%q,"scn":"%d"`, position, tx, scn)
	}
	number := `"type":"struct","name":"io.debezium.data.VariableScaleDecimal"`
	old := []string{`"field":"PRICE",` + number, `"field":"DAY","type":"int64","name":"io.debezium.time.Timestamp"`, `"field":"NOTES","type":"string"`}
	renamed := append([]string{`"field":"COST",` + number}, old[1:]...)
	const rest, hidden = `"DAY":1767607201000,"NOTES":"long"}`, `"DAY":1767607201000,"NOTES":"__debezium_unavailable_value"}`
	insert := debeziumRecord(at("00F0", "1.1.7", 900), "c", "null", `{"ID":1,"PRICE":{"scale":3,"value":"BNI="},`+rest, old...)
	update := debeziumRecord(at("00F1", "2.5.9", 800), "u", `{"ID":1,"PRICE":{"scale":3,"value":"BNI="},`+hidden, `{"ID":1,"PRICE":null,`+hidden, old...)
	schemaChange := func(source, ddl, kind, columns string) string {
		return fmt.Sprintf(`{"source":{%s},"ddl":%q,"tableChanges":[{"type":%q,"id":"\"ORCLPDB1\".\"STORE\".\"T\"","table":{"columns":[%s]}}]}`, source, ddl, kind, columns)
	}
	rename := schemaChange(at("00F2", "3.1.1", 910), `alter table "STORE"."T" rename column PRICE to COST`, "ALTER", `{"name":"ID"},{"name":"COST"},{"name":"DAY"},{"name":"NOTES"}`)
	pipeline, log := debeziumLog(t, insert, update, rename, insert, update, rename,
		debeziumRecord(at("000001", "4.1.1", 920), "d", `{"ID":1,"COST":null,`+hidden, "null", renamed...), schemaChange(at("000002", "5.1.1", 930), "drop table T", "DROP", ""))
	pipeline.Run(t)
	require.Equal(t, []string{"RENAME_COLUMN", "DROP_TABLE"}, rig.Rows(t, log, "SELECT description FROM change_log_ddl_shop JOIN change_log_ddl_type_to_description USING (ddl_type) ORDER BY sequence_id"))
	require.Equal(t, []string{"1|INSERT|1.234|2026-01-05T10:00:01|long|NULL", "2|UPDATE_BEFORE|1.234|2026-01-05T10:00:01|NULL|NOTES", "2|UPDATE_AFTER|NULL|2026-01-05T10:00:01|NULL|NOTES", "4|DELETE|NULL|2026-01-05T10:00:01|NULL|NOTES"},
		rig.Rows(t, log, "SELECT transaction_id, optype, price_columnrenamed_1, day, notes, unavailable_columns FROM store_t_dropped_2 ORDER BY sequence"))
}

func TestDb2ForZOSThroughDebezium(t *testing.T) {
	t.Parallel()
	at := func(commit, change string) string {
		return `"connector":"db2","commit_lsn":"00000000:00000000:0000000000000` + commit + `","change_lsn":"00000000:00000000:0000000000000` + change + `"`
	}
	const amount = `"field":"AMOUNT","type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}`
	insert, update := debeziumRecord(at("0a0", "09f"), "c", "null", `{"ID":1,"AMOUNT":"BNI="}`, amount), debeziumRecord(at("100", "090"), "u", "null", `{"ID":1,"AMOUNT":"AQ=="}`, amount)
	pipeline, log := debeziumLog(t, insert, update, insert, update, debeziumRecord(at("100", "0ff"), "c", "null", `{"ID":2,"AMOUNT":null,"NOTE":"new"}`, amount, `"field":"NOTE","type":"string"`))
	require.Contains(t, pipeline.Run(t), "when it polled")
	require.Equal(t, []string{"1|INSERT|1|12.34|NULL|NULL", "2|UPDATE_BEFORE|1|NULL|NULL|AMOUNT", "2|UPDATE_AFTER|1|0.01|NULL|NULL", "2|INSERT|2|NULL|new|NULL"},
		rig.Rows(t, log, "SELECT transaction_id, optype, id, amount, note, unavailable_columns FROM store_t ORDER BY sequence"))
}

// A connector that is killed in its snapshot of an idle database starts again at the same position.
func TestASnapshotThatStartsAgainAtItsPositionIsLoggedOnce(t *testing.T) {
	t.Parallel()
	read := func(table, marker string, id int) string {
		return fmt.Sprintf(`{"op":"r","after":{"id":%d},"source":{"connector":"mysql","db":"public","table":%q,"file":"b.01","pos":4,"snapshot":%q}}`, id, table, marker)
	}
	single := read("one", "last_in_data_collection", 7)
	pipeline, log := debeziumLog(t, single, read("t", "first_in_data_collection", 1), read("t", "true", 2),
		single, read("t", "first_in_data_collection", 1), read("t", "true", 2), read("t", "last", 3))
	pipeline.Run(t)
	require.Equal(t, []string{"1", "2", "3"}, rig.Rows(t, log, "SELECT id FROM t ORDER BY sequence"))
	require.Equal(t, []string{"7"}, rig.Rows(t, log, "SELECT id FROM one"))
}

func TestLogMinersEqualChangesInOneTransactionAreAllKept(t *testing.T) {
	t.Parallel()
	update := func(scn, from, to int) string {
		return debeziumRecord(fmt.Sprintf(`"connector":"oracle","txId":"1.1.7","commit_scn":"200","scn":"%d"`, scn), "u",
			fmt.Sprintf(`{"ID":1,"V":%d}`, from), fmt.Sprintf(`{"ID":1,"V":%d}`, to), `"field":"V","type":"int32"`)
	}
	pipeline, log := debeziumLog(t, update(101, 1, 2), update(102, 2, 1), update(103, 1, 2), update(102, 2, 1), update(103, 1, 2))
	pipeline.Run(t)
	require.Equal(t, []string{"2", "1", "2"}, rig.Rows(t, log, "SELECT v FROM store_t WHERE optype = 'UPDATE_AFTER' ORDER BY sequence"))
}
