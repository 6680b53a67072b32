// Package storm serves the calls of Storm's REST API, with Storm's field names. A metric that Gale does not measure is left out.
package storm

import (
	"fmt"
	"math"
	"net/url"
	"strconv"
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
