package prom

import (
	"strconv"

	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/internal/state"
)

// collect gives the worker's own counts, which are reset when its tasks restart. Those of the whole topology would
// fall at a rollback, which Prometheus would take for a restart from zero.
func (w Worker) collect(s series) {
	s = s.with("topology", w.Spec.Name).with("worker", strconv.Itoa(w.ID))
	s.gauge("worker_up", "Whether a worker's process is running.", oneIf(w.Report != nil))
	s.counter("worker_starts_total", "How often a worker's process has been started.", float64(w.Starts))
	if w.Report == nil {
		return
	}
	s.gauge("state_memory_limit_bytes", "How much of its state a worker may keep in memory.", float64(w.Report.StateMemory))
	executors := map[string][]metrics.Executor{}
	for _, p := range w.Report.Executors {
		executors[p.Component] = append(executors[p.Component], p)
	}
	for c := range w.Spec.Components() {
		f, here := w.Report.Components[c.ID]
		if !here {
			continue
		}
		s := s.with("component", c.ID)
		component(s, f)
		shares(s, executors[c.ID])
		if len(c.Inputs) == 0 {
			spout(s, f, executors[c.ID])
		} else {
			bolt(s, f)
		}
	}
	checkpoints(s, w.Report.Checkpoints)
}

func component(s series, f metrics.Component) {
	s.counter("tuples_emitted_total", "Tuples emitted, replays included.", float64(f.Emitted))
	s.counter("tuples_acked_total", "A spout's records that have been acked, or a bolt's input tuples that it has acked.", float64(f.Acked))
	s.counter("tuples_failed_total", "A spout's records that have failed, or a bolt's input tuples that it has failed.", float64(f.Failed))
	s.gauge("tuples_pending", "A spout's unfinished records, or the tuples that a bolt holds or is to retry.", float64(f.Pending+f.Held+f.Retrying))
	s.gauge("state_memory_bytes", "The memory that a component's managed state takes.", float64(f.StateInMemory))
	s.gauge("state_disk_bytes", "The stored size of the managed state that is only on disk.", float64(f.StateOnDisk))
	if e := f.Time; e != nil && e.Watermark != state.Never && e.Watermark != state.Forever {
		s.gauge("watermark_timestamp_seconds", "How far event time has come.", float64(e.Watermark)/1000)
	}
	for name, n := range f.Counters {
		s.with("name", name).counter("user_total", "A component's own counter.", float64(n))
	}
	for name, value := range f.Gauges {
		s.with("name", name).gauge("user_value", "A component's own gauge, summed over the worker's tasks.", value)
	}
}

func shares(s series, executors []metrics.Executor) {
	if len(executors) == 0 {
		return
	}
	var busy, blocked float64
	for _, p := range executors {
		busy += p.Busy / float64(len(executors))
		blocked += p.Blocked() / float64(len(executors))
	}
	blocked = max(min(blocked, 1-busy), 0)
	for state, share := range map[string]float64{"busy": busy, "blocked": blocked, "idle": max(1-busy-blocked, 0)} {
		s.with("state", state).gauge("time_ratio", "The share of the last few seconds that executors spent in a state, as their mean.", share)
	}
}

func spout(s series, f metrics.Component, executors []metrics.Executor) {
	s.counter("tuples_timed_out_total", "A spout's records that were not acked in time.", float64(f.TimedOut))
	if lag, known := f.Lag(); known {
		s.gauge("lag_records", "The records that a spout has yet to read.", lag)
	}
	var latency metrics.Histogram
	for _, p := range executors {
		latency = latency.Plus(p.AllLatency)
	}
	s.histogram("latency_seconds", "The time from a record's emit to its ack, or to the checkpoint that covers it.", latency)
}

func bolt(s series, f metrics.Component) {
	s.counter("tuples_executed_total", "Tuples that a bolt has been given.", float64(f.Executed))
	s.gauge("state_records", "The values and timers in a bolt's managed state.", float64(f.StateRecords))
	s.gauge("state_bytes", "The size of a bolt's managed state, as it is stored.", float64(f.StateBytes))
}

// checkpoints gives series only for the worker that coordinates the checkpoints.
func checkpoints(s series, c metrics.Checkpoints) {
	if c.Last.IsZero() && c.Aborted == 0 {
		return
	}
	s.counter("checkpoints_aborted_total", "Checkpoints that were aborted.", float64(c.Aborted))
	if !c.Last.IsZero() {
		s.gauge("checkpoint_timestamp_seconds", "When the last checkpoint was committed, or found the same as the one before.", float64(c.Last.UnixMilli())/1000)
		s.gauge("checkpoint_duration_seconds", "How long the last checkpoint took.", c.Took.Seconds())
		s.gauge("checkpoint_written_bytes", "What the last checkpoint added.", float64(c.Written))
	}
}
