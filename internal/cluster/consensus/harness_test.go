package consensus

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/galestream/gale/internal/auth"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/network"
)

const patience = 20 * time.Second

var testKeys = must(auth.NewKeys(auth.NewSecret()))

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never happened: %s", what)
		}
	}
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// words is a state machine that keeps the first word of each command.
type words struct {
	mu       sync.Mutex
	state    wordsState
	restored bool
}

type wordsState struct {
	Index uint64
	Words []string
}

func (w *words) Apply(index uint64, command []byte) []byte {
	w.mu.Lock()
	defer w.mu.Unlock()
	word, _, _ := strings.Cut(string(command), " ")
	w.state = wordsState{index, append(w.state.Words, strings.Clone(word))}
	return []byte("saw " + word)
}

func (w *words) read() (state wordsState, restored bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.state, w.restored
}

func (w *words) Snapshot() (func(io.Writer) error, error) {
	state, _ := w.read()
	return func(to io.Writer) error { return json.NewEncoder(to).Encode(state) }, nil
}

func (w *words) Restore(from io.Reader) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.state, w.restored = wordsState{}, true
	return json.NewDecoder(from).Decode(&w.state)
}

func (w *words) Index() uint64 {
	state, _ := w.read()
	return state.Index
}

func (w *words) WaitIndex(ctx context.Context, index uint64) error {
	for w.Index() < index {
		if !backoff.Sleep(ctx, time.Millisecond) {
			return ctx.Err()
		}
	}
	return nil
}

func (*words) Expelled(string) bool { return false }
func (*words) Gone(string) bool     { return false }

// node is a node's settings and, once started, its latest run.
type node struct {
	*Group
	t        *testing.T
	settings Config
	fsm      *words
}

func newNode(t *testing.T, name string, join ...string) *node {
	n := &node{t: t, settings: Config{
		Name: name, DataDir: t.TempDir(), Bind: "127.0.0.1", Join: join, Slots: 5,
		Keys: testKeys, Network: new(network.Layer),
		Log: slog.New(slog.NewTextHandler(t.Output(), nil)).With("node", name),
	}}
	n.move()
	return n
}

// newNodes returns nodes that each list all, and expect all.
func newNodes(t *testing.T, count int) []*node {
	var nodes []*node
	var join []string
	for i := range count {
		nodes = append(nodes, newNode(t, fmt.Sprint("node-", i+1)))
		join = append(join, nodes[i].api())
	}
	for _, n := range nodes {
		n.settings.Join, n.settings.Expect = join, count
	}
	return nodes
}

func startCluster(t *testing.T, count int) []*node {
	t.Helper()
	nodes := newNodes(t, count)
	startAll(nodes...)
	settle(t, count, nodes...)
	return nodes
}

func startAll(nodes ...*node) {
	for _, n := range nodes {
		n.start()
	}
}

func (n *node) api() string { return fmt.Sprint("127.0.0.1:", n.settings.Port) }

func (n *node) move() {
	port, release, err := network.ReserveBlock()
	check(n.t, err)
	n.t.Cleanup(release)
	n.settings.Port = port
}

func (n *node) wipe() { n.settings.DataDir = n.t.TempDir() }

func (n *node) open() (*Group, error) {
	config := n.settings
	config.FSM = new(words)
	return Open(config)
}

func (n *node) start() *node {
	n.t.Helper()
	g, err := n.open()
	check(n.t, err)
	n.Group, n.fsm = g, g.config.FSM.(*words)
	n.t.Cleanup(func() { check(n.t, g.Close()) })
	return n
}

func (n *node) stop() { check(n.t, n.Close()) }

// crash stops the node without handing over leadership.
func (n *node) crash() {
	n.raft.Shutdown()
	n.stop()
}

func (n *node) write(word string) {
	n.t.Helper()
	result, err := n.Propose(patient(n.t), []byte(word))
	if err != nil || string(result) != "saw "+word {
		n.t.Fatalf("%s proposed %q: %q, %v", n.settings.Name, word, result, err)
	}
}

// has checks that the words are there straight after a Sync.
func (n *node) has(want ...string) {
	n.t.Helper()
	check(n.t, n.Sync(patient(n.t)))
	state, _ := n.fsm.read()
	for _, word := range want {
		if !slices.Contains(state.Words, word) {
			n.t.Fatalf("%s lacks %q", n.settings.Name, word)
		}
	}
}

func (n *node) waitsFor(text string) {
	n.t.Helper()
	eventually(n.t, n.settings.Name+" waits for "+text, func() bool { return strings.Contains(n.Waiting(), text) })
}

// settle waits until the nodes are the whole cluster and agree on who leads
// and how many vote. It returns them with the leader first.
func settle(t *testing.T, wantVoters int, nodes ...*node) []*node {
	t.Helper()
	leader := -1
	eventually(t, "the cluster settles", func() bool {
		want := nodes[0].Members()
		lead, _ := nodes[0].Leader()
		leader = slices.IndexFunc(nodes, func(n *node) bool { return n.self.ID == lead.ID })
		votes := 0
		for _, n := range nodes {
			self := n.Self()
			if theirs, _ := n.Leader(); theirs != lead || !self.Joined || n.Waiting() != "" || !slices.Equal(n.Members(), want) {
				return false
			}
			if self.Voter {
				votes++
			}
		}
		return leader >= 0 && len(want) == len(nodes) && votes == wantVoters
	})
	return slices.Concat(nodes[leader:], nodes[:leader])
}
