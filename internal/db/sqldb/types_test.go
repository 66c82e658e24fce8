package sqldb

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/internal/event"
)

const typesPage = "../../../docs/types.md"

// The page is its own text up to the first table, and generated from there on.
func TestTheTypeMapsInTheManualAreCurrent(t *testing.T) {
	page, err := os.ReadFile(typesPage)
	require.NoError(t, err)
	text, _, _ := strings.Cut(string(page), "## ")
	row := func(name string, t event.Type) {
		text += "| " + name
		for _, d := range []Dialect{Postgres{}, SQLite{}, SQLServer{}, Db2{}} {
			text += " | `" + d.Storage(t).Native + "`"
		}
		text += " |\n"
	}
	head := func(title string) {
		text += "## " + title + "\n\n| | PostgreSQL | SQLite | SQL Server | Db2 |\n|---|---|---|---|---|\n"
	}
	head("From PostgreSQL")
	for _, name := range []string{"boolean", "smallint", "integer", "bigint", "real", "double precision", "numeric(31,2)", "numeric(38,2)", "numeric", "character(10)", "character varying(10)", "text",
		"bytea", "date", "time without time zone", "timestamp without time zone", "timestamp with time zone", "uuid", "jsonb", "integer[]", "interval"} {
		row("`"+name+"`", Postgres{}.Storage(event.Type{Dialect: "postgres", Native: name}))
	}
	for _, source := range []struct {
		title    string
		kinds    map[string]event.Kind
		describe func(string) event.Type
	}{{"From SQL Server", SQLServerTypes, SQLServerType}, {"From Db2", Db2Types, Db2Type}} {
		text += "\n"
		head(source.title)
		for _, name := range slices.Sorted(maps.Keys(source.kinds)) {
			switch lower := strings.ToLower(name); {
			case lower == "decimal" || lower == "numeric":
				name += "(12,2)"
			case strings.HasSuffix(lower, "char") || strings.HasSuffix(lower, "binary") || strings.HasSuffix(lower, "graphic"):
				name += "(10)"
			case name == "time" || name == "datetime2" || name == "datetimeoffset" || name == "TIMESTAMP":
				name += "(6)"
			}
			row("`"+name+"`", source.describe(name))
		}
	}
	if os.Getenv("VARVE_UPDATE") != "" {
		require.NoError(t, os.WriteFile(typesPage, []byte(text), 0o644))
		return
	}
	require.Equal(t, text, string(page), "run `make docs`")
}

func FuzzDb2Times(f *testing.F) {
	f.Add(int64(1767607200), uint32(120000000))
	f.Fuzz(func(t *testing.T, seconds int64, nanos uint32) {
		at := time.Unix(seconds%6e10, int64(nanos)).UTC()
		spelled := at.Format("2006-01-02-15.04.05.000000000") + "000    "
		require.Equal(t, at.Format(time.RFC3339Nano), scanDb2(&event.Type{Kind: event.KindTimestampTZ}, []byte(spelled)).Text)
	})
}

func FuzzOnlyKnownTypeNamesReachSQL(f *testing.F) {
	f.Add("nvarchar(10)")
	f.Add("int); DROP TABLE t --")
	plain := regexp.MustCompile(`^\w+(\((max|\d+M?|\d+,\d+|\d+ CODEUNITS32)\))?$`)
	f.Fuzz(func(t *testing.T, native string) {
		require.Regexp(t, plain, SQLServer{}.Storage(event.Type{Kind: event.KindText, Dialect: sqlServerDialect, Native: native}).Native)
		require.Regexp(t, plain, Db2{}.Storage(Db2Type(native)).Native)
	})
}
