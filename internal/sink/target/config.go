// Package target is what the SQL outputs share: their position and state in the
// target, how they name things, and tables that grow to fit the rows they get.
package target

import (
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/varve-cdc/varve/internal/db/sqldb"
)

const (
	fieldDSN    = "dsn"
	fieldSchema = "schema"
	fieldDriver = "driver"
)

// Fields describes where an output writes.
func Fields(schema string) []*service.ConfigField {
	return []*service.ConfigField{
		service.NewStringField(fieldDSN).Secret().Examples("postgres://varve@warehouse.example.com/audit", "sqlite:history.db").
			Description("The target: `postgres://…`, `sqlite:PATH`, `sqlserver://…` or `db2://…`."),
		service.NewStringField(fieldSchema).Default(schema).
			Description("The schema for the tables, created if it is missing. SQLite has none."),
		service.NewStringField(fieldDriver).Default(sqldb.ODBC).Advanced().Description(sqldb.DriverHelp),
	}
}

// Parse reads the Fields.
func Parse(conf *service.ParsedConfig) (sqldb.Database, error) {
	var a sqldb.Address
	for field, into := range map[string]*string{fieldDSN: &a.DSN, fieldSchema: &a.Schema, fieldDriver: &a.Driver} {
		var err error
		*into, err = conf.FieldString(field)
		if err != nil {
			return sqldb.Database{}, err
		}
	}
	return sqldb.Resolve(a)
}
