package delivery

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/varve-cdc/varve/internal/fault"
)

const (
	// reportInterval is how often a process tells the targets that it is alive, and silentTime when it no longer counts as that.
	reportInterval = 5 * time.Second
	silentTime     = 30 * time.Second
	// reportTime bounds the writing of one, for which windows wait. reportPause lets a state that passes quickly go unwritten.
	reportTime  = 3 * time.Second
	reportPause = 250 * time.Millisecond
)

// Report is what a process says of itself, for whoever cannot reach it. Its JSON is a stored format.
type Report struct {
	// ID tells it from other processes, and Process names it for people.
	ID      string `json:"id"`
	Process string `json:"process"`
	State   State  `json:"state"`
	// Cause says what it waits for, or why it has stopped. Failed means that this was an error.
	Cause  string `json:"cause,omitempty"`
	Failed bool   `json:"failed,omitempty"`
	// Since is when the state began, and At when this was said.
	Since      time.Time `json:"since"`
	At         time.Time `json:"at"`
	LagSeconds float64   `json:"lag_seconds"`
}

// IsAlive reports whether the process has neither stopped nor fallen silent.
func (r Report) IsAlive() bool { return r.State != Stopped && time.Since(r.At) < silentTime }

// IsOverdue reports whether the next report should have come by now.
func (r Report) IsOverdue() bool { return time.Since(r.At) > 2*reportInterval }

// NewestFirst orders reports.
func NewestFirst(a, b Report) int { return b.At.Compare(a.At) }

// Diarist is a Target that keeps reports.
type Diarist interface {
	Diary(replication string) Diary
}

// Diary holds the last report of each of a replication's processes.
type Diary interface {
	// Read also reports whether Write may be called: a session has made a place for our state, and no later release has used it.
	Read(ctx context.Context) (reports []Report, takesReports bool, err error)
	// Write replaces the report with the same ID, and deletes the obsolete ones.
	Write(ctx context.Context, r Report, obsolete []Report) error
	Close()
}

// reporter tells the metrics and the targets how an engine is doing.
type reporter struct {
	*Engine
	id, process string
	working     sync.WaitGroup
	// finished is closed once last is set.
	finished chan struct{}
	last     Report
}

// startReporting returns what ends it, with the last report.
func (e *Engine) startReporting(ctx context.Context) (finish func(cause string, failed bool)) {
	host, _ := os.Hostname() // The process's number says something without it.
	r := &reporter{
		Engine:   e,
		id:       strings.ToLower(rand.Text()),
		process:  fmt.Sprintf("%d on %s", os.Getpid(), host),
		finished: make(chan struct{}),
	}
	ctx, cancel := context.WithCancel(ctx)
	r.working.Go(func() { r.showMetrics(ctx) })
	r.working.Go(func() { r.followOutputs(ctx) })
	return func(cause string, failed bool) {
		now := time.Now()
		r.last = Report{ID: r.id, Process: r.process, State: Stopped, Cause: cause, Failed: failed, Since: now, At: now}
		close(r.finished)
		cancel()
		r.working.Wait()
	}
}

// followOutputs keeps a diary in each output. It looks again and again, and once more at the
// end, since an output is built late on a busy machine, and anew when its config is reloaded.
func (r *reporter) followOutputs(ctx context.Context) {
	followed := map[*Output]context.CancelCauseFunc{}
	look := func() {
		outputs := r.Pipeline.Outputs(ctx)
		for output, stop := range followed {
			if !slices.Contains(outputs, output) {
				stop(errOutputGone)
				delete(followed, output)
			}
		}
		for _, output := range outputs {
			if followed[output] == nil {
				followed[output] = r.startDiary(ctx, output)
			}
		}
	}
	look()
	for fault.Sleep(ctx, time.Second) == nil {
		look()
	}
	look()
}

// errOutputGone ends a diary without a last report.
var errOutputGone = errors.New("the output is gone")

func (r *reporter) startDiary(ctx context.Context, output *Output) (stop context.CancelCauseFunc) {
	diarist, ok := output.Target.(Diarist)
	if !ok {
		return func(error) {}
	}
	w := &diaryWriter{diary: diarist.Diary(r.Settings.Name), output: output}
	ctx, stop = context.WithCancelCause(ctx)
	r.working.Go(func() {
		defer w.diary.Close()
		r.keepDiary(ctx, w)
		if errors.Is(context.Cause(ctx), errOutputGone) {
			return
		}
		<-r.finished
		w.writeLast(context.WithoutCancel(ctx), r.last)
	})
	return stop
}

func (r *reporter) current() Report {
	report, _ := r.Health.Watch()
	report.ID = r.id
	report.Process = r.process
	report.At = time.Now()
	report.LagSeconds = r.Health.lag().Round(100 * time.Millisecond).Seconds()
	return report
}

func (r *reporter) showMetrics(ctx context.Context) {
	for ctx.Err() == nil {
		_, changed := r.Health.Watch()
		r.Metrics.ShowHealth(r.current())
		awaitChange(ctx, changed, time.Second)
	}
}

func (r *reporter) keepDiary(ctx context.Context, w *diaryWriter) {
	for fault.Sleep(ctx, reportPause) == nil {
		_, changed := r.Health.Watch()
		interval := reportInterval
		if !w.write(ctx, r.current) {
			interval = time.Second
		}
		awaitChange(ctx, changed, interval)
	}
}

func awaitChange(ctx context.Context, changed <-chan struct{}, atMost time.Duration) {
	select {
	case <-changed:
	case <-time.After(atMost):
	case <-ctx.Done():
	}
}

// diaryWriter writes to one target. It says nothing of failures, which the sessions meet too.
type diaryWriter struct {
	diary  Diary
	output *Output
	// isOpen is set once the target takes reports.
	isOpen   bool
	obsolete []Report
	// isRefused is set by a wrong password, which must not be tried until the account is locked.
	isRefused bool
}

// write takes the report once it is its turn. It reports whether that is stored.
func (w *diaryWriter) write(ctx context.Context, report func() Report) bool {
	if w.isRefused || !w.isOpen && !w.open(ctx) {
		return false
	}
	w.output.inUse.Lock()
	defer w.output.inUse.Unlock()
	ctx, cancel := context.WithTimeout(ctx, reportTime)
	defer cancel()
	if err := w.diary.Write(ctx, report(), w.obsolete); err != nil {
		w.isRefused = fault.CodeOf(err) == fault.Login
		return false
	}
	w.obsolete = nil
	return true
}

// writeLast tries more than once, since no later report makes up for this one. An idle
// connection may have died, or the report that the stop interrupted may be in its way.
func (w *diaryWriter) writeLast(ctx context.Context, last Report) {
	const attempts = 3
	// That is enough to open the diary and write once. A target that hangs is not asked twice.
	ctx, cancel := context.WithTimeout(ctx, 2*reportTime)
	defer cancel()
	start := time.Now()
	for range attempts {
		if w.write(ctx, func() Report { return last }) || time.Since(start) >= reportTime {
			return
		}
	}
}

// open keeps the last stop before this start, so that a restart does not hide its cause.
func (w *diaryWriter) open(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, reportTime)
	defer cancel()
	earlier, takesReports, err := w.diary.Read(ctx)
	w.isRefused = fault.CodeOf(err) == fault.Login
	ended := slices.DeleteFunc(earlier, Report.IsAlive)
	slices.SortFunc(ended, NewestFirst)
	w.obsolete = ended[min(1, len(ended)):]
	w.isOpen = takesReports && err == nil
	return w.isOpen
}
