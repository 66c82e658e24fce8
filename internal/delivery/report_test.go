package delivery_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/internal/delivery"
)

// notebook is a target that only keeps reports.
type notebook struct {
	delivery.Target
	mu      sync.Mutex
	reports []delivery.Report
	// failures is how many of the next writes fail.
	failures int
	hangs    bool
	isClosed atomic.Bool
}

func (n *notebook) Diary(string) delivery.Diary                         { return n }
func (*notebook) Read(context.Context) ([]delivery.Report, bool, error) { return nil, true, nil }
func (n *notebook) Close()                                              { n.isClosed.Store(true) }

func (n *notebook) Write(ctx context.Context, r delivery.Report, _ []delivery.Report) error {
	if n.hangs {
		<-ctx.Done()
		return ctx.Err()
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.failures > 0 {
		n.failures--
		return errors.New("connection reset")
	}
	n.reports = append(n.reports, r)
	return nil
}

func (n *notebook) failNext(writes int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.failures = writes
}

func (n *notebook) last(t *testing.T) delivery.Report {
	t.Helper()
	n.mu.Lock()
	defer n.mu.Unlock()
	require.NotEmpty(t, n.reports)
	return n.reports[len(n.reports)-1]
}

// changingPipeline has whatever output it was last given.
type changingPipeline struct {
	delivery.Pipeline
	mu      sync.Mutex
	outputs []*delivery.Output
}

func (p *changingPipeline) Outputs(context.Context) []*delivery.Output {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.outputs
}

func (p *changingPipeline) build() *notebook {
	p.mu.Lock()
	defer p.mu.Unlock()
	target := &notebook{}
	p.outputs = []*delivery.Output{{Target: target}}
	return target
}

// script is an input that ends when it has run.
type script func()

func (script) Settings() delivery.Settings { return delivery.Settings{} }

func (s script) Drive(context.Context, *delivery.Engine) error {
	s()
	return nil
}

func (p *changingPipeline) run(t *testing.T, input script) {
	t.Helper()
	engine := &delivery.Engine{Pipeline: p, Log: silence{}, Metrics: delivery.NoMetrics{}}
	require.NoError(t, engine.Run(t.Context(), input))
}

func TestAnOutputThatIsBuiltLateGetsReports(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pipeline := &changingPipeline{}
		pipeline.run(t, func() {
			time.Sleep(time.Minute)
			target := pipeline.build()
			time.Sleep(3 * time.Second)
			require.True(t, target.last(t).IsAlive())
		})
	})
}

func TestAnOutputThatIsBuiltJustBeforeTheEndLearnsOfIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pipeline := &changingPipeline{}
		var target *notebook
		pipeline.run(t, func() {
			time.Sleep(time.Millisecond)
			target = pipeline.build()
		})
		require.Equal(t, delivery.Stopped, target.last(t).State)
	})
}

func TestReportsMoveToAnOutputThatReplacesAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pipeline := &changingPipeline{}
		first := pipeline.build()
		pipeline.run(t, func() {
			time.Sleep(time.Minute)
			second := pipeline.build()
			time.Sleep(time.Minute)
			require.True(t, second.last(t).IsAlive())
			require.False(t, first.last(t).IsAlive())
			require.True(t, first.isClosed.Load())
		})
	})
}

func TestTheLastReportOutlivesABrokenConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pipeline := &changingPipeline{}
		target := pipeline.build()
		pipeline.run(t, func() {
			time.Sleep(time.Second)
			target.failNext(1)
		})
		require.Equal(t, delivery.Stopped, target.last(t).State)
	})
}

func TestATargetThatIsDownHoldsNoStopUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pipeline := &changingPipeline{}
		pipeline.build().failNext(1000)
		start := time.Now()
		pipeline.run(t, func() { time.Sleep(time.Second) })
		require.Less(t, time.Since(start), 2*time.Second)
	})
}

func TestATargetThatHangsHoldsAStopUpOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pipeline := &changingPipeline{}
		pipeline.build().hangs = true
		start := time.Now()
		pipeline.run(t, func() { time.Sleep(time.Second) })
		require.Less(t, time.Since(start), 5*time.Second)
	})
}
