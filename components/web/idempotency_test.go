package web_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/components/web"
	"github.com/galestream/gale/job/local"
	"github.com/galestream/gale/topology"
)

var checkpointed = topology.Config{Guarantee: topology.ExactlyOnce, CheckpointInterval: topology.Duration(20 * time.Millisecond)}

func (p poster) postKeyed(body string, keys ...string) *httptest.ResponseRecorder {
	req, reply := httptest.NewRequest("POST", types.IngestPath+"events", strings.NewReader(body)), httptest.NewRecorder()
	req.Header = http.Header{"Authorization": {"Bearer " + p.token}, "Idempotency-Key": keys}
	p.handler.ServeHTTP(reply, req)
	return reply
}

func (p poster) wantKeyed(status int, text, body string, keys ...string) {
	p.t.Helper()
	if reply := p.postKeyed(body, keys...); reply.Code != status || !strings.Contains(reply.Body.String(), text) {
		p.t.Fatalf("%q with %q: want %d and %q, got %d and %s", body, keys, status, text, reply.Code, reply.Body)
	}
}

func counting(n *atomic.Int64) topology.BoltFunc {
	return func(topology.Tuple, topology.Output) error {
		n.Add(1)
		return nil
	}
}

func TestARepeatedKeyEmitsNothingAndAnotherBodyIsRefused(t *testing.T) {
	underEachGuarantee(t, func(t *testing.T, config topology.Config) {
		var seen atomic.Int64
		var last atomic.Bool
		p := startIngest(t, config, web.Ingest{Fields: []string{"last"}}, func(in topology.Tuple, _ topology.Output) error {
			seen.Add(1)
			last.Store(!in.At(0).IsNil())
			return nil
		})
		p.wantKeyed(400, "line 1", "{", "a") // which does not use the key up
		p.wantKeyed(200, `{"records":2}`, "{} {}", "a")
		p.wantKeyed(200, `{"records":2}`, "{} {}", "a")
		p.wantKeyed(422, "another body", "{}", "a")
		p.wantKeyed(422, "another body", "[]", "a")
		p.wantKeyed(200, `{"records":0}`, "[]", "b")
		p.wantKeyed(400, "one Idempotency-Key", "{}", "")
		p.wantKeyed(400, "one Idempotency-Key", "{}", "c", "d")
		p.wantKeyed(200, `{"records":1}`, `{"last":1}`, "c")
		eventually(t, "the last record", last.Load)
		if seen.Load() != 3 {
			t.Errorf("%d records were emitted", seen.Load())
		}
	})
}

func TestAFullMemoryOfKeysRefusesNewOnesOnlyWithCheckpoints(t *testing.T) {
	t.Parallel()
	var seen atomic.Int64
	p := startIngest(t, checkpointed, web.Ingest{MaxKeys: 1}, counting(&seen))
	p.wantKeyed(200, "", "{}", "a")
	p.wantKeyed(429, "max_keys", "{}", "b")
	p.wantKeyed(200, "", "{}", "a")
	p.wantKeyed(200, "", "{}")

	p = startIngest(t, topology.Config{}, web.Ingest{MaxKeys: 1}, counting(&seen))
	for _, key := range []string{"a", "b", "b", "c", "c", "a"} {
		p.wantKeyed(200, "", "{}", key)
	}
	if seen.Load() != 6 {
		t.Errorf("%d records were emitted", seen.Load())
	}
}

func TestAKeyMakesRoomOnceItHasExpired(t *testing.T) {
	t.Parallel()
	const ttl = 300 * time.Millisecond
	p := startIngest(t, checkpointed, web.Ingest{MaxKeys: 1, KeyTTL: topology.Duration(ttl)}, counting(new(atomic.Int64)))
	start := time.Now()
	p.wantKeyed(200, "", "{}", "a")
	eventually(t, "room", func() bool { return p.postKeyed("{}", "b").Code == 200 })
	if took := time.Since(start); took < ttl-time.Millisecond {
		t.Errorf("the key was forgotten after %v", took)
	}
}

func TestACallThatTimedOutHalfEmittedIsFinishedByTheNextRun(t *testing.T) {
	t.Parallel()
	const records = 50
	body, dir := strings.Repeat("{}\n", records), t.TempDir()
	var seen atomic.Int64
	run := func(tasks int, in web.Ingest, config topology.Config, use func(poster)) {
		b := topology.New("ingest")
		b.Config, in.Name = config, "events"
		b.UseSpout("in", in).Parallelism(tasks)
		b.BoltFunc("out", counting(&seen)).Shuffle("in")
		running := local.Start(context.Background(), build(t, b), local.Options{Log: quiet.Log, StateDir: dir})
		defer func() {
			_, err := running.Stop()
			check(t, err)
		}()
		use(poster{t, running.Ingest(""), ""})
	}
	// One record to each checkpoint is too slow for the timeout.
	throttled := checkpointed
	throttled.MaxPending = 1
	run(1, web.Ingest{Timeout: topology.Duration(100 * time.Millisecond)}, throttled, func(p poster) {
		eventually(t, "a record to enter", func() bool {
			p.wantKeyed(503, "send them again", body, "a")
			return seen.Load() > 0
		})
	})
	if seen.Load() == records {
		t.Fatal("the first run emitted every record")
	}
	for _, tasks := range []int{5, 2} {
		run(tasks, web.Ingest{}, checkpointed, func(p poster) {
			p.wantKeyed(422, "another body", "{}", "a")
			p.wantKeyed(200, `{"records":50}`, body, "a")
		})
		if seen.Load() != records {
			t.Fatalf("%d records were emitted", seen.Load())
		}
	}
}
