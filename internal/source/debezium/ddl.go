package debezium

import (
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/event/schemadiff"
	"github.com/varve-cdc/varve/internal/source/relay"
)

var zeroValue = regexp.MustCompile(`^(|false|0(\.0*)?|AA==|\[\]|\{\}|00:00:00|1970-01-01(T00:00:00(\.0*)?Z?)?|[0-]{36})$`)

// SchemaChange is one table's entry in a record of the schema-change topic. It
// gives what the rows cannot: drops, and which columns were renamed. Types
// come from the rows, whose schemas say how values are encoded.
type SchemaChange struct {
	name    event.TableName
	gone    bool
	columns []string
	// statement is searched for renames. It is neither run nor stored.
	statement string
}

var quotedPart = regexp.MustCompile(`"((?:[^"]|"")*)"`)

func parseSchemaChanges(fields map[string]gjson.Result) []SchemaChange {
	changes := []SchemaChange{}
	for _, entry := range fields["tableChanges"].Array() {
		// A renamed table has both names. Its rows go on in another topic.
		old, _, renamed := strings.Cut(entry.Get("id").Str, `","`)
		parts := quotedPart.FindAllStringSubmatch(strings.TrimSuffix(old, `"`)+`"`, -1)
		if len(parts) < 2 {
			continue
		}
		unquote := func(back int) string { return strings.ReplaceAll(parts[len(parts)-back][1], `""`, `"`) }
		c := SchemaChange{
			name:      event.TableName{Schema: unquote(2), Table: unquote(1)},
			gone:      renamed || entry.Get("type").Str == "DROP",
			statement: fields["ddl"].Str,
		}
		for _, column := range entry.Get("table.columns").Array() {
			c.columns = append(c.columns, column.Get("name").Str)
		}
		changes = append(changes, c)
	}
	return changes
}

type step struct {
	name    event.TableName
	changes []*event.Change
}

// plan lists what a schema change does to the tables that r knows.
func plan(m *Message, r *relay.Relay) (steps []step) {
	for _, c := range m.Schema {
		before := r.Definition(c.name)
		var changes []*event.Change
		switch {
		case !r.Knows(c.name):
		case c.gone:
			changes = []*event.Change{{Type: event.DropTable, Inferred: true, Before: before}}
		case before != nil && len(c.columns) > 0:
			changes = c.columnChanges(before)
		}
		if len(changes) > 0 {
			steps = append(steps, step{c.name, changes})
		}
	}
	return steps
}

func (c SchemaChange) columnChanges(before *event.Table) []*event.Change {
	after := before.Clone()
	lineage := schemadiff.Lineage{}
	after.Columns, after.Key = nil, nil
	for _, column := range before.Columns {
		old := column.Name
		if at := slices.IndexFunc(c.columns, func(name string) bool { return !slices.Contains(c.columns, old) && c.renames(old, name) }); at >= 0 {
			column.Name = c.columns[at]
		}
		if slices.Contains(c.columns, column.Name) {
			after.Columns = append(after.Columns, column)
			lineage[column.Name] = old
		}
	}
	for _, old := range before.Key {
		for name, was := range lineage {
			if was == old {
				after.Key = append(after.Key, name)
			}
		}
	}
	changes := schemadiff.Diff(before, after, lineage)
	for _, change := range changes {
		change.Inferred = change.Type == event.DropColumn && !c.mentions(`drop\s+(column\s+)?\(?`+name(change.Column))
	}
	return changes
}

func name(column string) string { return "[\"`\\[']?" + regexp.QuoteMeta(column) + "([\"`\\]']|\\b)" }

func (c SchemaChange) mentions(pattern string) bool {
	found, _ := regexp.MatchString(`(?is)\b`+pattern, c.statement) // The pattern is ours, and valid.
	return found
}

func (c SchemaChange) renames(old, next string) bool {
	return c.mentions(`rename\s+column\s+`+name(old)+`\s+to\s+`+name(next)) || c.mentions(`change\s+(column\s+)?`+name(old)+`\s+`+name(next)) ||
		c.mentions(`sp_rename\s.*\.`+name(old)+`'?\s*,\s*N?`+name(next))
}
