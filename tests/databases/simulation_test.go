//go:build odbc

package databases

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/varve-cdc/varve/tests/internal/rig"
)

// simulation brings one fault after another over a route that is at work.
type simulation struct {
	*route
	running []*rig.Process
}

// VARVE_FAULTS is the faults in a run, and VARVE_SEEDS the runs on each route.
func TestFaultsChangeNoLog(t *testing.T) {
	t.Parallel()
	for seed := range uint64(rig.Setting("VARVE_SEEDS", 1)) {
		for i, name := range routes {
			t.Run(fmt.Sprint(name, " ", seed), func(t *testing.T) {
				t.Parallel()
				s := &simulation{route: newRoute(t, name, seed*10+uint64(i))}
				s.running = make([]*rig.Process, len(s.stages))
				s.simulate(rig.Setting("VARVE_FAULTS", 6))
			})
		}
	}
}

func (s *simulation) simulate(count int) {
	s.calm.Run(s.T)
	s.finish()
	s.shake(count, s.faults())
	s.compare()
}

func (s *simulation) shake(count int, faults map[string]func(stage int)) {
	var deck []string
	for range count {
		if len(deck) == 0 {
			deck = slices.Sorted(maps.Keys(faults))
			s.random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		s.work()
		s.Log("fault:", deck[0])
		faults[deck[0]](s.random.IntN(len(s.stages)))
		deck = deck[1:]
	}
	s.finish()
}

func (s *simulation) compare() {
	s.calm.Run(s.T)
	if s.lake != nil {
		s.lake.CheckAgainst(s.T, "pyiceberg", s.calmLog, "commit_timestamp", "ddl_timestamp")
	}
	if s.log == nil {
		return
	}
	want := dump(s.T, s.calmLog, "history")
	require.Equal(s.T, want, dump(s.T, s.log, "history"), "the log differs")
	if s.copies {
		require.Equal(s.T, dump(s.T, s.calmLog, "replica"), dump(s.T, s.log, "replica"), "the copy differs")
	}
	if s.sourceCluster != nil {
		s.Log("fault: the source is restored")
		restore := s.sourceCluster.Backup(s.T)
		s.sourceCluster.DB("src").Run(s.T, "ALTER TABLE "+s.someTable()+" ADD undone int")
		s.finish()
		want = dump(s.T, s.log, "history")
		restore()
		s.stages[0].Refused(s.T, "gap", "restored")
		require.Equal(s.T, want, dump(s.T, s.log, "history"))
	}
}

func (s *simulation) someTable() string {
	if only := s.calm.Input["tables"].([]string)[0]; only != "public.*" {
		return only
	}
	return s.sourceCluster.DB("src").Rows(s.T, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'")[0]
}

// work returns while the route is in the middle of a backlog.
func (s *simulation) work() {
	for i, stage := range s.stages {
		if s.running[i] == nil {
			stage.Input["batch"] = cfg{"changes": 1 + s.random.IntN(6)}
			s.running[i] = stage.Follow(s.T)
		}
	}
	position := func() string {
		if s.log == nil {
			time.Sleep(10 * time.Millisecond)
			return s.lake.Version("change_log_position")
		}
		rows, _ := s.log.Try(`SELECT SUM(complete_through) FROM history.change_log_position`) // A server may be starting.
		return strings.Join(rows, "")
	}
	for before := position(); position() == before; {
		resume := s.sourceProxy.Stall()
		s.write()
		resume()
		for deadline := time.Now().Add(time.Second); position() == before && time.Now().Before(deadline); {
			for _, process := range s.running {
				process.Alive(s.T)
			}
		}
	}
	time.Sleep(time.Duration(s.random.IntN(10000)) * time.Microsecond)
}

func (s *simulation) kill(stage int) {
	if process := s.running[stage]; process != nil {
		process.Alive(s.T)
		process.Kill()
	}
	s.running[stage] = nil
}

// finish brings the target up to date.
func (s *simulation) finish() {
	for i, stage := range s.stages {
		s.kill(i)
		stage.Input["batch"] = cfg{}
		stage.Run(s.T)
	}
}

func (s *simulation) faults() map[string]func(stage int) {
	pause := func(most int) { time.Sleep(time.Duration(s.random.IntN(most)) * time.Millisecond) }
	faults := map[string]func(int){
		"SIGKILL":                s.kill,
		"SIGTERM":                func(stage int) { s.running[stage].Stop(s.T); s.running[stage] = nil },
		"a frozen process wakes": s.freeze,
	}
	for side, proxy := range map[string]*rig.Proxy{"source": s.sourceProxy, "target": s.targetProxy} {
		if proxy != nil {
			faults["the "+side+"'s connections are cut"] = func(int) { defer proxy.Down()(); pause(200) }
			faults["the "+side+"'s connections stall"] = func(int) { defer proxy.Stall()(); pause(1500) }
		}
	}
	for side, cluster := range map[string]*rig.Postgres{"source": s.sourceCluster, "target": s.targetCluster} {
		if cluster != nil {
			faults["the "+side+" crashes"] = func(int) { cluster.Crash(s.T) }
		}
	}
	if s.lake != nil {
		s.addLakeFaults(faults, pause)
		return faults
	}
	if s.targetProxy != nil {
		faults["a commit gets no reply"] = func(int) { s.targetProxy.LoseCommits.Store(int32(1 + s.random.IntN(2))) }
	} else {
		faults["the disk is full"] = s.fillDisk
	}
	if _, isStandIn := s.log.(*server); !isStandIn && len(s.stages) == 1 {
		faults["the target is restored"] = s.restoreTarget
	}
	return faults
}

func (s *simulation) addLakeFaults(faults map[string]func(int), pause func(most int)) {
	faults["SIGKILL amid a commit"] = func(stage int) {
		before := s.lake.Version("change_log_state_shop")
		s.write()
		for deadline := time.Now().Add(2 * time.Second); s.lake.Version("change_log_state_shop") == before && time.Now().Before(deadline); {
			time.Sleep(2 * time.Millisecond)
		}
		pause(20)
		s.kill(stage)
	}
	if gate := s.lake.Gate; gate != nil {
		faults["the catalog and the store are down"] = func(int) { defer gate.Down()(); s.write(); pause(1000) }
		faults["a commit gets no reply"] = func(int) { gate.LoseReplies.Store(int32(1 + s.random.IntN(4))) }
	}
}

// freeze lets a second process take over from one that then wakes. Either may be refused.
func (s *simulation) freeze(stage int) {
	frozen := s.running[stage]
	frozen.Signal(syscall.SIGSTOP)
	standby := s.stages[stage].Follow(s.T)
	s.write()
	time.Sleep(1500 * time.Millisecond)
	frozen.Signal(syscall.SIGCONT)
	s.write()
	time.Sleep(400 * time.Millisecond)
	for _, process := range []*rig.Process{frozen, standby} {
		if process.Ended() {
			require.Regexp(s.T, "another process|newer process", process.Fails(s.T))
		}
		process.Kill()
	}
	s.running[stage] = nil
}

func (s *simulation) fillDisk(int) {
	s.kill(0)
	s.write()
	limited := rig.Start(s.T, nil, "sh", "-c", fmt.Sprintf(`ulimit -f %d; exec "$0" run "$1"`, 70+s.random.IntN(100)), rig.Binary(s.T), s.stages[0].Config(s.T))
	if limited.Wait(s.T) != 0 {
		limited.Fails(s.T, "full")
	}
}

// restoreTarget runs the pipeline on a backup that lacks some changes. That is a
// gap, unless the source still has them.
func (s *simulation) restoreTarget(int) {
	s.kill(0)
	var backup rig.Database
	if name := unique("backup"); s.targetCluster != nil {
		s.targetCluster.DB("postgres").Run(s.T, "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = 'dst'; CREATE DATABASE "+name+" TEMPLATE dst")
		backup = s.targetCluster.DB(name)
	} else {
		file := rig.NewSQLite(s.T)
		rig.Rows(s.T, s.log, "VACUUM INTO '"+file.Path+"'")
		backup = file
	}
	const progress = "SELECT sum(complete_through) FROM history.change_log_position"
	held := rig.Count(backup, progress)
	for rig.Count(s.log, progress) == held {
		s.write()
		s.finish()
	}
	// A long last commit can outlast the server's short patience, and go unconfirmed.
	s.finish()
	restored := *s.stages[0]
	if restored.Output = (cfg{"changelog_sql": cfg{"dsn": backup.DSN(), "run_id": "shop"}}); s.forgets {
		restored.Refused(s.T, "gap")
		require.Equal(s.T, held, rig.Count(backup, progress))
		return
	}
	restored.Run(s.T)
	require.Equal(s.T, dump(s.T, s.log, "history"), dump(s.T, backup, "history"), "the log differs after a restore")
}

// plants are faults in the product, each as a file, its text, and what replaces that.
var plants = [][3]string{
	{"inputs/postgres/decode.go", "d.tx.ordinal <= d.tx.stored", "d.tx.ordinal <= d.tx.stored+min(1, d.tx.stored&1)"},
	{"inputs/postgres/decode.go", "d.tx.stored = d.Ordinal", "d.tx.stored = 0"},
	{"internal/delivery/deliver.go", "k := t.keepers[0]", "k := t.keepers[0]; _ = s.source.Confirm(ctx, w.End)"},
	{"internal/source/poll/stream.go", "c.place > sentPlace", "c.place >= sentPlace"},
}

// VARVE_PLANTS is how many of the plants are tried. Each takes a build and a simulation, so `make soak` sets it.
func TestTheSimulationFindsPlantedFaults(t *testing.T) {
	t.Parallel()
	for _, plant := range plants {
		require.Contains(t, rig.Read(t, filepath.Join(rig.Root(), plant[0])), plant[1], "the code has moved on from a plant")
	}
	for i, plant := range plants[:min(len(plants), rig.Setting("VARVE_PLANTS", 0))] {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Parallel()
			dir, path := t.TempDir(), filepath.Join(rig.Root(), plant[0])
			overlay, err := json.Marshal(cfg{"Replace": cfg{path: rig.Write(t, filepath.Join(dir, "planted.go"), strings.Replace(rig.Read(t, path), plant[1], plant[2], 1))}})
			require.NoError(t, err)
			build := rig.In(t, rig.Root(), []string{"CGO_ENABLED=0"}, "go", "build", "-trimpath", "-overlay", rig.Write(t, filepath.Join(dir, "overlay.json"), string(overlay)), "-o", filepath.Join(dir, "varve"), ".")
			build.Patience = 5
			build.Succeeds(t)
			route := map[bool]string{false: "postgres_to_postgres", true: "sqlserver_to_postgres"}[strings.Contains(plant[0], "poll")]
			simulation := rig.Start(t, []string{"VARVE_BIN=" + filepath.Join(dir, "varve"), "VARVE_FAULTS=20", "VARVE_SEEDS=3"}, os.Args[0], "-test.run", "TestFaultsChangeNoLog/"+route, "-test.failfast", "-test.parallel", "1")
			simulation.Patience = 3
			require.Regexp(t, "the (log|copy) differs|varve stopped", simulation.Fails(t, "fault:"))
		})
	}
}
