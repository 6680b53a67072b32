// Package storm serves the calls of Storm's REST API, with Storm's field names. A metric that Gale does not measure is left out.
package storm

import (
	"fmt"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/topology"
)

// Object is a JSON object of a reply.
type Object = map[string]any

// View is the cluster at one moment.
type View struct {
	State *fsm.State
	// Cluster is needed only for the summaries of the cluster, the nimbuses and the supervisors.
	Cluster types.Cluster
	Version string
	Now     time.Time
}

// ClusterSummary answers /cluster/summary.
func (v View) ClusterSummary() Object {
	var nodes, slots, used int
	var total, assigned topology.Resources
	loads := v.loads()
	for _, n := range v.Cluster.Nodes {
		if n.Alive {
			nodes++
			slots += n.Slots
			used += n.SlotsUsed
			total = plus(total, n.Capacity)
			assigned = plus(assigned, loads[n.ID])
		}
	}
	live := v.live()
	executors, tasks := size(live...)
	return Object{
		"stormVersion": v.Version, "supervisors": nodes, "topologies": len(live),
		"slotsTotal": slots, "slotsUsed": used, "slotsFree": max(0, slots-used), "executorsTotal": executors, "tasksTotal": tasks,
		"totalMem": megabytes(total), "totalCpu": percent(total),
		"availMem": megabytes(total) - megabytes(assigned), "availCpu": percent(total) - percent(assigned),
	}
}

// NimbusSummary answers /nimbus/summary. Every node is listed, since any can become the leader.
func (v View) NimbusSummary() Object {
	list := []Object{}
	for _, n := range v.Cluster.Nodes {
		host, port := hostPort(n.API)
		o := Object{"host": host, "port": port, "status": "Offline"}
		if n.Alive {
			v.addNodeUptime(o, "nimbusUpTime", n)
			o["status"] = "Not a Leader"
		}
		if n.Alive && n.Name == v.Cluster.Leader {
			o["status"] = "Leader"
		}
		list = append(list, o)
	}
	return Object{"nimbuses": list}
}

// SupervisorSummary answers /supervisor/summary, with the nodes that are alive.
func (v View) SupervisorSummary() Object {
	list, loads := []Object{}, v.loads()
	for _, n := range v.Cluster.Nodes {
		if !n.Alive {
			continue
		}
		host, _ := hostPort(n.API)
		load := loads[n.ID]
		o := Object{
			"id": n.Name, "host": host, "slotsTotal": n.Slots, "slotsUsed": n.SlotsUsed, "slotsFree": max(0, n.Slots-n.SlotsUsed),
			"totalMem": megabytes(n.Capacity), "totalCpu": percent(n.Capacity), "usedMem": megabytes(load), "usedCpu": percent(load),
		}
		v.addNodeUptime(o, "uptime", n)
		list = append(list, o)
	}
	return Object{"supervisors": list}
}

// loads gives what the workers of each node need, by its id.
func (v View) loads() map[string]topology.Resources {
	loads := map[string]topology.Resources{}
	for _, t := range v.live() {
		for _, w := range t.Workers {
			loads[w.Slot.Node] = plus(loads[w.Slot.Node], t.Spec.NeedsOf(w.Executors))
		}
	}
	return loads
}

func (v View) addNodeUptime(o Object, key string, n types.Node) {
	if stored, _ := v.State.Node(n.ID); !stored.Since.IsZero() {
		v.addUptime(o, key, stored.Since)
	}
}

func (v View) addUptime(o Object, key string, since time.Time) {
	seconds := v.secondsSince(since)
	text := fmt.Sprintf("%ds", seconds%60)
	if seconds >= 60 {
		text = fmt.Sprintf("%dm %s", seconds/60%60, text)
	}
	if seconds >= 3600 {
		text = fmt.Sprintf("%dh %s", seconds/3600%24, text)
	}
	if seconds >= 86400 {
		text = fmt.Sprintf("%dd %s", seconds/86400, text)
	}
	o[key], o[key+"Seconds"] = text, seconds
}

// secondsSince is never negative, though the time may be from another node's clock.
func (v View) secondsSince(t time.Time) int64 { return max(0, int64(v.Now.Sub(t)/time.Second)) }

// hostPort splits a URL of a node.
func hostPort(address string) (host string, port int) {
	u, err := url.Parse(address)
	if err != nil {
		return "", 0
	}
	port, _ = strconv.Atoi(u.Port()) // 0 stands for none
	return u.Hostname(), port
}

func plus(a, b topology.Resources) topology.Resources {
	return topology.Resources{CPU: a.CPU + b.CPU, Memory: a.Memory + b.Memory}
}

func megabytes(r topology.Resources) float64 { return float64(r.Memory) / (1 << 20) }

// percent is the CPU in hundredths of a core.
func percent(r topology.Resources) float64 { return math.Round(r.CPU*1000) / 10 }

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
