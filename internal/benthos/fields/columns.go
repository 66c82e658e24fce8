package fields

import (
	"fmt"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/varve-cdc/varve/internal/event"
	"github.com/varve-cdc/varve/internal/logformat"
)

const fieldColumns = "columns"

// choosable is the roles without those that a log gets when it needs them.
var choosable = slices.DeleteFunc(slices.Clone(logformat.AllRoles), func(role string) bool {
	return role == logformat.Unavailable || role == logformat.Erased
})

// Columns describes the choice among a log's roles.
func Columns() *service.ConfigField {
	lint := fmt.Sprintf(`root = if this.type() == "string" && !this.lowercase().trim().re_match(%q) { "columns may hold: %s" }`,
		patternOf(choosable), strings.Join(choosable[1:], ", "))
	return linted(service.NewStringListField, fieldColumns, lint).
		Default([]string{logformat.OpType, logformat.TransactionID, logformat.CommitTimestamp}).
		Description("What a log holds beside the source's columns and `sequence`: " +
			"any of `optype`, `transaction_id`, `commit_timestamp`, `source_position`, `source_txid`, " +
			"`context`, `source_user`, `source_application` and `source_address`.")
}

// ParseColumns reads the field Columns. The result is in a log's order, and always has the sequence.
func ParseColumns(conf *service.ParsedConfig) ([]string, error) {
	names, err := conf.FieldStringList(fieldColumns)
	if err != nil {
		return nil, err
	}
	chosen := map[string]bool{logformat.Sequence: true}
	for _, name := range names {
		role, err := event.Choose("an entry of columns", name, choosable...)
		if err != nil {
			return nil, err
		}
		chosen[role] = true
	}
	return slices.DeleteFunc(slices.Clone(choosable), func(role string) bool { return !chosen[role] }), nil
}
