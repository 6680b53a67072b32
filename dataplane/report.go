package dataplane

import (
	"reflect"
	"time"

	"github.com/galestream/gale/dataplane/internal/inspect"
	"github.com/galestream/gale/dataplane/internal/system"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/metrics"
)

// heartbeatEvery is how often a report is sent if nothing in it has changed.
const heartbeatEvery = 2 * time.Second

// keepReporting starts fast, since someone is probably watching a new worker.
func (w *worker) keepReporting() {
	for n := 0; ; n++ {
		next := backoff.Beat(time.Now(), backoff.Delay(n/8, inspect.ReportEvery/8, inspect.ReportEvery))
		if !system.Sleep(w.ctx, w.System, time.Until(next)) {
			return
		}
		w.report()
	}
}

func (w *worker) report() {
	w.reportMu.Lock()
	defer w.reportMu.Unlock()
	now := time.Now()
	report := control.Report{Identity: w.Identity, Serial: w.lastReport.Serial, Errors: w.Errors.All(), Outages: w.links.Outages()}
	if r := w.current.Load(); r != nil {
		report.Epoch = r.Number
		report.StateMemory = r.Budget.Limit()
		report.Components = r.metrics(now)
		report.Executors = r.rates()
		report.Checkpoints = r.guarantee.Checkpoints()
	}
	if reflect.DeepEqual(report, w.lastReport) && now.Sub(w.lastReportAt) < heartbeatEvery-inspect.ReportEvery/2 {
		return
	}
	report.Serial++
	w.lastReport, w.lastReportAt = report, now
	w.Cluster.Report(w.ctx, report)
}

// metrics sums the executors' by component.
func (r *run) metrics(now time.Time) map[string]metrics.Component {
	sums := map[string]metrics.Component{}
	for e := range r.executors {
		if c := e.Component; c != nil {
			sums[c.ID] = sums[c.ID].Plus(e.Metrics(now))
		}
	}
	return sums
}

// rates lists those of the executors that have any yet.
func (r *run) rates() (all []metrics.Executor) {
	for e := range r.executors {
		if rates := e.Rates(); rates != nil {
			all = append(all, *rates)
		}
	}
	return all
}
