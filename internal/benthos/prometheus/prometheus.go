// Package prometheus is the binary's metrics exporter. It is not among the
// plugins, since Redpanda Connect has an exporter of this name.
package prometheus

import (
	"context"
	"errors"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/redpanda-data/benthos/v4/public/service"
)

func init() {
	spec := service.NewConfigSpec().Stable().Summary("Serves the metrics at `/metrics`, for Prometheus to scrape.").Field(
		service.NewObjectField("").Default(struct{}{}),
	)
	service.MustRegisterMetricsExporter("prometheus", spec, func(_ *service.ParsedConfig, log *service.Logger) (service.MetricsExporter, error) {
		e := exporter{prometheus.NewRegistry(), log}
		return e, e.registry.Register(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	})
}

type exporter struct {
	registry *prometheus.Registry
	log      *service.Logger
}

// register returns the collector that is in the registry under c's name.
func register[C prometheus.Collector](e exporter, c C) C {
	var earlier prometheus.AlreadyRegisteredError
	err := e.registry.Register(c)
	if errors.As(err, &earlier) {
		if same, ok := earlier.ExistingCollector.(C); ok {
			return same
		}
	}
	if err != nil {
		e.log.Warnf("A metric is not exported: %v", err)
	}
	return c
}

type counter struct{ prometheus.Counter }

func (c counter) Incr(n int64)          { c.Add(float64(n)) }
func (c counter) IncrFloat64(n float64) { c.Add(n) }

type gauge struct{ gauge prometheus.Gauge }

func (g gauge) Set(v int64)          { g.gauge.Set(float64(v)) }
func (g gauge) SetFloat64(v float64) { g.gauge.Set(v) }

type timer struct{ prometheus.Observer }

func (t timer) Timing(nanoseconds int64) { t.Observe(float64(nanoseconds)) }

func (e exporter) NewCounterCtor(name string, labels ...string) service.MetricsExporterCounterCtor {
	vector := register(e, prometheus.NewCounterVec(prometheus.CounterOpts{Name: name}, labels))
	return func(values ...string) service.MetricsExporterCounter {
		return counter{vector.WithLabelValues(values...)}
	}
}

func (e exporter) NewGaugeCtor(name string, labels ...string) service.MetricsExporterGaugeCtor {
	vector := register(e, prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: name}, labels))
	return func(values ...string) service.MetricsExporterGauge { return gauge{vector.WithLabelValues(values...)} }
}

func (e exporter) NewTimerCtor(name string, labels ...string) service.MetricsExporterTimerCtor {
	vector := register(e, prometheus.NewSummaryVec(prometheus.SummaryOpts{Name: name}, labels))
	return func(values ...string) service.MetricsExporterTimer { return timer{vector.WithLabelValues(values...)} }
}

func (e exporter) HandlerFunc() http.HandlerFunc {
	return promhttp.HandlerFor(e.registry, promhttp.HandlerOpts{}).ServeHTTP
}

func (exporter) Close(context.Context) error { return nil }
