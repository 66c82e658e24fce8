package bench

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/tests/internal/rig"
)

// shares profiles the whole machine during one run of varve.
type shares struct{ total, idle float64 }

// machineTime is in seconds, summed over the processors. Linux counts it in hundredths.
func machineTime(b *testing.B) (now shares) {
	const idle, waitingForDisk, counted = 3, 4, 8
	for i, field := range strings.Fields(rig.Read(b, "/proc/stat"))[1 : 1+counted] {
		ticks, err := strconv.ParseFloat(field, 64)
		require.NoError(b, err)
		now.total += ticks / 100
		if i == idle || i == waitingForDisk {
			now.idle += ticks / 100
		}
	}
	return now
}

// addShares says where the machine's time has gone since the start of a process that has just ended.
func (f *figures) addShares(b *testing.B, name string, start shares, process *rig.Process) {
	end := machineTime(b)
	total, idle := end.total-start.total, end.idle-start.idle
	_, own := process.Usage()
	servers := total - idle - own.Seconds()
	f.add(name+": percent of the machine that is varve's", 100*own.Seconds()/total)
	f.add(name+": percent that is the servers'", 100*servers/total)
}

// profile is run, and adds the shares.
func (f *figures) profile(b *testing.B, name string, pipeline *rig.Pipeline) (seconds, memory float64) {
	start := machineTime(b)
	process, seconds := runProcess(b, pipeline)
	f.addShares(b, name, start, process)
	return seconds, peakMemory(process)
}
