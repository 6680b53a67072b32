package e2e

import (
	"net"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/galestream/gale/api/types"
)

func startDev(sh shell, args ...string) *command {
	sh.t.Helper()
	dev := sh.start(append([]string{"dev"}, args...)...)
	dev.prints("^ready")
	return dev
}

func TestDevIsFoundRestartsANodeAndStops(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	dev := startDev(sh, "--port", "0", "--restart-after", "200ms")
	sh.ok("submit", sh.write("job.yaml", endless(3)), "--name", "job")
	view := ask[types.Cluster](sh, "nodes")
	if len(view.Nodes) != 3 || view.Leader == "" {
		t.Fatalf("the cluster is %+v", view)
	}
	eventually(t, "the workers", func() bool { return ask[types.Topology](sh, "status", "job").Status == types.Active })

	victim := view.Nodes[0]
	check(t, syscall.Kill(victim.PID, syscall.SIGKILL))
	pid := dev.prints(victim.Name + ` has restarted as pid (\d+)\n`)[1]
	eventually(t, "the node to be back", func() bool {
		return slices.ContainsFunc(ask[types.Cluster](sh, "nodes").Nodes, func(n types.Node) bool {
			return n.Name == victim.Name && n.Alive && strconv.Itoa(n.PID) == pid
		})
	})

	dev.signal(syscall.SIGTERM).exits(0)
	wantNothingLeft(sh)
	wantText(t, sh.fails(1, "list"), "gale dev")
}

func TestDevStopsTheWorkersOfADeadNode(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	dev := startDev(sh, "--port", "0", "--nodes", "1", "--restart-after", "0")
	sh.ok("submit", sh.write("job.yaml", endless(1)), "--name", "job")
	eventually(t, "the worker", func() bool { return ask[types.Topology](sh, "status", "job").Status == types.Active })
	check(t, syscall.Kill(ask[types.Cluster](sh, "nodes").Nodes[0].PID, syscall.SIGKILL))
	dev.prints("^node-1 has stopped\n")
	dev.signal(syscall.SIGINT).exits(0)
	wantNothingLeft(sh)
}

// With --port 0 every node also comes back at a new address.
func TestDevResumesItsTopologiesFromDisk(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	args := []string{"--port", "0", "--data-dir", "state"}
	dev := startDev(sh, args...)
	token := strings.TrimSpace(sh.ok("token"))
	sh.ok("submit", "--wait", sh.write("done.yaml", "{name: done, spouts: [{id: s, type: sequence, with: {count: 7}}]}"))
	sh.ok("submit", sh.write("job.yaml", numbers(2, 1000, 50)), "--name", "job")
	var before types.Topology
	eventually(t, "some acks", func() bool {
		before = ask[types.Topology](sh, "status", "job")
		return before.Components[0].Acked > 0
	})
	dev.signal(syscall.SIGTERM).exits(0)
	wantNothingLeft(sh)
	if before.Ended() {
		t.Fatal("the topology ended before the cluster was stopped")
	}

	startDev(sh, args...)
	sh = sh.with("GALE_TOKEN=" + token)
	if done := ask[types.Topology](sh, "status", "done"); done.Status != types.Finished || done.Components[0].Acked != 7 {
		t.Errorf("the finished topology came back as %+v", done)
	}
	eventually(t, "the topology to finish", func() bool {
		after := ask[types.Topology](sh, "status", "job")
		return after.ID == before.ID && after.Status == types.Finished
	})
	wantNumbers(t, sh.path("numbers"), 1000)
}

func TestSecondDevIsRefusedAndHarmsNothing(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	port := strconv.Itoa(sh.freePort())
	wantText(t, startDev(sh, "--nodes", "1", "--port", port).stdout(), "ready at http://127.0.0.1:"+port)
	sh.ok("submit", sh.write("job.yaml", endless(1)), "--name", "job")
	var before types.Topology
	eventually(t, "the worker", func() bool {
		before = ask[types.Topology](sh, "status", "job")
		return before.Status == types.Active
	})

	wantText(t, sh.fails(1, "dev", "--nodes", "1", "--port", "0"), "in use by another `gale dev`", "--data-dir")
	wantText(t, sh.fails(1, "dev", "--nodes", "1", "--port", port, "--data-dir", "second"), "address already in use", "--port")

	eventually(t, "more acks from the same worker", func() bool {
		after := ask[types.Topology](sh, "status", "job")
		return slices.Equal(pids(after), pids(before)) && after.Components[0].Acked > before.Components[0].Acked
	})
}

func TestDevNamesThePortThatIsInUse(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	port := sh.freePort()
	for offset := range 3 {
		addr := "127.0.0.1:" + strconv.Itoa(port+offset)
		squatter, err := net.Listen("tcp", addr)
		check(t, err)
		message := sh.fails(1, "dev", "--nodes", "1", "--port", strconv.Itoa(port))
		squatter.Close()
		wantText(t, message, addr, "address already in use", "another --port")
		wantNothingLeft(sh)
	}
	startDev(sh, "--nodes", "1", "--port", strconv.Itoa(port))
}
