// Package evolve is the cdc_evolve processor: it adds to each schema change
// the plan that a policy makes for the change log.
package evolve

import (
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/varve-cdc/varve/internal/benthos"
	"github.com/varve-cdc/varve/internal/benthos/fields"
	"github.com/varve-cdc/varve/internal/event"
	planner "github.com/varve-cdc/varve/internal/event/evolve"
)

const (
	name        = "cdc_evolve"
	fieldPolicy = "policy"
)

func spec() *service.ConfigSpec {
	return service.NewConfigSpec().Stable().Categories("Utility").
		Summary("Plans what each schema change does to the change log.").
		Description("It adds `plan` to `ddl` events, and passes all others on.").
		Field(fields.Choice(fieldPolicy, planner.Policies...).Default(string(planner.SameTable)).
			Description("`schema_evolution_in_same_change_log_table` backs up a changed column in its log, " +
				"`schema_evolution_with_new_table` backs up the whole log, " +
				"and `log_and_apply_ddl` changes the log as the source changed."))
}

func init() {
	service.MustRegisterBatchProcessor(name, spec(), func(conf *service.ParsedConfig, _ *service.Resources) (service.BatchProcessor, error) {
		policy, err := fields.ParseChoice(conf, fieldPolicy, planner.Policies...)
		return benthos.Processor{Name: name, Apply: func(b benthos.Batch) ([]benthos.Result, error) { return plan(policy, b), nil }}, err
	})
}

func plan(policy planner.Policy, b benthos.Batch) []benthos.Result {
	results := make([]benthos.Result, len(b.Events))
	for i, e := range b.Events {
		if e.Op == event.DDL {
			e = new(*e)
			e.Policy, e.Plan = string(policy), planner.Plan(policy, e.Change)
		}
		results[i] = benthos.Result{Event: e, From: i}
	}
	return results
}
