// Package changelogiceberg is the changelog_iceberg output: each table's complete
// history, as an Apache Iceberg table.
package changelogiceberg

import (
	"errors"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/varve-cdc/varve/internal/benthos"
	"github.com/varve-cdc/varve/internal/benthos/fields"
	"github.com/varve-cdc/varve/internal/db/lake"
	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/history/lakestore"
	"github.com/varve-cdc/varve/internal/sink/lakelog"
)

const (
	fieldCatalog    = "catalog"
	fieldWarehouse  = "warehouse"
	fieldNamespace  = "namespace"
	fieldInterval   = "commit_interval"
	fieldProperties = "properties"
	fieldFallBack   = "fall_back_to_text"
)

func spec() *service.ConfigSpec {
	return service.NewConfigSpec().Stable().Categories("Services").
		Summary("Keeps every change of each table, exactly once and in order, in an Apache Iceberg table.").
		Description("It has the rows, names and sequences of `changelog_sql`, in Parquet. It is in a binary that was built with the tag `iceberg`.").
		Field(service.NewStringField(fieldCatalog).Examples("sqlite:lake.db", "https://catalog.example.com/api/catalog").
			Description("`sqlite:PATH`, or the URL of a REST catalog.")).
		Field(service.NewStringField(fieldWarehouse).Default("").Examples("lake", "s3://warehouse").
			Description("For a SQLite catalog, the folder or `s3://…` that holds the tables. A REST catalog is given it as it stands.")).
		Field(service.NewStringField(fieldNamespace).Default("history").
			Description("The namespace for the tables, created if it is missing.")).
		Field(fields.Columns()).
		Field(service.NewDurationField(fieldInterval).Default("1m").
			Description("How often changes are committed. Until then they wait in a temporary file, and the source keeps them too.")).
		Field(service.NewStringMapField(fieldProperties).Secret().Default(map[string]any{}).
			Description("Iceberg's own properties for the catalog and the store, such as `credential`, `token`, `prefix`, `rest.sigv4-enabled`, " +
				"`s3.endpoint`, `s3.region`, `s3.access-key-id` and `s3.secret-access-key`. Without keys, AWS's usual variables, profiles and roles apply.")).
		Field(service.NewBoolField(fieldFallBack).Default(false).
			Description("Rather than stop at a value that Iceberg cannot hold, such as an infinite date, back its column up and go on with it as text."))
}

func init() { benthos.RegisterOutput("changelog_iceberg", spec(), parse) }

// target can also be read back.
type target struct {
	*lakelog.Target
	lakestore.Archive
}

func parse(conf *service.ParsedConfig, res *service.Resources) (_ delivery.Target, err error) {
	t := &lakelog.Target{Log: res.Logger()}
	t.Address, err = parseAddress(conf)
	if err != nil {
		return nil, err
	}
	t.Roles, err = fields.ParseColumns(conf)
	if err != nil {
		return nil, err
	}
	t.Interval, err = conf.FieldDuration(fieldInterval)
	if err != nil {
		return nil, err
	}
	if t.Interval <= 0 {
		return nil, errors.New("commit_interval must be longer than zero, like 1m")
	}
	t.FallsBackToText, err = conf.FieldBool(fieldFallBack)
	return target{t, lakestore.Archive{Address: t.Address}}, err
}

func parseAddress(conf *service.ParsedConfig) (a lake.Address, err error) {
	for field, into := range map[string]*string{fieldCatalog: &a.Catalog, fieldWarehouse: &a.Warehouse, fieldNamespace: &a.Namespace} {
		*into, err = conf.FieldString(field)
		if err != nil {
			return a, err
		}
	}
	a.Properties, err = conf.FieldStringMap(fieldProperties)
	if err != nil {
		return a, err
	}
	return lake.Resolve(a)
}
