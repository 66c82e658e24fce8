package release

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/tests/internal/rig"
)

// A model that passes proves little unless it fails on an engine that is wrong.
func TestTheDeliveryModelFindsPlantedFaults(t *testing.T) {
	t.Parallel()
	// rapid words a failure otherwise if the goroutines take another course when it plays that again. This is in both.
	const anyViolation = "reproduce, specify"
	for name, plant := range map[string]struct{ file, right, wrong, finding string }{
		"repeats are stored":        {"arrange.go", "|| o.NeverRetried {", "|| true {", "and should hold"},
		"halves keep arrival order": {"arrange.go", "slices.Compare(a.rank, b.rank)", "0", "and should hold"},
		"a buffer is trusted":       {"deliver.go", "s.Pipeline.Vouch(s.outputs)", "error(nil)", "and should hold"},
		"a lost commit is believed": {"keeper.go", "found.Token == w.End.Token", `found.Token != ""`, anyViolation},
		"a pending commit is told":  {"defer.go", "return k.surelyHeld(), nil", "return k.held.Checkpoint, nil", "the source was told"},
		"the source is told first":  {"deliver.go", "k := t.keepers[0]", "k := t.keepers[0]; _ = s.source.Confirm(ctx, w.End)", "the source was told"},
	} {
		t.Run(name, func(t *testing.T) {
			dir, path := t.TempDir(), filepath.Join(rig.Root(), "internal/delivery", plant.file)
			require.Contains(t, rig.Read(t, path), plant.right)
			planted := rig.Write(t, filepath.Join(dir, plant.file), strings.ReplaceAll(rig.Read(t, path), plant.right, plant.wrong))
			overlay, err := json.Marshal(map[string]map[string]string{"Replace": {path: planted}})
			require.NoError(t, err)
			model := rig.In(t, rig.Root(), nil, "go", "test", "-vet=off", "-overlay", rig.Write(t, filepath.Join(dir, "overlay.json"), string(overlay)),
				"./internal/delivery", "-run", "EveryStore|NoPosition", "-failfast", "-rapid.shrinktime=1ms")
			model.Patience = 3
			model.Fails(t, plant.finding)
		})
	}
}
