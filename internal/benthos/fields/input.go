package fields

import (
	"errors"

	"github.com/varve-cdc/varve/internal/event/mask"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/varve-cdc/varve/internal/delivery"
)

const (
	fieldName         = "name"
	fieldSnapshot     = "snapshot"
	fieldSnapshotRate = "snapshot_rate"
	fieldOnDivergence = "on_divergence"
	fieldOnTableError = "on_table_error"
	fieldStopAtEnd    = "stop_at_end"
	fieldMaskKey      = "mask_key"
	fieldBatch        = "batch"
	fieldChanges      = "changes"
	fieldBytes        = "bytes"
	fieldPeriod       = "period"
)

// What on_table_error may be.
const (
	stop     = "stop"
	setAside = "set_aside"
)

// Input describes the fields that every input has.
func Input(stopAtEnd bool) []*service.ConfigField {
	return []*service.ConfigField{
		Name(fieldName).Default("varve").
			Description("The replication's name. Its position and its objects at the source are kept under it."),
		service.NewStringField(fieldMaskKey).Secret().Default("").
			Description("The secret for `mask_columns`, of at least 16 bytes. Another key gives other values, and marks the tables as diverged."),
		service.NewBoolField(fieldSnapshot).Default(true).
			Description("Whether a table's history starts with the rows that it already has."),
		ChoiceOrNone(fieldOnDivergence, delivery.Warn, delivery.Stop, delivery.Resync).
			Description("What to do when rows changed without row events: `warn`, `stop` or `resync`. " +
				"The default is `warn`, or `resync` with a `copy_sql` output."),
		Choice(fieldOnTableError, stop, setAside).Default(stop).
			Description("What to do when a processor fails on a row, or a target refuses one: `stop`, or `set_aside`, " +
				"which marks its table as diverged and skips it until its resync, while the others go on."),
		service.NewBoolField(fieldStopAtEnd).Default(stopAtEnd).
			Description("Exit with status 0 once everything committed before the start is stored."),
		service.NewObjectField(fieldBatch,
			linted(service.NewIntField, fieldChanges, `root = if this < 1 { "batch.changes must be at least 1" }`).Default(10000).
				Description("The most changes in a batch."),
			service.NewStringField(fieldBytes).Default("8MiB").
				Description("The most bytes of event JSON in a batch, as a number or with a unit."),
			service.NewDurationField(fieldPeriod).Default("0s").
				Description("How much source commit time a batch gathers. With `0s`, a change is sent as soon as the outputs are free."),
		).Description("Limits on a batch, which bound memory and set the window of `cdc_net_changes`."),
	}
}

// SnapshotRate describes the field of the inputs that take snapshots themselves.
func SnapshotRate() *service.ConfigField {
	return linted(service.NewIntField, fieldSnapshotRate, `root = if this < 0 { "snapshot_rate must not be negative" }`).Default(0).
		Description("The most rows a second that snapshots read from the source. 0 is no limit.")
}

func parseSnapshotRate(conf *service.ParsedConfig) (int, error) {
	if !conf.Contains(fieldSnapshotRate) {
		return 0, nil
	}
	rate, err := conf.FieldInt(fieldSnapshotRate)
	if err == nil && rate < 0 {
		return 0, errors.New("snapshot_rate must not be negative; 0 is no limit")
	}
	return rate, err
}

// ParseInput reads the fields of Input, and SnapshotRate.
func ParseInput(conf *service.ParsedConfig) (s delivery.Settings, err error) {
	s.Name, err = ParseName(conf, fieldName)
	if err != nil {
		return s, err
	}
	secret, err := conf.FieldString(fieldMaskKey)
	if err != nil {
		return s, err
	}
	s.MaskKey, err = mask.NewKey(secret)
	if err != nil {
		return s, err
	}
	s.Snapshot, err = conf.FieldBool(fieldSnapshot)
	if err != nil {
		return s, err
	}
	s.SnapshotRate, err = parseSnapshotRate(conf)
	if err != nil {
		return s, err
	}
	s.StopAtEnd, err = conf.FieldBool(fieldStopAtEnd)
	if err != nil {
		return s, err
	}
	if IsSet(conf, fieldOnDivergence) {
		s.OnDivergence, err = ParseChoice(conf, fieldOnDivergence, delivery.Warn, delivery.Stop, delivery.Resync)
		if err != nil {
			return s, err
		}
	}
	onTableError, err := ParseChoice(conf, fieldOnTableError, stop, setAside)
	if err != nil {
		return s, err
	}
	s.SetsAside = onTableError == setAside
	s.Limits, err = parseLimits(conf.Namespace(fieldBatch))
	return s, err
}

func parseLimits(conf *service.ParsedConfig) (l delivery.Limits, err error) {
	l.Changes, err = conf.FieldInt(fieldChanges)
	if err != nil {
		return l, err
	}
	l.Period, err = conf.FieldDuration(fieldPeriod)
	if err != nil {
		return l, err
	}
	l.Bytes, err = ParseSize(conf, fieldBytes)
	if err != nil {
		return l, err
	}
	if l.Changes < 1 || l.Period < 0 {
		return l, errors.New("batch.changes must be at least 1, and batch.period must not be negative")
	}
	return l, nil
}
