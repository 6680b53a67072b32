package e2e

import (
	"bytes"
	"crypto/x509"
	"encoding/binary"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/galestream/gale/api/types"
	gale "github.com/galestream/gale/cluster"
	"github.com/galestream/gale/internal/auth"
	"golang.org/x/sys/unix"
)

// machines is three network namespaces on a bridge in a fourth, where the client is. The addresses and
// ports are the test's own, since nothing else lives there.
type machines struct {
	shell
	prefix string
}

func (m machines) namespace(i int) string { return fmt.Sprint(m.prefix, i) }
func (machines) address(i int) string     { return fmt.Sprint("192.0.2.", 10+i) }

func (m machines) ip(format string, args ...any) {
	m.t.Helper()
	if out, err := exec.Command("ip", strings.Fields(fmt.Sprintf(format, args...))...).CombinedOutput(); err != nil {
		m.t.Fatalf("ip "+format+": %v: %s", append(args, err, out)...)
	}
}

// on runs a program on machine 1, 2 or 3, or beside the bridge with 0.
func (m machines) on(i int, args ...string) *command {
	m.t.Helper()
	return m.startProgram("ip", append([]string{"netns", "exec", m.namespace(i)}, args...)...)
}

func newMachines(t *testing.T) machines {
	if _, err := exec.LookPath("ip"); os.Getenv("CI") == "" && (err != nil || os.Geteuid() != 0) {
		t.Skip("network namespaces need root and iproute2")
	}
	m := machines{newShell(t).knowing(secret), fmt.Sprintf("gale-%d-%s", os.Getpid(), namePrefix(t))}
	hub := m.namespace(0)
	for i := range 4 {
		m.ip("netns add %s", m.namespace(i))
		t.Cleanup(func() { m.ip("netns delete %s", m.namespace(i)) })
		m.ip("-n %s link set lo up", m.namespace(i))
		device := "eth0"
		if i == 0 {
			device = "bridge0"
			m.ip("-n %s link add bridge0 type bridge", hub)
		} else {
			m.ip("-n %s link add port%d type veth peer name eth0 netns %s", hub, i, m.namespace(i))
			m.ip("-n %s link set port%d master bridge0 up", hub, i)
		}
		m.ip("-n %s address add %s/24 dev %s", m.namespace(i), m.address(i), device)
		m.ip("-n %s link set %s up", m.namespace(i), device)
	}
	return m
}

// sniff keeps the first megabytes of TCP that cross the test's bridge to a range of ports, until it is called.
func (m machines) sniff(firstPort, lastPort uint16) (stop func() []byte) {
	opened := make(chan int)
	go func() {
		// The thread ends with this goroutine, so no other enters the namespace.
		runtime.LockOSThread()
		defer close(opened)
		ns, err := os.Open("/run/netns/" + m.namespace(0))
		if err != nil {
			return
		}
		defer ns.Close()
		if unix.Setns(int(ns.Fd()), unix.CLONE_NEWNET) != nil {
			return
		}
		everything := binary.NativeEndian.Uint16([]byte{0, unix.ETH_P_ALL})
		if fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, int(everything)); err == nil {
			opened <- fd
		}
	}()
	fd, ok := <-opened
	if !ok {
		m.t.Fatal("cannot watch the bridge")
	}
	socket := os.NewFile(uintptr(fd), "bridge")
	var captured []byte
	var wg sync.WaitGroup
	wg.Go(func() {
		for packet := make([]byte, 1<<16); len(captured) < 8<<20; {
			n, err := socket.Read(packet)
			if err != nil {
				return
			}
			if tcp := packet[4*(packet[0]&15):]; n >= 40 && packet[0]>>4 == 4 && packet[9] == unix.IPPROTO_TCP {
				if port := binary.BigEndian.Uint16(tcp[2:]); port >= firstPort && port <= lastPort {
					captured = append(captured, packet[min(n, len(packet)-len(tcp)+4*int(tcp[12]>>4)):n]...)
				}
			}
		}
	})
	return func() []byte {
		socket.Close()
		wg.Wait()
		return captured
	}
}

func (m machines) dataDir(i int) string { return m.path(fmt.Sprint("data-", i)) }

// startNodes starts one on each machine, and returns their addresses.
func (m machines) startNodes() (seeds []string) {
	for i := 1; i <= 3; i++ {
		seeds = append(seeds, m.address(i)+":7700")
		m.t.Cleanup(func() { gale.StopOrphans(m.dataDir(i)) })
	}
	for i := 1; i <= 3; i++ {
		m.on(i, m.path("gale"), "node", "--name", fmt.Sprint(i), "--data-dir", m.dataDir(i), "--bind", m.address(i),
			"--join", strings.Join(seeds, ","), "--expect", "3", "--worker-ports", "7800-7809")
	}
	return seeds
}

// TCP waits twice as long before each retransmission, so the links stay silent for seconds after the network is back.
func TestAShortOutageOfTheWholeNetworkIsNoCut(t *testing.T) {
	t.Parallel()
	m := newMachines(t)
	m.shell = m.with("GALE_ADDR=https://" + m.startNodes()[0])
	ask := func(args ...string) string {
		c := m.on(0, append([]string{m.path("gale")}, args...)...)
		<-c.done
		return c.stdout()
	}
	eventually(t, "three nodes", func() bool { return strings.Count(ask("nodes"), "voter") == 2 })
	wantText(t, ask("submit", m.write("load.yaml", "name: load"+strings.Replace(loadSpec, "dir: load", "dir: "+m.path("load"), 1))), "submitted")
	l := load{job: job{cluster: cluster{shell: m.shell}}}
	l.wantFlow()

	for i := 1; i <= 3; i++ {
		m.ip("-n %s link set port%d nomaster", m.namespace(0), i)
	}
	time.Sleep(3500 * time.Millisecond) // the length of the fault
	for i := 1; i <= 3; i++ {
		m.ip("-n %s link set port%d master bridge0", m.namespace(0), i)
	}
	l.wantFlow()
	if events := ask("events"); !strings.Contains(events, "load is active") || strings.Contains(events, "is cut") {
		t.Errorf("the timeline is:\n%s", events)
	}
}

func TestThreeMachinesUseTLSAndSurviveAPartition(t *testing.T) {
	t.Parallel()
	m := newMachines(t)
	seeds := m.startNodes()
	ca, token := m.write("ca.pem", m.ok("ca")), strings.TrimSpace(m.ok("token"))
	// curl returns the reply and then its status.
	curl := func(from, to int, path string, args ...string) string {
		c := m.on(from, append([]string{"curl", "-s", "--noproxy", "*", "--max-time", "20", "-w", "%{http_code}", "--cacert", ca,
			"-H", "Authorization: Bearer " + token, "https://" + seeds[to-1] + "/api/v1" + path}, args...)...)
		<-c.done
		return c.stdout()
	}
	eventually(t, "three voters", func() bool { return strings.Count(curl(0, 1, "/cluster"), `"alive":true,"voter":true`) == 3 })
	m.on(0, "curl", "-sf", "--noproxy", "*", "http://"+seeds[0]+"/healthz").exits(22)

	stopSniffing := m.sniff(7800, 7809)
	wantText(t, curl(0, 2, "/topologies", "--data-binary", "name: load"+strings.Replace(loadSpec, "dir: load", "dir: "+m.path("load"), 1)), fmt.Sprint(http.StatusCreated))
	l := load{job: job{cluster: cluster{shell: m.shell}}}
	l.wantFlow()
	// A frame of tuples starts with an array of six, its kind and its epoch.
	plainTuples := []byte{0x96, 1, 0xce, 0, 0, 0}
	if links := stopSniffing(); bytes.Count(links, []byte("\x17\x03\x03")) < 50 || bytes.Contains(links, plainTuples) {
		t.Errorf("the %d bytes on the links are not all TLS", len(links))
	}

	status := func(i int) (s types.Topology) {
		on := m
		on.shell = m.with("GALE_ADDR=https://" + seeds[i-1])
		return decoded[types.Topology](t, on.on(0, m.path("gale"), "status", "load", "--json").exits(0).stdout())
	}
	before := status(1)
	view := decoded[types.Cluster](t, curl(0, 1, "/cluster"))
	cut := slices.IndexFunc(view.Nodes, func(n types.Node) bool { return n.Name == view.Leader }) + 1
	other := cut%3 + 1
	m.ip("-n %s link set port%d nomaster", m.namespace(0), cut)
	l.wantFlow()
	wantText(t, curl(cut, cut, "/topologies/load", "-X", "DELETE"), "no quorum", fmt.Sprint(http.StatusServiceUnavailable))
	wantText(t, curl(0, other, "/topologies/load/activate", "-X", "POST"), fmt.Sprint(http.StatusOK))

	m.ip("-n %s link set port%d master bridge0", m.namespace(0), cut)
	eventually(t, "the node to rejoin, and its old worker to go", func() bool {
		return strings.HasSuffix(curl(cut, cut, "/topologies/load/activate", "-X", "POST"), fmt.Sprint(http.StatusOK)) && len(gale.WorkerProcesses(m.dataDir(cut))) == 0
	})
	after := status(other)
	for _, w := range before.Workers {
		if kept := slices.Contains(pids(after), w.PID); kept == (w.Node == view.Leader) || after.Status != types.Active {
			t.Errorf("it was %+v, and is %+v", before, after)
		}
	}
	l.wantFlow()

	// This also shows that the sniffing can see a tuple.
	client := m
	client.shell = m.with("GALE_ADDR=https://" + seeds[0])
	client.on(0, m.path("gale"), "links", "plain").exits(0)
	stopSniffing = m.sniff(7800, 7809)
	client.on(0, m.path("gale"), "rebalance", "load").exits(0)
	l.wantFlow()
	if !bytes.Contains(stopSniffing(), plainTuples) {
		t.Error("the links are not plain")
	}
}

func TestANodeServesTheUsersOwnCertificate(t *testing.T) {
	t.Parallel()
	m := newMachines(t)
	// Any certificate that the cluster's secret does not vouch for will do.
	foreign, err := auth.NewKeys(otherSecret)
	check(t, err)
	config, err := foreign.APIServerTLS(m.address(1))
	check(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(config.Certificates[0].PrivateKey)
	check(t, err)
	pemFile := func(name, kind string, der []byte) string {
		return m.write(name, string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	m.on(1, m.path("gale"), "node", "--name", "a", "--data-dir", m.path("data"), "--bind", m.address(1),
		"--tls-cert", pemFile("cert.pem", "CERTIFICATE", config.Certificates[0].Certificate[0]), "--tls-key", pemFile("key.pem", "PRIVATE KEY", key)).prints("serving the API")
	m.shell = m.with("GALE_ADDR=" + m.address(1) + ":7700")
	wantText(t, m.on(0, m.path("gale"), "nodes").exits(1).stderr(), "certificate")
	m.shell = m.with("GALE_CA=" + m.write("ca.pem", string(foreign.CAPEM())))
	wantText(t, m.on(0, m.path("gale"), "nodes").exits(0).stdout(), "https://"+m.address(1))
}

// decoded reads the JSON that a text starts with.
func decoded[Reply any](t *testing.T, text string) (reply Reply) {
	t.Helper()
	check(t, json.NewDecoder(strings.NewReader(text)).Decode(&reply))
	return reply
}
