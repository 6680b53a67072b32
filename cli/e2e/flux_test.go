package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/galestream/gale/api/types"
)

func (sh shell) copyFluxExample() {
	needTools(sh.t, "python3")
	check(sh.t, os.CopyFS(sh.path("job"), os.DirFS(repo+"/examples/flux")))
}

func TestAFluxFileRunsLocally(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.copyFluxExample()
	wantText(t, sh.start("run", "job/meters.yaml", "--filter", "job/dev.properties").exits(0).stderr(),
		"using the resources in "+sh.path("job/resources"), "meter-0 peaked at 999")
	wantText(t, sh.fails(1, "run", "job/meters.yaml"), "line 5: ${workers} is left as it is: --filter is not given", "job/meters.yaml: line 5: config.topology.workers")

	sh.write("java.flux", strings.Replace(contents(sh.path("job/meters.yaml")), "flux.wrappers.bolts.FluxShellBolt", "testing.TestWordCounter", 1))
	wantText(t, sh.fails(1, "validate", "java.flux"), "java.flux: line 13", "org.apache.storm.testing.TestWordCounter", "`count` bolt")
	wantText(t, sh.fails(2, "validate", sh.write("spec.yaml", "name: a"+endless(1)), "--env-filter"), "this is a Gale spec")
}

func TestAFluxFileIsSubmittedWithItsIncludesAndScripts(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	c.copyFluxExample()
	j := c.newJob()
	c.write("job/production.yaml", "name: ${ENV-JOB}\nconfig: {readings.count: 300, topology.acker.executors: 1}\nincludes: [{file: meters.yaml}]")
	c.with("JOB="+j.name).ok("submit", "job/production.yaml", "--filter", "job/dev.properties", "--env-filter", "--wait")
	if s := j.awaitStatus(types.Finished); s.Ackers != 1 || s.Component("readings").Acked != 300 || s.Component("peaks").Executors != 2 {
		t.Errorf("the status is %+v", s)
	}
	wantText(t, c.api(c.Nodes[0]).refused(400, "POST /api/v1/topologies", contents(c.path("job/meters.yaml"))), "Flux file", "gale submit")
}
