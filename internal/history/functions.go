package history

import (
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strings"
	"text/template"

	"github.com/varve-cdc/varve/internal/db/pgclient"
	"github.com/varve-cdc/varve/internal/db/pgtext"
	"github.com/varve-cdc/varve/internal/db/sqldb"
	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/sink/changelog"
	"github.com/varve-cdc/varve/internal/sink/target"
)

//go:embed functions.sql
var functionsSQL string

var functionBodies = template.Must(template.New("").Funcs(template.FuncMap{"literal": pgclient.Literal}).Parse(functionsSQL))

// functions is what functions.sql needs to know of a history.
type functions struct {
	ID             int
	Name, Position string
	// Changes selects each image of the log, in today's columns c0, c1 and so on.
	Changes, Columns string
	// Versions is rows of (first, id, time, empty, diverged).
	Versions string
	// Key is empty unless one key has always picked one row.
	Key         string
	HasSnapshot bool
}

// KeepFunctions makes a PostgreSQL target's SQL functions for a history anew. They
// have today's columns, since a function's result cannot depend on its arguments.
func KeepFunctions(ctx context.Context, s *target.Session, h *changelog.History) error {
	t := &Table{History: h, Rows: 1 << 62, state: s.State}
	if err := t.Load(ctx); err != nil {
		return err
	}
	log := h.Logs[len(h.Logs)-1]
	columns, _ := t.Columns()
	var result []string
	for _, c := range columns {
		result = append(result, pgclient.Ident(c.Name)+" "+t.resultType(c).Native)
	}
	usable := len(columns) > 0 && len(columns) < 1600 && !h.Superseded && !log.Gone && t.present(log) && log.Role(changelog.OpType) != nil && log.Role(changelog.TransactionID) != nil &&
		!slices.ContainsFunc(columns, func(c event.Column) bool { return len(c.Name) > 63 || strings.HasPrefix(c.Name, "__$") })
	old, names := h.Functions, []string{}
	for i, f := range []struct{ kind, head string }{{"asof", ""}, {"net_changes", `"__$start_lsn" bigint, "__$operation" integer, "__$update_mask" text, `}} {
		returns := "TABLE (" + f.head + strings.Join(result, ", ") + ")"
		name, err := target.Fit(f.kind+"_"+log.Name, "", h.TableName.String(), 63, func(name string) (bool, error) {
			found, err := s.Conn.Exec(ctx, "SELECT FROM pg_proc WHERE proname = $1 AND pronamespace = $2::text::regnamespace", sqldb.Text(name), sqldb.Text(pgclient.Ident(s.Database.Schema)))
			return found > 0 && !slices.Contains(old, name), err
		})
		if i < len(old) && t.versions[len(t.versions)-1].Change.Restarts() {
			name = old[i] // Its log is about to come back.
		}
		// A function whose columns stay is replaced in place, under users' views.
		if err == nil && i < len(old) && (!usable || old[i] != name || h.FunctionColumns != strings.Join(result, ", ")) {
			err = retire(ctx, s, old[i])
		}
		if err == nil && usable {
			names, err = append(names, name), create(ctx, s, f.kind, name, returns, t.functions(columns))
		}
		if err != nil {
			return fmt.Errorf("cannot create the function %s: %w", name, err)
		}
	}
	h.FunctionColumns = strings.Join(result, ", ")
	h.Functions, h.FunctionRevision = names, changelog.FunctionRevision
	return nil
}

func create(ctx context.Context, s *target.Session, kind, name, result string, f functions) error {
	var body strings.Builder
	if err := functionBodies.ExecuteTemplate(&body, kind, f); err != nil {
		return err
	}
	var sql []string
	for _, when := range []string{"text", "bigint", "timestamptz"} {
		params, args := when, "$1::text"
		if kind != "asof" {
			params, args = when+", "+when+", text DEFAULT 'all'", "$1::text, $2::text, $3"
		}
		language, text := "sql", "SELECT * FROM "+s.Conn.Name(name)+"("+args+")"
		if when == "text" {
			language, text = "plpgsql", body.String()
		}
		sql = append(sql, fmt.Sprintf("CREATE OR REPLACE FUNCTION %s(%s) RETURNS %s LANGUAGE %s STABLE SECURITY INVOKER SET search_path = pg_catalog, pg_temp SET datestyle = ISO AS %s",
			s.Conn.Name(name), params, result, language, pgclient.Literal(text)))
	}
	_, err := s.Conn.Exec(ctx, "DO "+pgclient.Literal("BEGIN "+strings.Join(sql, "; ")+"; END"))
	return err
}

// retire drops a function. One that a user's view calls must stay, so it is set
// aside, and then fails rather than answer wrongly.
func retire(ctx context.Context, s *target.Session, name string) error {
	_, err := s.Conn.Exec(ctx, "DO "+pgclient.Literal(fmt.Sprintf(`DECLARE f record; BEGIN
		FOR f IN SELECT oid FROM pg_proc WHERE proname = %s AND pronamespace = %s::regnamespace LOOP
			BEGIN
				EXECUTE format('DROP FUNCTION %%s', f.oid::regprocedure);
			EXCEPTION WHEN dependent_objects_still_exist THEN
				EXECUTE format('CREATE OR REPLACE FUNCTION %%s(%%s) RETURNS %%s LANGUAGE plpgsql AS %%L', %s, pg_get_function_arguments(f.oid), pg_get_function_result(f.oid), %s);
				EXECUTE format('ALTER FUNCTION %%s RENAME TO %%I', f.oid::regprocedure, 'varve_outdated_' || f.oid);
			END;
		END LOOP; END`, pgclient.Literal(name), pgclient.Literal(pgclient.Ident(s.Database.Schema)), pgclient.Literal(s.Conn.Name(name)),
		pgclient.Literal("BEGIN RAISE 'the columns of % have changed since this view was made; create the view again', "+pgclient.Literal(name)+"; END"))))
	return err
}

func (t *Table) resultType(c event.Column) event.Type {
	prefixes := t.Layout.Prefixes()
	for _, v := range slices.Backward(t.versions) {
		if stored := t.stored(v, prefixes[len(prefixes)-1]+c.Name); stored != nil {
			return stored.Type
		}
	}
	return t.state.Conn.Storage(c.Type)
}

func (t *Table) functions(columns []event.Column) functions {
	conn, last := t.state.Conn, len(t.versions)-1
	f := functions{ID: t.ID, Name: t.TableName.String(), HasSnapshot: t.HasSnapshot, Position: fmt.Sprintf("%s WHERE replication = %s AND output = '%s' AND part = %s",
		conn.Name(target.PositionTable), pgclient.Literal(t.state.Name), changelog.Output, pgclient.Literal(t.state.Part))}
	var aliases, key, branches, versions []string
	for i := range columns {
		aliases = append(aliases, fmt.Sprint("c", i))
	}
	origins, segment, keyed := t.origins(last), 0, len(t.Key) > 0
	for i, v := range t.versions {
		if v.Change != nil {
			segment++
		}
		q, hasRows := t.queryFor(v), t.last(i) >= v.First || i == last
		lost := hasRows && (q.log.Gone || !t.present(q.log) || q.selected[1] == nil || q.selected[2] == nil)
		// A table event has no transaction. Where it starts a table anew, so does the version before it.
		versions = append(versions, fmt.Sprintf("(%d::bigint, %d::bigint, nullif(%s, '')::timestamptz, %t, %t)", v.First, v.TransactionID, pgclient.Literal(v.CommitTime),
			v.Empty && v.TransactionID != 0, v.Change != nil && v.Change.Type == event.Diverged))
		if !hasRows || lost {
			continue
		}
		var then []string
		for _, name := range t.Key {
			if at := slices.Index(namesOf(columns), name); at >= 0 {
				then = append(then, origins[i][at].name)
			}
		}
		keyed = keyed && slices.Equal(then, v.Key) && (v.Definition == nil || !v.Definition.DeferrableKey)
		for side := range q.places {
			branches = append(branches, t.branch(q, side, segment, v.First, t.last(i), columns, origins[i]))
		}
	}
	for _, name := range t.Key {
		key = append(key, fmt.Sprint("c", slices.Index(namesOf(columns), name)))
	}
	if keyed && !slices.Contains(key, "c-1") {
		f.Key = strings.Join(key, ", ")
	}
	f.Columns, f.Versions = strings.Join(aliases, ", "), strings.Join(versions, ", ")
	f.Changes = "changes(sequence, id, committed, optype, sign, segment, unavailable, image, " + f.Columns + ") AS NOT MATERIALIZED (\n" + strings.Join(branches, "\nUNION ALL ") + ")"
	return f
}

// branch selects one version's rows or, in the layout columns, one side of them.
func (t *Table) branch(q *query, side, segment int, first, last int64, columns []event.Column, origins []origin) string {
	quoted := func(c *target.Column, otherwise string) string {
		if c == nil || c.Gone {
			return otherwise
		}
		return pgclient.Ident(c.Name)
	}
	stored := func(at int) *target.Column {
		if at < 0 || q.places[side][at] < 0 {
			return nil
		}
		return q.selected[q.places[side][at]]
	}
	sign, filter := "CASE WHEN optype IN ('DELETE', 'UPDATE_BEFORE') THEN -1 ELSE 1 END", ""
	if t.Layout == event.Columns {
		sign, filter = []string{"-1", "1"}[side], []string{" AND optype IN ('DELETE', 'UPDATE')", " AND optype <> 'DELETE'"}[side]
	}
	image := make([]string, len(q.names))
	for i := range image {
		image[i] = quoted(stored(i), "NULL") + "::text"
	}
	list := []string{"sequence", "transaction_id", quoted(q.selected[3], "NULL::timestamptz"), "optype::text", sign, fmt.Sprint(segment),
		quoted(q.selected[5], "NULL") + " IS NOT NULL", "ARRAY[" + strings.Join(image, ", ") + "]::text[]"}
	for i, o := range origins {
		result := t.resultType(columns[i])
		c := stored(slices.Index(q.names, o.name))
		value := quoted(c, "NULL")
		if o.fill.Known() {
			value = pgclient.Literal(pgtext.Encode(&result, o.fill))
		}
		if c == nil || c.Type.Native != result.Native {
			// Through text, any cast can be written, and fails only for a value that does not fit.
			for _, kind := range o.types {
				value += "::text::" + t.state.Conn.Storage(kind).Native
			}
			value += "::text::" + result.Native
		}
		list = append(list, value)
	}
	return fmt.Sprintf("SELECT %s FROM %s WHERE sequence BETWEEN %d AND %d%s", strings.Join(list, ", "), t.state.Conn.Name(q.log.Name), first, last, filter)
}
