// Package postgres is the postgres_changes input: PostgreSQL's logical
// replication stream, with snapshots that meet it and schema changes in it.
package postgres

import (
	"context"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/varve-cdc/varve/internal/benthos"
	"github.com/varve-cdc/varve/internal/benthos/fields"
	"github.com/varve-cdc/varve/internal/db/pgclient"
	"github.com/varve-cdc/varve/internal/delivery"
	"github.com/varve-cdc/varve/internal/source/selection"
)

const (
	fieldDSN             = "dsn"
	fieldMaxKeys         = "snapshot_max_keys"
	fieldSetup           = "setup"
	fieldReplicaIdentity = "replica_identity"
	fieldContextPrefixes = "context_prefixes"
	fieldRecordSessions  = "record_sessions"
)

func spec() *service.ConfigSpec {
	return service.NewConfigSpec().Stable().Categories("Services").
		Summary("Streams the row and schema changes of PostgreSQL 14 to 18.").
		Description("The input prepares the source itself: publications, a replication slot, `REPLICA IDENTITY FULL`, "+
			"and event triggers where its role may create them.").
		Field(service.NewStringField(fieldDSN).Secret().Example("postgres://varve@db.example.com/shop?sslmode=verify-full").
			Description("The source, as a libpq URL or keyword string. `PG*` variables and `.pgpass` fill in what it leaves out.")).
		Fields(selection.Fields(true)...).
		Fields(fields.Input(false)...).
		Field(fields.SnapshotRate()).
		Field(service.NewIntField(fieldMaxKeys).Default(2_500_000).Advanced().
			LintRule(`root = if this < 1 { "snapshot_max_keys must be at least 1" }`).
			Description("How many rows may change before their table's snapshot has read them. Past that, the snapshot starts again. "+
				"A million take 16 MB in each target, and about 60 MiB of memory.")).
		Field(fields.Choice(fieldSetup, "auto", "manual").Default("auto").
			Description("`manual` changes nothing at the source, and prints the SQL for a DBA where something is missing.")).
		Field(fields.Choice(fieldReplicaIdentity, "full", "keep").Default("full").
			Description("`keep` leaves each table's replica identity alone. Before-images may then be unavailable.")).
		Field(service.NewStringListField(fieldContextPrefixes).Default([]string{"varve"}).
			Description("The prefixes of the transactional logical messages whose content becomes the `context` of the changes that follow them.")).
		Field(service.NewBoolField(fieldRecordSessions).Default(false).
			Description("Add a statement trigger to each table, which records `source_user`, `source_application` and `source_address` once in each transaction.")).
		Example("A change log", "Every change of two sets of tables, into PostgreSQL.", `
input:
  postgres_changes:
    dsn: ${SOURCE_DSN}
    name: shop
    tables: [public.orders, "sales.*"]
output:
  changelog_sql:
    dsn: ${TARGET_DSN}
`)
}

func init() {
	benthos.RegisterInput("postgres_changes", spec(), func(conf *service.ParsedConfig, res *service.Resources) (delivery.Origin, error) {
		return parseConfig(conf, res)
	})
}

var _ delivery.Server = (*config)(nil)

// config is the input as configured, before any connection.
type config struct {
	settings     delivery.Settings
	selection    selection.Selection
	dsn          string
	conn         *pgconn.Config
	manual       bool
	keepIdentity bool
	maxKeys      int

	contextPrefixes []string
	recordsSessions bool
	// object names the slot, the publication and the schema. The triggers have
	// a schema of their own, since they run with more rights than varve needs.
	object, triggerSchema string

	log     *service.Logger
	metrics metrics
}

func parseConfig(conf *service.ParsedConfig, res *service.Resources) (*config, error) {
	c := &config{log: res.Logger(), metrics: newMetrics(res.Metrics())}
	dsn, err := conf.FieldString(fieldDSN)
	if err != nil {
		return nil, err
	}
	c.dsn = dsn
	c.conn, err = pgclient.ParseDSN(dsn)
	if err != nil {
		return nil, err
	}
	c.settings, err = fields.ParseInput(conf)
	if err != nil {
		return nil, err
	}
	c.selection, err = selection.Parse(conf, true, c.settings.MaskKey)
	if err != nil {
		return nil, err
	}
	c.maxKeys, err = conf.FieldInt(fieldMaxKeys)
	if err != nil {
		return nil, err
	}
	if c.maxKeys < 1 {
		return nil, errors.New("snapshot_max_keys must be at least 1")
	}
	c.contextPrefixes, err = conf.FieldStringList(fieldContextPrefixes)
	if err != nil {
		return nil, err
	}
	c.recordsSessions, err = conf.FieldBool(fieldRecordSessions)
	if err != nil {
		return nil, err
	}
	setup, err := fields.ParseChoice(conf, fieldSetup, "auto", "manual")
	if err != nil {
		return nil, err
	}
	identity, err := fields.ParseChoice(conf, fieldReplicaIdentity, "full", "keep")
	c.manual = setup == "manual"
	c.keepIdentity = identity == "keep"
	c.object = "varve_" + strings.ToLower(strings.ReplaceAll(c.settings.Name, "-", "_"))
	c.triggerSchema = c.object + "__ddl"
	return c, err
}

// Settings implements delivery.Origin.
func (c *config) Settings() delivery.Settings { return c.settings }

// Drive implements delivery.Origin.
func (c *config) Drive(ctx context.Context, engine *delivery.Engine) error {
	return engine.Replicate(ctx, "", c.Open)
}
