package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/galestream/gale/api/types"
)

// having returns the objects of a reply's list whose key has a value.
func having(list any, key string, value any) []any {
	return slices.DeleteFunc(slices.Clone(list.([]any)), func(o any) bool { return o.(object)[key] != value })
}

func TestStormsScriptsReadAndSteerATopology(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	j, api := c.submit(endless(2)), c.api(c.Nodes[1])
	viewer, stranger := api.as("--role", "viewer"), api.sending("Authorization", "")
	acked := j.awaitProgress().Components[0].Acked
	listed := func() []any {
		return having(viewer.call(200, "GET /api/v1/topology/summary", "")["topologies"], "name", j.name)
	}
	id := listed()[0].(object)["id"].(string)
	path := "/api/v1/topology/" + id

	if got := viewer.call(200, "GET /api/v1/cluster/summary", ""); got["supervisors"] != 3.0 || got["slotsTotal"] != 150.0 {
		t.Errorf("the cluster is %v", got)
	}
	if got := viewer.call(200, "GET /api/v1/nimbus/summary", "")["nimbuses"]; len(having(got, "status", "Leader")) != 1 {
		t.Errorf("the nimbuses are %v", got)
	}
	if got := viewer.call(200, "GET /api/v1/supervisor/summary", "")["supervisors"]; len(having(got, "host", "127.0.0.1")) != 3 {
		t.Errorf("the supervisors are %v", got)
	}
	if got := viewer.call(200, "GET /api/v1/topology-workers/"+id, "")["hostPortList"]; len(having(got, "host", "127.0.0.1")) != 2 {
		t.Errorf("the workers are %v", got)
	}
	got := viewer.call(200, "GET "+path+"?window=600&sys=0", "")
	if got["status"] != "ACTIVE" || got["executorsTotal"] != 5.0 || having(got["spouts"], "spoutId", "numbers")[0].(object)["acked"].(float64) < float64(acked) {
		t.Errorf("the topology is %v", got)
	}

	wantText(t, stranger.call(401, "GET "+path, "")["errorMessage"].(string), "gale token")
	viewer.refused(403, "POST "+path+"/kill/0", "")
	api.as("--user", "another", "--role", "operator").refused(403, "POST "+path+"/kill/0", "")
	api.refused(405, "GET "+path+"/kill/0", "")
	wantText(t, api.refused(400, "POST "+path+"/kill/-1", ""), "whole number of seconds")
	wantText(t, api.refused(400, "POST "+path+"/rebalance/0", `{"numWorkers": 1}`), "rebalanceOptions")
	wantText(t, api.refused(400, "POST "+path+"/rebalance/0", `{"rebalanceOptions": {}}, "numWorkers": 1}`), "text follows")
	wantText(t, api.refused(400, "POST "+path+"/rebalance/0", `{"rebalanceOptions": {"executors": {"nope": 1}}}`), `no component "nope"`)

	change := func(operation, body string) {
		t.Helper()
		name, _, _ := strings.Cut(operation, "/")
		if got, want := api.call(200, "POST "+path+"/"+operation, body), (object{"topologyOperation": name, "topologyId": id, "status": "success"}); fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	change("deactivate", "")
	if got := listed()[0].(object); got["status"] != "INACTIVE" {
		t.Errorf("the summary is %v", got)
	}
	change("activate", "")
	change("rebalance/0", `{"rebalanceOptions": {"numWorkers": 1, "executors": {"out": "3"}}, "callback": "foo"}`)
	j.await("the new shape", func(s types.Topology) bool {
		return s.Status == types.Active && len(s.Workers) == 1 && s.Component("out").Executors == 3
	})
	change("kill/0", "")
	eventually(t, "it to leave the summary", func() bool { return len(listed()) == 0 })

	c.ok("submit", j.name+".yaml", "--name", j.name)
	wantText(t, api.refused(404, "POST "+path+"/kill/0", ""), "is not alive")
	j.awaitStatus(types.Active)
}
