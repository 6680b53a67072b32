package storm

import (
	"slices"
	"strings"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/topology"
)

// allTime is the one window that Gale has counts for.
const allTime = ":all-time"

// live lists the topologies that Storm would: those that have not ended, or still have workers.
func (v View) live() []*fsm.Topology {
	return slices.DeleteFunc(v.State.All(), (*fsm.Topology).Terminated)
}

// Find returns the topology with an id, or else a name. As in Storm, a killed one is gone once its workers are.
func (v View) Find(id string) *fsm.Topology {
	t := v.State.Topologies[id]
	if t == nil {
		t = v.State.Named(id)
	}
	if t == nil || t.Terminated() && t.Outcome == fsm.Killed {
		return nil
	}
	return t
}

// TopologySummary answers /topology/summary.
func (v View) TopologySummary() Object {
	list := []Object{}
	for _, t := range v.live() {
		list = append(list, v.summary(t))
	}
	return Object{"topologies": list}
}

func (v View) summary(t *fsm.Topology) Object {
	status := t.Status()
	if status == fsm.Starting {
		status = fsm.Active // Storm's status says what is wanted, whatever the workers do.
	}
	var requested, assigned topology.Resources
	for _, e := range t.Spec.Executors() {
		requested = plus(requested, t.Spec.Needs(e.Component))
	}
	for _, w := range t.Workers {
		assigned = plus(assigned, t.Spec.NeedsOf(w.Executors))
	}
	executors, tasks := size(t)
	o := Object{
		"id": t.ID, "encodedId": t.ID, "name": t.Spec.Name, "owner": t.Owner, "status": strings.ToUpper(string(status)), "schedulerInfo": t.Reason,
		"workersTotal": len(t.Workers), "executorsTotal": executors, "tasksTotal": tasks,
		"requestedTotalMem": megabytes(requested), "requestedCpu": percent(requested),
		"assignedTotalMem": megabytes(assigned), "assignedCpu": percent(assigned),
	}
	v.addUptime(o, "uptime", t.Submitted)
	return o
}

// size counts the executors and the tasks of some topologies. As in Storm, that includes the ackers.
func size(topologies ...*fsm.Topology) (executors, tasks int) {
	for _, t := range topologies {
		for _, e := range t.Spec.Executors() {
			executors++
			tasks += e.Tasks
		}
	}
	return executors, tasks
}

// Topology answers /topology/ID, given the API's own answer.
func (v View) Topology(t *fsm.Topology, status types.Topology) Object {
	spouts, bolts := []Object{}, []Object{}
	var emitted, acked, failed uint64
	for _, c := range status.Components {
		o := v.component(c, status.Errors)
		emitted += c.Emitted
		if c.Spout {
			acked += c.Acked
			failed += c.Failed
			o["spoutId"], o["encodedSpoutId"] = c.ID, c.ID
			spouts = append(spouts, o)
		} else {
			o["boltId"], o["encodedBoltId"], o["executed"] = c.ID, c.ID, c.Executed
			bolts = append(bolts, o)
		}
	}
	o, config := v.summary(t), t.Spec.Config
	timeout := time.Duration(config.MessageTimeout).Seconds()
	o["spouts"], o["bolts"], o["workers"], o["msgTimeout"] = spouts, bolts, v.workers(t), timeout
	o["window"], o["windowHint"] = allTime, "All time"
	o["topologyStats"] = []Object{{"window": allTime, "windowPretty": "All time", "emitted": emitted, "acked": acked, "failed": failed}}
	configuration := Object{
		"storm.id": t.ID, "topology.name": t.Spec.Name, "topology.workers": t.Spec.Workers, "topology.acker.executors": t.Spec.Ackers(),
		"topology.message.timeout.secs": timeout, "topology.debug": config.Debug, "topology.max.spout.pending": nil,
	}
	o["configuration"] = configuration
	if config.MaxPending > 0 {
		configuration["topology.max.spout.pending"] = config.MaxPending
	}
	return o
}

func (v View) component(c types.Component, errs []types.TaskError) Object {
	o := Object{
		"executors": c.Executors, "tasks": c.Tasks, "emitted": c.Emitted, "acked": c.Acked, "failed": c.Failed,
		"lastError": "", "errorTime": nil, "errorLapsedSecs": nil,
	}
	if i := slices.IndexFunc(errs, func(e types.TaskError) bool { return e.Component == c.ID }); i >= 0 {
		o["lastError"], o["errorTime"], o["errorLapsedSecs"] = errs[i].Message, errs[i].Time.Unix(), v.secondsSince(errs[i].Time)
	}
	return o
}

// TopologyWorkers answers /topology-workers/ID.
func (v View) TopologyWorkers(t *fsm.Topology) Object {
	list := []Object{}
	for _, w := range v.workers(t) {
		list = append(list, Object{"host": w["host"], "port": w["port"]})
	}
	return Object{"hostPortList": list}
}

// workers lists those that have come up.
func (v View) workers(t *fsm.Topology) []Object {
	list, executors := []Object{}, t.Spec.Executors()
	for _, w := range t.Workers {
		if w.Addr == "" {
			continue
		}
		tasks := map[string]int{}
		for _, id := range w.Executors {
			if e := executors[id]; e.Component != topology.AckerID {
				tasks[e.Component] += e.Tasks
			}
		}
		node, _ := v.State.Node(w.Slot.Node)
		host, port := hostPort("//" + w.Addr)
		list = append(list, Object{
			"topologyId": t.ID, "topologyName": t.Spec.Name, "supervisorId": node.Name, "host": host, "port": port,
			"executorsTotal": len(w.Executors), "componentNumTasks": tasks, "assignedCpu": percent(t.Spec.NeedsOf(w.Executors)),
		})
	}
	return list
}
