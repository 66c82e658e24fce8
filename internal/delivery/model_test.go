package delivery_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/varve-cdc/varve/internal/delivery"
)

// The model runs the real engine between a source, a pipeline and stores that
// all misbehave, on a fake clock. After every commit, a store must hold exactly
// the rows that the source has up to the stored position. Those are worked out
// from the source's history alone.

func TestMain(m *testing.M) {
	// The command line can override these, as `make soak` does.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "600", "rapid.nofailfile": "true", "rapid.shrinktime": "2s"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// scenario says what there is to deliver, and what goes wrong.
type scenario struct {
	Seed         uint64
	SnapshotRows int
	InParts      bool
	// Transactions holds the number of changes in each.
	Transactions []int
	BatchSize    int
	Outputs      int
	// Deferring is how many of the outputs are Deferrers.
	Deferring int
	// Overlaps means that the others are Overlappers and Pairers.
	Overlaps bool

	Expands, Reorders, Splits, Repeats, Delays, Drops, Refuses, Buffers bool
	StoresFail, SourceFails, Crashes                                    bool
}

func drawScenario(t *rapid.T) scenario {
	maybe := func(label string) bool { return rapid.Bool().Draw(t, label) }
	return scenario{
		Seed:         rapid.Uint64().Draw(t, "seed"),
		SnapshotRows: rapid.IntRange(0, 8).Draw(t, "snapshot rows"),
		InParts:      maybe("in parts"),
		Transactions: rapid.SliceOfN(rapid.IntRange(1, 6), 1, 12).Draw(t, "transactions"),
		BatchSize:    rapid.IntRange(1, 10).Draw(t, "batch size"),
		Outputs:      rapid.IntRange(1, 3).Draw(t, "outputs"),
		Deferring:    rapid.IntRange(0, 2).Draw(t, "deferring"),
		Overlaps:     maybe("overlaps"),
		Expands:      maybe("expands"),
		Reorders:     maybe("reorders"),
		Splits:       maybe("splits"),
		Repeats:      maybe("repeats"),
		Delays:       maybe("delays"),
		Drops:        maybe("drops"),
		Refuses:      maybe("refuses"),
		StoresFail:   maybe("stores fail"),
		SourceFails:  maybe("source fails"),
		Crashes:      maybe("crashes"),
	}
}

func TestEveryStoreGetsEachChangeOnceAndInOrder(t *testing.T) {
	rapid.Check(t, func(trial *rapid.T) {
		w, err := play(t, drawScenario(trial))
		if err = errors.Join(w.violation, err); err != nil {
			trial.Fatal(err)
		}
		for _, store := range w.stores {
			if store.held.Position != w.lastPosition() {
				trial.Fatalf("%s ends at %q, and the source at %q", store.Place(), store.held.Position, w.lastPosition())
			}
		}
	})
}

func TestNoPositionIsStoredAheadOfBufferedRows(t *testing.T) {
	rapid.Check(t, func(trial *rapid.T) {
		s := drawScenario(trial)
		s.Buffers = true
		w, err := play(t, s)
		if w.violation != nil {
			trial.Fatal(w.violation)
		}
		if !errors.Is(err, delivery.ErrAcknowledgedEarly) {
			trial.Fatalf("a buffer was not refused: %v", err)
		}
	})
}

// world is what outlives a crash.
type world struct {
	scenario
	stores []*store

	mu     sync.Mutex
	random *rand.Rand
	// confirmed is the position up to which the source has forgotten its changes.
	confirmed string
	// crash kills the process that runs now.
	process   context.Context
	crash     context.CancelFunc
	violation error
}

// play starts the engine again after each crash, and returns how it ended by itself.
func play(t *testing.T, s scenario) (w *world, ended error) {
	w = &world{scenario: s, random: rand.New(rand.NewPCG(s.Seed, 0))}
	for number := range s.Outputs {
		w.stores = append(w.stores, &store{world: w, number: number})
	}
	synctest.Test(t, func(*testing.T) {
		patience, cancel := context.WithTimeout(context.Background(), 1000*time.Hour)
		defer cancel()
		for crashed := true; crashed; {
			crashed, ended = w.runProcess(patience)
			if patience.Err() != nil {
				ended = errors.New("the engine hangs")
				return
			}
		}
	})
	return w, ended
}

func (w *world) runProcess(ctx context.Context) (crashed bool, err error) {
	ctx, w.crash = context.WithCancel(ctx)
	w.process = ctx
	pipeline := newPipeline(w)
	engine := &delivery.Engine{
		Settings: delivery.Settings{Name: "model", Limits: delivery.Limits{Changes: w.BatchSize, Bytes: 1 << 20}},
		Pipeline: pipeline,
		Log:      silence{},
		Metrics:  delivery.NoMetrics{},
		Stopping: func() bool { return false },
	}
	err = engine.Replicate(ctx, "", func(context.Context) (delivery.Source, error) { return &source{w}, nil })
	crashed = ctx.Err() != nil
	w.crash()
	pipeline.busy.Wait()
	return crashed, err
}

// sometimes is true about one time in n, if the scenario has that kind of trouble.
func (w *world) sometimes(enabled bool, n int) bool { return enabled && w.below(n) == 0 }

func (w *world) below(n int) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.random.IntN(n)
}

// dawdle may take longer than any timer that the engine could have.
func (w *world) dawdle() {
	if w.sometimes(w.Delays, 3) {
		time.Sleep(time.Duration(w.below(120_000)) * time.Millisecond)
	}
}

func (w *world) violate(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.violation == nil {
		w.violation = fmt.Errorf(format, args...)
	}
}

type silence struct{}

func (silence) Info(string) {}
func (silence) Warn(string) {}
