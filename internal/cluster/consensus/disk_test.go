package consensus

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"golang.org/x/sync/errgroup"

	"github.com/galestream/gale/internal/cluster/consensus/datadir"
	"github.com/galestream/gale/internal/cluster/consensus/voters"
	"github.com/galestream/gale/internal/network"
)

func TestStoppedClusterResumesAndSnapshotsReachNewcomers(t *testing.T) {
	t.Parallel()
	nodes := settle(t, 3, startCluster(t, 3)...)
	nodes[0].write("in-snapshot")
	var writers errgroup.Group
	for range 2 * snapshotEntries {
		writers.Go(func() error {
			_, err := nodes[0].Propose(patient(t), []byte("filler"))
			return err
		})
	}
	check(t, writers.Wait())
	for _, n := range nodes {
		n.has("in-snapshot")
		eventually(t, "a snapshot shortens the log", func() bool { return must(n.dir.Log.FirstIndex()) > 1 })
	}
	nodes[0].write("in-log")
	for _, n := range nodes {
		n.stop()
	}
	startAll(nodes...)
	nodes = append(nodes, newNode(t, "newcomer", nodes[0].api()).start())
	for _, n := range nodes {
		n.has("in-snapshot", "in-log")
		if _, restored := n.fsm.read(); !restored {
			t.Errorf("%s used no snapshot", n.settings.Name)
		}
	}
}

func TestDirectoryInUseIsRefusedBeforeThePorts(t *testing.T) {
	t.Parallel()
	n := newNode(t, "first").start()
	if _, err := n.open(); !errors.Is(err, ErrDirInUse) || !strings.Contains(err.Error(), n.settings.DataDir) {
		t.Fatalf("second Open: %v", err)
	}
	n.write("undisturbed")
}

func TestFailedOpenFreesWhatItTook(t *testing.T) {
	t.Parallel()
	n := newNode(t, "node")
	squatter := must(n.settings.Network.Listen(network.GossipAddr(n.api())))
	if _, err := n.open(); err == nil || !strings.Contains(err.Error(), "gossip port") {
		t.Fatalf("Open: %v", err)
	}
	squatter.Close()
	n.start().write("running")
}

func TestInterruptedFoundingIsFinished(t *testing.T) {
	t.Parallel()
	n := newNode(t, "founder")
	dir := must(datadir.Open(n.settings.DataDir, hclog.NewNullLogger()))
	self := server(voters.Node{ID: dir.Identity.Node, Name: "founder", Peer: network.PeerAddr(n.api())})
	check(t, dir.Save(datadir.Identity{Node: dir.Identity.Node, Cluster: datadir.NewID(), Founders: []raft.Server{self}}))
	check(t, dir.Log.SetUint64([]byte("CurrentTerm"), 1))
	check(t, dir.Close())
	n.start().write("founded")
}

func TestDamageIsReportedWithTheFileAndTheWayOut(t *testing.T) {
	t.Parallel()
	overwrite := func(data []byte) func(string) error {
		return func(path string) error { return os.WriteFile(path, data, 0o600) }
	}
	truncate := func(path string) error { return os.Truncate(path, int64(3*os.Getpagesize())) }
	alter := func(path string) error {
		return os.WriteFile(path, bytes.ReplaceAll(must(os.ReadFile(path)), []byte("word"), []byte("ward")), 0o600)
	}
	for name, c := range map[string]struct {
		file   string
		damage func(string) error
		advice string
	}{
		"torn identity":    {"identity.json", overwrite([]byte(`{"format":1,"no`)), "--join"},
		"missing identity": {"identity.json", os.Remove, "--join"},
		"newer format":     {"identity.json", overwrite([]byte(`{"format":2}`)), "newer Gale"},
		"missing log":      {"raft/log.db", os.Remove, "--join"},
		"empty log":        {"raft/log.db", overwrite(nil), "--join"},
		"garbled log":      {"raft/log.db", overwrite(bytes.Repeat([]byte("x"), 1<<16)), "--join"},
		"altered entry":    {"raft/log.db", alter, "checksum"},
		"truncated log":    {"raft/log.db", truncate, "--join"},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t, "node").start()
			n.write("word")
			n.stop()
			path := filepath.Join(n.settings.DataDir, c.file)
			if mode := must(os.Stat(path)).Mode().Perm(); mode != 0o600 {
				t.Errorf("%s has mode %v", c.file, mode)
			}
			check(t, c.damage(path))
			if _, err := n.open(); err == nil || !strings.Contains(err.Error(), path) || !strings.Contains(err.Error(), c.advice) {
				t.Errorf("Open: %v", err)
			}
		})
	}
}

func wantFault(t *testing.T, err error, path string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), path+" is damaged") || !strings.Contains(err.Error(), "--join") {
		t.Errorf("want the damage to %s, got %v", path, err)
	}
}

func (n *node) failure() error {
	select {
	case err := <-n.Failed():
		return err
	case <-patient(n.t).Done():
		return nil
	}
}

// snapshotFile takes a snapshot that leaves no log, and returns one of its files.
func (n *node) snapshotFile(name string) string {
	check(n.t, n.raft.Snapshot().Error())
	meta := must(n.dir.Snapshots.List())[0]
	check(n.t, n.dir.Log.DeleteRange(1, meta.Index))
	return filepath.Join(n.settings.DataDir, "raft", "snapshots", meta.ID, name)
}

func TestDamagedSnapshotIsRefusedAtStart(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"state.bin", "meta.json"} {
		n := newNode(t, "node").start()
		n.write("word")
		path := n.snapshotFile(name)
		n.stop()
		check(t, os.Truncate(path, 5))
		_, err := n.open()
		wantFault(t, err, path)
	}
}

func TestLeaderThatCannotSendItsSnapshotFails(t *testing.T) {
	t.Parallel()
	n := newNode(t, "leader").start()
	n.write("word")
	path := n.snapshotFile("state.bin")
	check(t, os.Truncate(path, 5))
	newNode(t, "newcomer", n.api()).start()
	wantFault(t, n.failure(), path)
}

func TestBadSettingsAreRefusedByName(t *testing.T) {
	for flag, spoil := range map[string]func(*Config){
		"--name":      func(c *Config) { c.Name = "a@b" },
		"--data-dir":  func(c *Config) { c.DataDir = "" },
		"--bind":      func(c *Config) { c.Bind = "localhost" },
		"--advertise": func(c *Config) { c.Bind = "0.0.0.0" },
		"--port":      func(c *Config) { c.Port = 65534 },
		"--join":      func(c *Config) { c.Join = []string{"no-port"} },
		"--expect":    func(c *Config) { c.Expect = 3 },
		"--slots":     func(c *Config) { c.Slots = -1 },
	} {
		config := Config{Name: "a", DataDir: "data", Bind: "127.0.0.1", Port: 7700}
		check(t, config.Validate())
		spoil(&config)
		if err := config.Validate(); err == nil || !strings.Contains(err.Error(), flag) {
			t.Errorf("%s: %v", flag, err)
		}
	}
}
