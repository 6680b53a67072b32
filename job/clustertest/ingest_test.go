package clustertest_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/components/web"
	"github.com/galestream/gale/job/clustertest"
	"github.com/galestream/gale/topology"
)

func awaitThat(t *testing.T, what string, reached func() bool) {
	t.Helper()
	for giveUp := time.Now().Add(time.Minute); !reached(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(giveUp) {
			t.Fatal("gave up waiting for " + what)
		}
	}
}

// postTo returns the status of a call, which is 0 if there is none. Any goroutine may call it.
func postTo(url, key, body string) int {
	req, _ := http.NewRequest("POST", url, strings.NewReader(body)) // the URL is sound
	req.Close = true
	if key != "" {
		req.Header.Set("Idempotency-Key", key)
	}
	resp, err := (&http.Client{Timeout: time.Minute}).Do(req)
	if err != nil {
		return 0
	}
	defer resp.Body.Close()
	_, _ = io.Copy(io.Discard, resp.Body) // only the status matters
	return resp.StatusCode
}

func countingPosts(name, spout string, tasks int) *topology.Builder {
	b := topology.New(name)
	// max_pending makes every call span several checkpoints.
	b.Workers, b.Config.CheckpointInterval, b.Config.MaxPending = 2, topology.Duration(20*time.Millisecond), 8
	b.UseSpout(spout, web.Ingest{Name: "posts", Public: true}).Parallelism(tasks)
	b.Bolt("count", func(task topology.Task) (topology.Bolt, error) {
		total := topology.NewState[int](task, "total")
		return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
			*total.At(in)++
			return nil
		}), nil
	}).Global(spout).Stateful()
	return b
}

func TestAnIdempotencyKeyTakesEffectOnceWhateverHappens(t *testing.T) {
	const senders, records = 4, 20
	ctx, c := t.Context(), clustertest.New(t, clustertest.Config{})
	must(c.Submit(ctx, countingPosts("posts", "in", 3)))(t)
	body := strings.Repeat("{}\n", records)
	send := func(key int64, node int) {
		for ; ctx.Err() == nil; node++ {
			if postTo(c.URLs[node%len(c.URLs)]+types.IngestPath+"posts", fmt.Sprint(key), body) == http.StatusOK {
				return
			}
			time.Sleep(10 * time.Millisecond)
		}
	}
	// Each key is sent through two nodes at once.
	var keys atomic.Int64
	var enough atomic.Bool
	var sending sync.WaitGroup
	t.Cleanup(sending.Wait)
	for range senders {
		sending.Go(func() {
			for ctx.Err() == nil && !enough.Load() {
				key := keys.Add(1)
				sending.Go(func() { send(key, 1) })
				send(key, 0)
			}
		})
	}
	name, savepoint := "posts", filepath.Join(t.TempDir(), "savepoint")
	kill := func() {
		must(c.Client.Kill(ctx, name, nil))(t)
		must(c.Await(ctx, name, func(s types.Topology) bool { return s.Ended() && !s.Draining }))(t)
	}
	for _, upset := range []func() error{
		func() error { return c.KillWorker(ctx, "posts", "in") },
		func() error {
			_, err := c.Client.Rebalance(ctx, "posts", types.Rebalance{Workers: new(3), Executors: map[string]int{"in": 5}, Tasks: map[string]int{"in": 5}})
			return err
		},
		func() error { return c.KillWorker(ctx, "posts", "count") },
		func() error { return c.Update(ctx, "posts", countingPosts(name, "in", 2)) },
		func() error {
			kill()
			return c.Resume(ctx, "posts", nil)
		},
		func() error {
			kill()
			if err := c.Savepoint(ctx, "posts", savepoint); err != nil {
				return err
			}
			name = "moved"
			_, err := c.SubmitFrom(ctx, countingPosts(name, "in", 1), savepoint)
			return err
		},
		func() error { return nil },
	} {
		must(c.Await(ctx, name, func(s types.Topology) bool { return s.Status == types.Active }))(t)
		before := keys.Load()
		awaitThat(t, "more calls", func() bool { return keys.Load() > before+2*senders })
		if err := upset(); err != nil {
			t.Fatal(err)
		}
	}
	enough.Store(true)
	sending.Wait()
	for key := range keys.Load() {
		send(key+1, 2)
	}
	if total := must(c.State(ctx, name, "count"))(t).Values["total"]; fmt.Sprint(total) != fmt.Sprint(keys.Load()*records) {
		t.Errorf("%d keys of %d records each made a total of %v", keys.Load(), records, total)
	}
	wantError(t, c.Update(ctx, name, countingPosts(name, "renamed", 1)), "--drop-state in")
}

func TestWithoutCheckpointsNoRecordThatAStopLosesGetsA200(t *testing.T) {
	ctx, c := t.Context(), clustertest.New(t, clustertest.Config{Nodes: 1})
	var tried sync.Map
	down := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a short one will not match
		tried.Store(string(body), true)
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	defer down.Close()
	spec := func(bolt string) string {
		return fmt.Sprintf(`{name: relay, spouts: [{id: in, type: http, with: {name: relay, public: true, fields: [n]}}],
			bolts: [{id: %s, type: webhook, with: {url: %q}, inputs: [{from: in}]}]}`, bolt, down.URL)
	}
	must(c.SubmitSpec(ctx, spec("hook")))(t)
	wait := 100 * time.Millisecond
	for i, stop := range []func(){
		func() {
			must(c.Client.Rebalance(ctx, "relay", types.Rebalance{Workers: new(2), Wait: new(topology.Duration(wait))}))(t)
		},
		func() {
			must(c.Client.Update(ctx, "relay", []byte(spec("renamed")), client.UpdateOptions{Wait: &wait}))(t)
		},
		func() { must(c.Client.Kill(ctx, "relay", &wait))(t) },
	} {
		must(c.Await(ctx, "relay", func(s types.Topology) bool { return s.Status == types.Active }))(t)
		record, status := fmt.Sprintf(`{"n":%d}`, i), make(chan int, 1)
		go func() { status <- postTo(c.URLs[0]+types.IngestPath+"relay", "", record) }()
		awaitThat(t, "the webhook to hold the record", func() bool {
			_, held := tried.Load(record)
			return held
		})
		stop()
		if got := <-status; got != http.StatusServiceUnavailable {
			t.Errorf("stop %d: a record that was never delivered got %d", i, got)
		}
	}
}
