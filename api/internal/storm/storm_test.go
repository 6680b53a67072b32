package storm

import (
	"encoding/json"
	"reflect"
	"testing"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/sched"
	"github.com/galestream/gale/topology"
)

var now = time.Unix(1_000_000, 0)

// view has a live node with a worker, a dead node, and a topology in each stage of ending.
func testView() View {
	state := &fsm.State{
		Nodes:      []fsm.Node{{ID: "1", Name: "a", Since: now.Add(-26*time.Hour - 5*time.Second)}, {ID: "2", Name: "b"}},
		Topologies: map[string]*fsm.Topology{}, Names: map[string]string{},
	}
	for name, t := range map[string]*fsm.Topology{
		"live":     {Workers: []fsm.Worker{{Addr: "[::1]:4000", Worker: sched.Worker{Slot: sched.Slot{Node: "1"}, Executors: []int{0, 1, 2, 3}}}}, Epoch: 1},
		"draining": {Outcome: fsm.Killed, Stop: new(fsm.Stop)},
		"killed":   {Outcome: fsm.Killed},
		"finished": {Outcome: fsm.Finished},
	} {
		t.ID, t.Submitted = name+"-1", now.Add(-61*time.Second)
		t.Spec = &topology.Spec{Name: name, Workers: 1, Spouts: []topology.Component{{ID: "in", Parallelism: 1}}, Bolts: []topology.Component{{ID: "out", Parallelism: 2, Tasks: 5}}}
		state.Topologies[t.ID], state.Names[name] = t, t.ID
	}
	return View{State: state, Now: now, Cluster: types.Cluster{Leader: "a", Nodes: []types.Node{
		{ID: "1", Name: "a", API: "http://127.0.0.1:7700", Alive: true, Slots: 5, SlotsUsed: 1, Capacity: topology.Resources{CPU: 2, Memory: 1 << 30}},
		{ID: "2", Name: "b", API: "http://127.0.0.1:7710", Slots: 5, Capacity: topology.Resources{CPU: 2, Memory: 1 << 30}},
	}}}
}

func wantJSON(t *testing.T, got any, want string) {
	t.Helper()
	var a, b any
	text, _ := json.Marshal(got)
	if json.Unmarshal(text, &a) != nil || json.Unmarshal([]byte(want), &b) != nil || !reflect.DeepEqual(a, b) {
		t.Errorf("got  %s\nwant %s", text, want)
	}
}

func TestSummariesCountWhatIsAlive(t *testing.T) {
	v := testView()
	v.Version = "v"
	wantJSON(t, v.ClusterSummary(), `{"stormVersion": "v", "supervisors": 1, "topologies": 2, "slotsTotal": 5, "slotsUsed": 1, "slotsFree": 4,
		"executorsTotal": 8, "tasksTotal": 14, "totalMem": 1024, "totalCpu": 200, "availMem": 768, "availCpu": 160}`)
	wantJSON(t, v.NimbusSummary(), `{"nimbuses": [
		{"host": "127.0.0.1", "port": 7700, "status": "Leader", "nimbusUpTime": "1d 2h 0m 5s", "nimbusUpTimeSeconds": 93605},
		{"host": "127.0.0.1", "port": 7710, "status": "Offline"}]}`)
	wantJSON(t, v.SupervisorSummary(), `{"supervisors": [{"id": "a", "host": "127.0.0.1", "uptime": "1d 2h 0m 5s", "uptimeSeconds": 93605,
		"slotsTotal": 5, "slotsUsed": 1, "slotsFree": 4, "totalMem": 1024, "totalCpu": 200, "usedMem": 256, "usedCpu": 40}]}`)
	var listed []any
	for _, o := range v.TopologySummary()["topologies"].([]Object) {
		listed = append(listed, o["id"], o["status"], o["uptime"])
	}
	wantJSON(t, listed, `["draining-1", "KILLED", "1m 1s", "live-1", "ACTIVE", "1m 1s"]`)
	for id, found := range map[string]bool{"live-1": true, "live": true, "draining-1": true, "finished-1": true, "killed-1": false, "live-2": false} {
		if (v.Find(id) != nil) != found {
			t.Errorf("Find(%q) should be %v", id, found)
		}
	}
}

func TestATopologyHasItsFiguresAndLatestErrors(t *testing.T) {
	v := testView()
	o := v.Topology(v.Find("live"), types.Topology{
		Components: []types.Component{{ID: "in", Spout: true, Executors: 1, Tasks: 1, Emitted: 9, Acked: 7, Failed: 2}, {ID: "out", Executors: 2, Tasks: 5, Emitted: 20, Executed: 9, Acked: 8, Failed: 1}},
		Errors:     []types.TaskError{{Component: "out", Message: "latest", Time: now.Add(-3 * time.Second)}, {Component: "out", Message: "older"}},
	})
	wantJSON(t, o["topologyStats"], `[{"window": ":all-time", "windowPretty": "All time", "emitted": 29, "acked": 7, "failed": 2}]`)
	wantJSON(t, o["spouts"], `[{"spoutId": "in", "encodedSpoutId": "in", "executors": 1, "tasks": 1, "emitted": 9, "acked": 7, "failed": 2,
		"lastError": "", "errorTime": null, "errorLapsedSecs": null}]`)
	wantJSON(t, o["bolts"], `[{"boltId": "out", "encodedBoltId": "out", "executors": 2, "tasks": 5, "emitted": 20, "executed": 9, "acked": 8, "failed": 1,
		"lastError": "latest", "errorTime": 999997, "errorLapsedSecs": 3}]`)
	wantJSON(t, o["workers"], `[{"topologyId": "live-1", "topologyName": "live", "supervisorId": "a", "host": "::1", "port": 4000,
		"executorsTotal": 4, "componentNumTasks": {"in": 1, "out": 5}, "assignedCpu": 40}]`)
}
