package dataplane_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/galestream/gale/dataplane"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/auth"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/internal/network"
	"github.com/galestream/gale/internal/watch"
	"github.com/galestream/gale/sched"
	"github.com/galestream/gale/topology"
)

const (
	runID    = "test-run"
	patience = time.Minute
)

var testKey = auth.TopologyKey("0123456789abcdef0123456789abcdef")

// rig runs a topology's workers as goroutines, on real links, under the real replicated state with no Raft.
type rig struct {
	t         testing.TB
	code      topology.Code
	format    int
	runWorker func(context.Context, dataplane.Config) error
	changed   watch.Signal
	// away is locked while the cluster takes no commit and no blob.
	away sync.RWMutex

	mu      sync.Mutex
	state   *fsm.State
	reports map[int]control.Report
	blobs   map[string][]byte
	stored  int
	workers map[int]*rigWorker
}

type rigWorker struct {
	net.Listener
	stop func()

	mu    sync.Mutex
	conns []net.Conn
}

func (w *rigWorker) Accept() (net.Conn, error) {
	conn, err := w.Listener.Accept()
	if err == nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.conns = append(w.conns, conn)
	}
	return conn, err
}

func start(t testing.TB, b *topology.Builder) *rig {
	t.Helper()
	return startIn(t, fsm.Format, b)
}

// startIn is start for a cluster whose commands have some format.
func startIn(t testing.TB, format int, b *topology.Builder) *rig {
	t.Helper()
	return startWith(t, format, dataplane.Run, b)
}

func startWith(t testing.TB, format int, runWorker func(context.Context, dataplane.Config) error, b *topology.Builder) *rig {
	t.Helper()
	built, err := b.Build()
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{t: t, code: built.Code, format: format, runWorker: runWorker, state: fsm.NewState(),
		reports: map[int]control.Report{}, blobs: map[string][]byte{}, workers: map[int]*rigWorker{}}
	t.Cleanup(func() {
		for _, w := range r.workers {
			w.stop()
		}
	})
	r.apply(fsm.Command{Submit: &fsm.Job{ID: runID, Spec: built.Spec}})
	r.schedule(built.Spec.Workers)
	return r
}

// run takes a topology to its end, which must be good.
func run(t testing.TB, b *topology.Builder) *rig {
	t.Helper()
	r := start(t, b)
	r.awaitStatus(fsm.Finished)
	return r
}

func (r *rig) apply(cmd fsm.Command) fsm.Result {
	r.mu.Lock()
	defer r.mu.Unlock()
	cmd.Format, cmd.Time = r.format, time.Now()
	if from := cmd.FromWorker; from != nil && from.Request.Register != nil && r.format < 2 {
		from.Request.Register.Format = 0 // as its since tag has it
	}
	var result fsm.Result
	r.state, result = r.state.Apply(r.state.Index+1, cmd)
	r.changed.Notify()
	return result
}

func (r *rig) current() *fsm.State {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.state
}

func (r *rig) topology() *fsm.Topology { return r.current().Topologies[runID] }

// schedule places the executors in so many slots, without the lost workers, and starts those that are new.
func (r *rig) schedule(slots int, lost ...int) {
	t := r.topology()
	view := sched.Topology{ID: runID, Spec: t.Spec, Executors: t.Spec.Executors()}
	for _, w := range t.Workers {
		if !slices.Contains(lost, w.ID) {
			view.Workers = append(view.Workers, w.Worker)
		}
	}
	cluster := sched.Cluster{Nodes: []sched.Node{{ID: fmt.Sprint("node", t.LastWorker), Slots: slots}}}
	r.apply(fsm.Command{Assign: &fsm.Assign{
		Plans: r.current().Plans, Plan: sched.Even{}.Schedule([]sched.Topology{view}, cluster),
		Drop: []fsm.Drop{{Topology: runID, Workers: lost}},
	}})
	for _, w := range r.topology().Workers {
		if r.workers[w.ID] == nil {
			r.launch(w.ID)
		}
	}
}

// launch starts the next incarnation of a worker.
func (r *rig) launch(id int) {
	assigned := r.topology().Worker(id)
	if assigned == nil {
		return // One that started before it has already failed the topology, or had its update undone.
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		r.t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	identity := control.Identity{Topology: runID, Worker: id, Incarnation: assigned.Incarnation + 1}
	done := make(chan struct{})
	w := &rigWorker{Listener: listener, stop: func() { cancel(); <-done }}
	r.workers[id] = w
	go func() {
		defer close(done)
		err := r.runWorker(ctx, dataplane.Config{
			Identity: identity, Cluster: rigClient{r, identity}, Log: slog.New(slog.DiscardHandler),
			Load:     func(*topology.Spec) (topology.Code, error) { return r.code, nil },
			Listener: w, Addr: listener.Addr().String(), Handshake: testKey.SecureLink, Network: new(network.Layer), NodesBinary: true,
		})
		if err != nil {
			r.t.Errorf("worker %d: %v", id, err)
		}
	}()
}

// restart replaces a worker, and with it all that it had in memory and on its way.
func (r *rig) restart(id int) {
	r.workers[id].stop()
	r.launch(id)
}

// cutLinks breaks the links that a worker has accepted, which are those from workers with lower ids.
func (r *rig) cutLinks(id int) {
	w := r.workers[id]
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, conn := range w.conns {
		conn.Close()
	}
	w.conns = nil
}

func (r *rig) await(what string, done func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("no %s; the topology is %s (%s), with errors %s and reports %+v", what, r.topology().Status(), r.topology().Reason, r.errors(), r.reports)
		}
	}
}

func (r *rig) awaitStatus(want fsm.Status) {
	r.t.Helper()
	r.await(string(want)+" status", func() bool { return r.topology().Status() == want || r.topology().Outcome != "" })
	if t := r.topology(); t.Status() != want {
		r.t.Fatalf("the topology is %s, not %s: %s", t.Status(), want, t.Reason)
	}
}

// metricsOf returns a component's final counts, or else its latest.
func (r *rig) metricsOf(component string) metrics.Component {
	t := r.topology()
	sum := metrics.Component{Counts: t.Totals[component]}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, w := range t.Workers {
		sum = sum.Plus(r.reports[w.ID].Components[component])
	}
	return sum
}

func (r *rig) errors() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var all []string
	for _, report := range r.reports {
		for _, e := range report.Errors {
			all = append(all, e.Component+": "+e.Message+"\n"+e.Stack)
		}
	}
	return strings.Join(all, "\n")
}

func (r *rig) awaitError(parts ...string) {
	r.t.Helper()
	r.await(fmt.Sprintf("error with %q", parts), func() bool {
		text := r.errors()
		return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
	})
}

func (r *rig) deadLetters() []control.Letter {
	t := r.topology()
	r.mu.Lock()
	defer r.mu.Unlock()
	var all []control.Letter
	for _, batch := range t.Letters {
		letters, _ := control.DecodeLetters(r.blobs[batch.Blob])
		all = append(all, batch.Remaining(letters)...)
	}
	return all
}

type rigClient struct {
	*rig
	id control.Identity
}

func (c rigClient) Orders(ctx context.Context, after uint64) (control.Orders, error) {
	for {
		changed := c.changed.Changed()
		if orders := c.current().Orders(runID); orders.Index > after {
			return orders, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return control.Orders{}, ctx.Err()
		}
	}
}

func (c rigClient) Commit(ctx context.Context, request control.Request) (control.Reply, error) {
	if err := ctx.Err(); err != nil {
		return control.Reply{}, err
	}
	if store := request.StoreLetters; store != nil {
		data, _ := control.EncodeLetters("", store.Letters)
		name, _ := c.Store(ctx, data)
		request.StoreLetters = &control.StoreLetters{Epoch: store.Epoch, Batch: control.BatchOf(name, store.Batch.Source, store.Letters), Replaces: store.Replaces}
		request.StoreLetters.Batch.AtBolt, request.StoreLetters.Batch.Key = store.Batch.AtBolt, store.Batch.Key
	}
	c.away.RLock()
	defer c.away.RUnlock()
	return c.apply(fsm.Command{FromWorker: &fsm.FromWorker{Identity: c.id, Request: request}}).Reply, nil
}

func (c rigClient) Report(_ context.Context, report control.Report) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reports[report.Worker] = report
}

func (c rigClient) Letters(_ context.Context, batch control.LetterBatch) ([]control.Letter, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, stored := range c.state.Topologies[runID].Letters {
		if stored.Blob == batch.Blob {
			letters, err := control.DecodeLetters(c.blobs[batch.Blob])
			return stored.Remaining(letters), err
		}
	}
	return nil, nil
}

func (c rigClient) Store(_ context.Context, data []byte) (string, error) {
	c.away.RLock()
	defer c.away.RUnlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stored++
	c.blobs[fmt.Sprint(c.stored)] = slices.Clone(data)
	return fmt.Sprint(c.stored), nil
}

func (c rigClient) Fetch(_ context.Context, name string) ([]byte, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.blobs[name] == nil {
		return nil, control.ErrLost
	}
	return c.blobs[name], nil
}

// checkpoints returns the metrics of a topology with one worker.
func (r *rig) checkpoints() metrics.Checkpoints {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.reports[1].Checkpoints
}

// numbers adds a spout whose tasks share the numbers from 0 to n-1, in the field n.
func numbers(b *topology.Builder, id string, n int64) *topology.SpoutNode {
	return b.Spout(id, func(t topology.Task) (topology.Spout, error) {
		next := int64(t.Index())
		return topology.SpoutFunc(func(out topology.Output) error {
			if next >= n {
				return topology.ErrEnd
			}
			out.Row().Int(next).Emit()
			next += int64(t.Count())
			return nil
		}), nil
	}).Fields("n")
}

// tally counts what its tasks are given.
type tally struct {
	mu sync.Mutex
	// byTask is keyed by the task's index, and then by the field n.
	byTask map[int]map[int64]int
	total  int
}

func (c *tally) add(task int, n int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byTask == nil {
		c.byTask = map[int]map[int64]int{}
	}
	if c.byTask[task] == nil {
		c.byTask[task] = map[int64]int{}
	}
	c.byTask[task][n]++
	c.total++
}

func (c *tally) open(t topology.Task) (topology.Bolt, error) {
	return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
		c.add(t.Index(), in.Int("n"))
		return nil
	}), nil
}

func (c *tally) size() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.total
}

// check fails unless each of the numbers below n came from least to most times, and nothing else came.
func (c *tally) check(t testing.TB, n int64, least, most int) {
	t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	total := 0
	for i := range n {
		times := 0
		for _, seen := range c.byTask {
			times += seen[i]
		}
		total += times
		if times < least || times > most {
			t.Fatalf("%d came %d times", i, times)
		}
	}
	if total != c.total {
		t.Fatalf("%d other numbers came", c.total-total)
	}
}

func forward(in topology.Tuple, out topology.Output) error {
	out.Emit(in.Field("n"))
	return nil
}

func discard(topology.Tuple, topology.Output) error { return nil }
