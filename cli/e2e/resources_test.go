package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/galestream/gale/api/types"
)

// writeScripts makes a resource folder whose script ./say prints a text from a file beside it.
func (sh shell) writeScripts(dir, text string) {
	sh.write(dir+"/data/text", text)
	check(sh.t, os.Chmod(sh.write(dir+"/say", "#!/bin/sh\ncat data/text\n"), 0o700))
}

func (j programJob) wantSaid(count int, text string) {
	j.t.Helper()
	wantNumbers(j.t, j.results(), count)
	for _, r := range records[struct{ Said string }](j.t, j.results()) {
		if r.Said != text {
			j.t.Fatalf("the script said %q, not %q", r.Said, text)
		}
	}
}

func TestResourcesOutliveTheirFolderAndTheirCluster(t *testing.T) {
	t.Parallel()
	old := startCluster(t, 1)
	j := old.newProgramJob()
	wantText(t, j.submitting("scripted").exits(1).stderr(), "scripts: no such file", "--resources")
	old.writeScripts("scripts", "shipped")
	j.submitting("scripted -count 10", "--wait").exits(3)
	check(t, os.RemoveAll(old.path("scripts")))
	eventually(t, "the workers' copies to go", func() bool {
		copies, _ := filepath.Glob(filepath.Join(old.Nodes[0].Dir, "workers", "*", "resources*"))
		return len(copies) == 0
	})
	wantText(t, old.ok("backup", "backup.tar"), "3 blobs")

	fresh := startCluster(t, 1)
	fresh.ok("restore", old.path("backup.tar"))
	j.fix()
	fresh.ok("dead-letters", j.name, "--replay")
	job{fresh, j.name}.await("the replay", func(s types.Topology) bool { return s.DeadLetters == 0 && s.Status == types.Finished })
	j.wantSaid(10, "shipped")
}

func TestResourcesAreUploadedAsATar(t *testing.T) {
	t.Parallel()
	needTools(t, "tar")
	c := sharedCluster(t)
	j, api := c.newProgramJob(), c.api(c.Nodes[0])
	j.fix()
	c.writeScripts("other", "from a tar")
	tarred := api.upload(c.startProgram("tar", "-cz", "-C", "other", ".").exits(0).stdout())
	spec := programSpec(t, j.name, api.upload(contents(c.program())), j.args("scripted -count 10"))
	with := func(resources string) string { return fmt.Sprintf(`{"resources": %q, %s`, resources, spec[1:]) }
	for body, want := range map[string]string{
		spec:                           `"scripts", which did not come with it`,
		with(c.path("other")):          "the cluster cannot read",
		with(strings.Repeat("ab", 32)): "upload it first",
		with(api.upload("no tar")):     "not a whole tar",
	} {
		wantText(t, api.refused(400, "POST /api/v1/topologies", body), want)
	}
	c.api(c.Nodes[2]).call(201, "POST /api/v1/topologies", with(strings.ToUpper(tarred)))
	j.awaitStatus(types.Finished)
	j.wantSaid(10, "from a tar")
}

func TestALocalRunUsesResourcesInPlace(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	args := []string{"run", sh.program(), "--", "scripted", "-count", "3", "-dir", "out"}
	wantText(t, sh.fails(1, args...), "resources: scripts: no such file")
	sh.writeScripts("scripts", "here")
	sh.ok(args...)
	if got := records[struct{ Said string }](t, sh.path("out")); len(got) != 3 || got[0].Said != "here" {
		t.Errorf("got %v", got)
	}

	spec := sh.write("job/spec.yaml", "name: a\nresources: scripts\nspouts: [{id: n, type: sequence, with: {count: 1}}]")
	wantText(t, sh.fails(1, "run", spec), "line 2: resources: "+sh.path("job/scripts")+": no such file")
	sh.ok("run", spec, "--resources", "scripts")
}
