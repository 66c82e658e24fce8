package benthos

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/internal/delivery"
)

// A session that started with only the first output could move the source past what the second lacks.
func TestAnInputWaitsForAnOutputThatIsSlowToBuild(t *testing.T) {
	res := service.MockResources()
	synctest.Test(t, func(t *testing.T) {
		h := hubOf(res, "")
		h.setStage(building)
		h.addOutput(&delivery.Output{})
		go func() {
			time.Sleep(time.Hour)
			h.addOutput(&delivery.Output{})
			h.setStage(built)
		}()
		require.Len(t, h.awaitOutputs(t.Context(), time.Now().Add(buildTime)), 2)
	})
}

// Its position would go on without the changes, as when a reload replaces an output resource.
func TestASessionRestartsWhenAnOutputHasLeft(t *testing.T) {
	h := hubOf(service.MockResources(), "")
	known := []*delivery.Output{{}}
	h.addOutput(known[0])
	require.NoError(t, h.vouch(known))
	h.removeOutput(known[0])
	require.ErrorIs(t, h.vouch(known), delivery.ErrRestart)
}
