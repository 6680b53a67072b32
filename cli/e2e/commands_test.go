package e2e

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/galestream/gale/api/types"
)

func TestTables(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	j := c.submit(endless(2))
	status := j.awaitProgress()
	wantLines(t, c.ok("list"), "NAME STATUS OWNER SUBMITTED", j.name+` active admin \w+ ago`)
	wantLines(t, c.ok("status", j.name),
		j.name+`: active, at-least-once, submitted \w+ ago by admin`,
		"COMPONENT EXECUTORS TASKS EMITTED EXECUTED ACKED FAILED TIMED OUT PENDING",
		`numbers 1 1 [\d,]+ - [\d,]+ 0 0 \d+`,
		`out 2 2 0 [\d,]+ [\d,]+ 0 - \d+`,
		"WORKER ON PID EXECUTORS",
		fmt.Sprintf("%s %d .*1 out.*", status.Workers[0].Node, status.Workers[0].PID),
		fmt.Sprintf("%s %d .*1 out.*", status.Workers[1].Node, status.Workers[1].PID))
	rows := []string{"NAME ROLE STATE SLOTS PID API CPU MEMORY LABELS"}
	for _, n := range c.Nodes {
		rows = append(rows, fmt.Sprintf(`%s (leader|voter) alive \d+/50 %d http://%s \d+ .* [GM]iB -`, n.Name, n.PID(), n.Addr()))
	}
	wantLines(t, c.ok("nodes"), rows...)
}

func TestJSONIsTheAPIsReplyAndFlagsGoAnywhere(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	wantLines(t, c.ok("list"), "no topologies; .*gale submit.*")
	spec := c.write("job.yaml", endless(1))
	for _, kill := range [][]string{{"kill", "-w", "0", "job"}, {"kill", "job", "-w", "1"}} {
		c.ok("submit", "--name", "job", spec)
		wantText(t, c.fails(1, "submit", spec, "--name=job"), `"job" is in use`)
		job{c, "job"}.awaitProgress()
		c.ok(kill...)
	}
	job{c, "job"}.awaitNoProcess()
	api := c.api(c.Nodes[0])
	for command, path := range map[string]string{
		"nodes --json": "cluster", "list --json": "topologies", "status job --json": "topologies/job", "status --json job": "topologies/job",
	} {
		var got object
		check(t, json.Unmarshal([]byte(c.ok(strings.Fields(command)...)), &got))
		if want := api.call(200, "GET /api/v1/"+path, ""); !reflect.DeepEqual(got, want) {
			t.Errorf("%s printed %v, and the API gives %v", command, got, want)
		}
	}
}

func TestTokenNeedsOnlyTheSecret(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	wantText(t, sh.fails(1, "token"), "GALE_SECRET")
	sh = sh.knowing(secret)
	wantText(t, sh.fails(2, "token", "--role", "king"), "king", "admin, operator or viewer")
	token := sh.start("token").exits(0)
	if len(strings.Fields(token.stdout())) != 1 || token.stderr() != "" {
		t.Fatalf("more than a token came from %v", token)
	}
	c := sharedCluster(t)
	ask[types.List](c.with("GALE_TOKEN="+token.stdout()), "list")
	ask[types.List](c.knowing(secret), "list")
	wantText(t, c.with("GALE_TOKEN=stale").fails(1, "list"), "token", "GALE_TOKEN")
	wantText(t, c.knowing(otherSecret).fails(1, "list"), "GALE_SECRET")
}

func TestClientTriesEachAddress(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	dead := fmt.Sprintf("http://127.0.0.1:%d", c.freePort())
	c.with("GALE_ADDR=" + dead + ", " + c.URLs()[1]).ok("nodes")
	wantText(t, c.with("GALE_ADDR="+dead).fails(1, "nodes"), "no node answers at "+dead, "connection refused")
	wantText(t, c.fails(1, "status", "nameless"), `"nameless"`)
	wantText(t, c.fails(1, "kill", "nameless"), `"nameless"`)
}

func TestVersionAndHelp(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	for _, word := range []string{"version", "--version"} {
		wantLines(t, sh.ok(word), `gale \S+, protocol \d+, go.*`)
	}
	help := sh.ok()
	for _, command := range []string{"demo", "dev", "node", "submit", "list", "status", "nodes", "kill", "token", "version"} {
		wantLines(t, help, command+" .*")
		wantText(t, sh.ok(command, "--help"), "gale "+command, "Example")
	}
}

func TestMisuseExitsWith2(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	for line, want := range map[string]string{
		"frobnicate": `unknown command "frobnicate"`, "--frob": "frob", "help frobnicate": "frobnicate",
		"status": "NAME is missing", "status a b": `unexpected argument "b"`, "status a --jsn": "jsn", "submit": "JOB is missing",
		"kill a -w": "-w needs a value", "kill a -w soon": `"soon"`, "demo --top many": `"many"`,
		"dev --port 0 --nodes 0": "--nodes", "dev --port 65530": "--port", "dev --port 0 --restart-after -1s": "--restart-after",
	} {
		c := sh.start(strings.Fields(line)...).exits(2)
		wantText(t, c.stderr(), "gale: ", want)
		if c.stdout() != "" {
			t.Errorf("there is more than an error from %v", c)
		}
	}
}

func TestSubmitNamesTheFileAndLineOfAFault(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	c.write("bad.yaml", "name: bad\nspouts:\n  - {id: s, type: sequense}\n")
	wantText(t, c.fails(1, "submit", "bad.yaml"), "bad.yaml: line 3: spouts[0].type", `"sequense"`, "sequence")
	wantLines(t, c.fails(1, "submit", "missing.yaml"), "gale: missing.yaml: no such file or directory")
}
