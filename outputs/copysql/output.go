// Package copysql is the copy_sql output: a table identical to each source
// table, in a SQL database.
package copysql

import (
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/varve-cdc/varve/internal/benthos"
	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/sink/mirror"
	"github.com/varve-cdc/varve/internal/sink/target"
)

func spec() *service.ConfigSpec {
	return service.NewConfigSpec().Stable().Categories("Services").
		Summary("Keeps a copy of each table identical to the source, exactly once.").
		Description("It follows keys, schema changes and TRUNCATE. Each batch is collapsed and applied in bulk. " +
			"It takes events that are not expanded, and ignores `cdc_evolve`'s plans.").
		Fields(target.Fields("replica")...)
}

func init() {
	benthos.RegisterOutput("copy_sql", spec(), func(conf *service.ParsedConfig, res *service.Resources) (delivery.Target, error) {
		database, err := target.Parse(conf)
		return &mirror.Target{Database: database, Log: res.Logger()}, err
	})
}
