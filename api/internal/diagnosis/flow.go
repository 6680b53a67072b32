package diagnosis

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/topology"
)

const (
	// settled is how many seconds an executor's metrics must cover before they are used. Rates are erratic at a start.
	settled = 3
	// saturated is the share of its time from which an executor counts as fully busy.
	saturated = 0.85
	// paused is the share of its time spent waiting from which a spout counts as under backpressure.
	paused = 0.25
	// queued is how many seconds' worth of pending records show that they are piling up.
	queued = 3
	// An executor is overloaded if it gets skewed times as many tuples as the average of its peers. A key is hot if it
	// has at least the dominant share of those tuples.
	skewed   = 1.5
	dominant = 0.3
)

// load is how a component's work is spread over its executors.
type load struct {
	id        string
	executors []metrics.Executor
	// busiest is the zero value if there are no executors.
	busiest metrics.Executor
}

func (e *analysis) loadOf(component string) load {
	l := load{id: component, executors: slices.DeleteFunc(slices.Clone(e.Executors[component]), func(p metrics.Executor) bool { return p.Seconds < settled })}
	l.busiest = greatest(l.executors, func(p metrics.Executor) float64 { return p.Busy })
	return l
}

// others is the mean of a measure over all executors but one, or 0 if that is alone.
func (l load) others(but metrics.Executor, measure func(metrics.Executor) float64) (mean float64) {
	for _, p := range l.executors {
		if p.Executor != but.Executor {
			mean += measure(p) / float64(len(l.executors)-1)
		}
	}
	return mean
}

func busy(p metrics.Executor) float64     { return p.Busy }
func executes(p metrics.Executor) float64 { return plusTasks(metrics.Task{}, p).ExecuteRate }

// flow finds, for each spout under backpressure, the bolt that causes it.
func (e *analysis) flow() {
	type wait struct {
		spout, culprit string
		stats          metrics.Executor
		busiest        load
	}
	var waits []wait
	for _, c := range e.Spec.Spouts {
		own := e.loadOf(c.ID)
		w := wait{spout: c.ID, stats: greatest(own.executors, metrics.Executor.Blocked)}
		var bolts []load
		for _, b := range e.downstream(c.ID, nil) {
			bolts = append(bolts, e.loadOf(b.ID))
		}
		w.busiest = greatest(bolts, func(l load) float64 { return l.busiest.Busy })
		// With checkpoints, records are pending however fast the bolts are.
		pilesUp := w.stats.Seconds > 0 && !e.Spec.Checkpoints() && float64(e.Components[c.ID].Pending) > queued*e.total(c.ID).AckRate
		if held := w.stats.Blocked() >= paused; held || pilesUp {
			w.culprit = e.culprit(c.ID, w.stats, bolts, w.busiest)
			if held {
				waits = append(waits, w)
			}
		}
		if own.busiest.Busy >= saturated && e.total(c.ID).EmitRate > 0 && w.stats.Blocked() < paused && w.culprit == "" && !e.faulty[c.ID] {
			e.find(false, types.FindingBottleneck, c.ID, "%s limits the throughput: it spends %s of its time in Next, and the bolts keep up", c.ID, percent(own.busiest.Busy))
		}
	}
	for _, w := range waits {
		if !e.found(types.FindingPaused, w.spout) {
			e.pause(w.spout, w.culprit, w.stats, w.busiest)
		}
	}
	for _, c := range e.Spec.Bolts {
		l := e.loadOf(c.ID)
		most := greatest(l.executors, executes)
		if share := e.hotShare(l, most); share >= dominant && len(l.executors) > 1 && !e.found(types.FindingHotKey, c.ID) {
			e.find(false, types.FindingHotKey, c.ID, "%s has a hot key: %s is %s of its tuples, and goes to task %d, which is busy %s of the time",
				c.ID, keyText(most.Hottest), percent(share), most.Hottest.Task, percent(most.Busy))
		}
	}
}

// culprit returns the bolt that a spout waits for, or "". It adds a finding about that bolt, unless there is one already.
func (e *analysis) culprit(spout string, stats metrics.Executor, bolts []load, busiest load) string {
	if i := slices.IndexFunc(bolts, func(l load) bool { return e.faulty[l.id] }); i >= 0 {
		return bolts[i].id
	}
	if busiest.busiest.Busy >= saturated {
		if !e.found(types.FindingBottleneck, busiest.id) {
			e.bottleneck(busiest)
		}
		return busiest.id
	}
	// A bolt that works on held tuples elsewhere looks idle.
	holder := greatest(bolts, func(l load) float64 { return float64(e.Components[l.id].Held) }).id
	held := e.Components[holder].Held
	if stats.ForAcks < paused || held == 0 || 2*held < e.Components[spout].Pending {
		return ""
	}
	if !e.found(types.FindingBottleneck, holder) {
		e.trouble(types.FindingBottleneck, holder, "%s is the bottleneck: it holds %s, and acks %s a second", holder, counted(held, "tuple"), number(e.total(holder).AckRate))
	}
	return holder
}

func (e *analysis) bottleneck(l load) {
	p, c := l.busiest, e.Spec.Component(l.id)
	cost := ""
	if rate := executes(p); rate >= 0.01 {
		cost = fmt.Sprintf(", at %v a tuple", rounded(time.Duration(p.Busy/rate*float64(time.Second))))
	}
	text := fmt.Sprintf("%s is the bottleneck: it is busy %s of the time%s", l.id, percent(p.Busy), cost)
	uneven := len(l.executors) > 1 && p.Busy >= skewed*l.others(p, busy)
	if uneven {
		text = fmt.Sprintf("%s is the bottleneck: task %d is busy %s of the time%s, and the others %s", l.id, e.busiestTask(p), percent(p.Busy), cost, percent(l.others(p, busy)))
	}
	share := e.hotShare(l, p)
	if share == 0 && !uneven {
		text += "; " + e.remedy(c)
	}
	e.trouble(types.FindingBottleneck, l.id, "%s", text)
	if share > 0 {
		e.trouble(types.FindingHotKey, l.id, "%s has a hot key: %s is %s of its tuples, and goes to task %d; more tasks would not help, so aggregate that key's tuples in an earlier bolt",
			l.id, keyText(p.Hottest), percent(share), p.Hottest.Task)
	}
}

func (e *analysis) remedy(c *topology.Component) string {
	spreads := func(in topology.Input) bool { return in.Grouping != topology.Global && in.Grouping != topology.All }
	if !slices.ContainsFunc(c.Inputs, spreads) {
		return "with its grouping, more tasks would not share the work, so make it faster"
	}
	return "make it faster, or give it more executors with `gale rebalance`"
}

// busiestTask returns the id of the task that executes most in an executor.
func (e *analysis) busiestTask(p metrics.Executor) int {
	place := slices.Index(p.Tasks, greatest(p.Tasks, func(t metrics.Task) float64 { return t.ExecuteRate }))
	if all := e.Spec.Executors(); p.Executor < len(all) {
		return all[p.Executor].FirstTask + max(place, 0)
	}
	return 0
}

// hotShare returns the part of a component's tuples that have an executor's commonest key, or 0 if that key is not hot.
func (e *analysis) hotShare(l load, p metrics.Executor) float64 {
	switch {
	case p.Hottest == nil || p.Hottest.Share < dominant || executes(p) == 0:
		return 0
	case len(l.executors) == 1 && p.Hottest.Share < 2*dominant, executes(p) < skewed*l.others(p, executes):
		return 0
	}
	return p.Hottest.Share * executes(p) / e.total(l.id).ExecuteRate
}

func keyText(hot *metrics.HotKey) string {
	if len(hot.Key) == 1 {
		return hot.Key[0]
	}
	return "(" + strings.Join(hot.Key, ", ") + ")"
}

// pause says why a spout waits.
func (e *analysis) pause(spout, culprit string, p metrics.Executor, busiest load) {
	limit := e.Spec.Config.MaxPending
	text, trouble := fmt.Sprintf("%s is paused %s of the time: ", spout, percent(p.Blocked())), true
	switch mostly := max(p.ForCredit, p.ForAcks, p.ForCheckpoint); {
	case mostly == p.ForCredit:
		text += "the queues downstream are full (backpressure)"
	case mostly == p.ForCheckpoint && limit > 0:
		text += fmt.Sprintf("max_pending allows only %s to wait for a checkpoint", counted(limit, "record"))
	case mostly == p.ForCheckpoint:
		text += "it has reached the limit of records that can wait for a checkpoint"
	case limit > 0:
		text += fmt.Sprintf("it is at its max_pending of %s", number(float64(limit)))
	default:
		text += "it has reached the limit of pending records"
	}
	switch {
	case culprit != "":
		text += ", because of " + culprit
	case p.ForCheckpoint >= paused:
	case limit > 0 && p.ForAcks >= paused:
		text += ", though no bolt is fully busy; raise max_pending, or remove it"
	case e.total(spout).EmitRate+e.total(spout).AckRate == 0:
		text += ", and no records are moving"
	default:
		trouble = false
		text += fmt.Sprintf("; no bolt is fully busy (the busiest is %s, at %s), so the limit is the CPU or the network", busiest.id, percent(busiest.busiest.Busy))
	}
	e.find(trouble, types.FindingPaused, spout, "%s", text)
}
