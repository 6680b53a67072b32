package web_test

import (
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/galestream/gale/components/sequence"
	"github.com/galestream/gale/components/tlsconfig"
	"github.com/galestream/gale/components/web"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/value"
)

func openWebhook(t *testing.T, hook web.Webhook, options ...jobtest.Option) *jobtest.BoltDriver {
	t.Helper()
	d, err := jobtest.UseBolt(hook, append(options, jobtest.From("in", "n"))...)
	check(t, err)
	t.Cleanup(func() { check(t, d.Close()) })
	return d
}

func TestAWebhookSendsDecimalsAndTimesAsTheyAre(t *testing.T) {
	bodies := make(chan []byte, 1)
	server := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		bodies <- body
	})
	d := openWebhook(t, web.Webhook{URL: secretURL(server)})
	check(t, d.Feed([]any{value.NewDecimal(9007199254740993010, 3), time.Unix(0, 0).In(value.FixedZone(3600))}).Wait())
	if got := string(<-bodies); got != `{"n":[9007199254740993.010,"1970-01-01T01:00:00+01:00"]}` {
		t.Errorf("the body is %s", got)
	}
}

func TestBatchesOutlastAnOutageAndLoseOnlyTheirBadRecords(t *testing.T) {
	underEachGuarantee(t, func(t *testing.T, config topology.Config) {
		const count, refused, poison = 300, 17, 170
		var mu sync.Mutex
		outage, seen := []int{503, 401, 404, 429, 403, 502}, map[int]int{}
		server := serve(t, func(w http.ResponseWriter, r *http.Request) {
			type record struct{ N int }
			var batch []record
			err := json.NewDecoder(r.Body).Decode(&batch)
			mu.Lock()
			defer mu.Unlock()
			switch {
			case err != nil || len(batch) > 4:
				t.Errorf("got %d records, %v", len(batch), err)
			case len(outage) > 0:
				w.WriteHeader(outage[0])
				outage = outage[1:]
			case slices.Contains(batch, record{refused}):
				http.Error(w, r.URL.String(), http.StatusUnprocessableEntity)
			case slices.Contains(batch, record{poison}):
				w.WriteHeader(http.StatusInternalServerError)
			default:
				for _, r := range batch {
					seen[r.N]++
				}
			}
		})
		config.MaxAttempts = 2
		b := topology.New("hook")
		b.Config = config
		b.UseSpout("in", sequence.Spout{Count: new(int64(count))})
		b.UseBolt("out", web.Webhook{URL: secretURL(server), Batch: 4}).Shuffle("in")
		result := complete(t, b)
		for n := range count {
			if (seen[n] == 1) == (n == refused || n == poison) {
				t.Errorf("%d came %d times", n, seen[n])
			}
		}
		if result.Dead != 2 && config.Guarantee != topology.AtMostOnce {
			t.Errorf("the dead letters are %v", result.DeadLetters)
		}
		wantNoSecret(t, fmt.Sprint(result))
	})
}

func TestAnOutageLongerThanTheMessageTimeoutRepeatsNothing(t *testing.T) {
	underEachGuarantee(t, func(t *testing.T, config topology.Config) {
		var mu sync.Mutex
		var seen []string
		var notBefore time.Time
		server := serve(t, func(w http.ResponseWriter, r *http.Request) {
			mu.Lock()
			defer mu.Unlock()
			if notBefore.IsZero() {
				notBefore = time.Now().Add(2 * time.Second)
				w.Header().Set("Retry-After", "2")
				w.WriteHeader(http.StatusTooManyRequests)
				return
			}
			seen = append(seen, bodyOf(r))
			if time.Now().Before(notBefore) {
				t.Error("Retry-After was ignored")
			}
		})
		config.MessageTimeout = topology.Duration(time.Second)
		b := topology.New("hook")
		b.Config = config
		b.UseSpout("in", sequence.Spout{Count: new(int64(3))})
		b.UseBolt("out", web.Webhook{URL: secretURL(server), Concurrency: 1}).Shuffle("in")
		if result := complete(t, b); result.Dead > 0 || strings.Join(seen, "") != `{"n":0}{"n":1}{"n":2}` {
			t.Errorf("got %q, and %v", seen, result)
		}
	})
}

func TestAFirstRecordThatBreaksTheServerHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	var faults atomic.Int32
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if bodyOf(r) == `{"n":0}` {
			faults.Add(1)
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	b := topology.New("hook")
	b.Config = topology.Config{Guarantee: topology.ExactlyOnce, CheckpointInterval: topology.Duration(20 * time.Millisecond), MaxAttempts: 1}
	b.UseSpout("in", sequence.Spout{Count: new(int64(3))})
	b.BoltFunc("late", func(in topology.Tuple, out topology.Output) error {
		if in.Int("n") > 0 && faults.Load() <= 3 {
			return topology.Transient(errors.New("the first record goes alone"))
		}
		out.Emit(in.Int("n"))
		return nil
	}).Fields("n").Shuffle("in")
	b.UseBolt("out", web.Webhook{URL: secretURL(server)}).Shuffle("late")
	if result := complete(t, b); result.Dead != 1 {
		t.Errorf("got %+v", result)
	}
}

// finder is a server that answers 404 to a batch with a missing record.
type finder struct{ seen [1000]atomic.Int32 }

// missing is one record in a hundred, and a run that is longer than the number of writers.
func missing(n int) bool { return n%100 == 0 || n > 500 && n < 512 }

func (f *finder) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	type record struct{ N int }
	var batch []record
	_ = json.NewDecoder(r.Body).Decode(&batch) // what is not decoded is not seen
	if slices.ContainsFunc(batch, func(r record) bool { return missing(r.N) }) {
		w.WriteHeader(http.StatusNotFound)
		return
	}
	for _, r := range batch {
		if r.N >= 0 {
			f.seen[r.N].Add(1)
		}
	}
}

func (f *finder) wantOthersOnce(t *testing.T) {
	t.Helper()
	for n := range f.seen {
		if got := f.seen[n].Load(); got > 1 || (got == 0) != missing(n) {
			t.Errorf("%d came %d times", n, got)
		}
	}
}

func TestRecordsThatAServerCannotFindHoldUpNoOthers(t *testing.T) {
	underEachGuarantee(t, func(t *testing.T, config topology.Config) {
		var f finder
		b := topology.New("hook")
		b.Config = config
		b.UseSpout("in", sequence.Spout{Count: new(int64(len(f.seen)))})
		b.UseBolt("out", web.Webhook{URL: secretURL(serve(t, f.ServeHTTP)), Batch: 1}).Shuffle("in")
		if result := complete(t, b); result.Dead != 21 && config.Guarantee != topology.AtMostOnce {
			t.Errorf("there are %d dead letters", result.Dead)
		}
		f.wantOthersOnce(t)
	})
}

func TestMissingRecordsAreFoundInBatches(t *testing.T) {
	t.Parallel()
	for _, concurrency := range []int{1, 8} {
		var f finder
		d := openWebhook(t, web.Webhook{URL: secretURL(serve(t, f.ServeHTTP)), Batch: 50, Concurrency: concurrency})
		var fed []*jobtest.Input
		for n := range f.seen {
			fed = append(fed, d.Feed(n))
		}
		for n, in := range fed {
			eventually(t, "a verdict", func() bool { return in.Outcome() != jobtest.Held || d.Feed(-1).Wait() != nil })
			if topology.IsBadRecord(in.Err()) != missing(n) {
				t.Errorf("%d is %s: %v", n, in.Outcome(), in.Err())
			}
		}
		f.wantOthersOnce(t)
	}
}

func TestAnOutageOf404KeepsTheOrder(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var seen []string
	headTries := 0
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		body := bodyOf(r)
		if body == `{"n":1}` {
			headTries++
		}
		if headTries > 0 && headTries < 7 {
			w.WriteHeader(http.StatusNotFound)
			return
		}
		seen = append(seen, body)
	})
	d := openWebhook(t, web.Webhook{URL: secretURL(server), Concurrency: 1})
	var want []string
	var fed []*jobtest.Input
	for n := range 10 {
		want = append(want, fmt.Sprintf(`{"n":%d}`, n))
		fed = append(fed, d.Feed(n))
	}
	for _, in := range fed {
		check(t, in.Wait())
	}
	if !slices.Equal(seen, want) {
		t.Errorf("got %v", seen)
	}
}

func TestSeeOtherIsADelivery(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		http.Redirect(w, r, "/result", http.StatusSeeOther)
	})
	if err := openWebhook(t, web.Webhook{URL: secretURL(server)}).Feed(1).Wait(); err != nil || calls.Load() != 1 {
		t.Errorf("%d requests gave %v", calls.Load(), err)
	}
}

func TestARetryHasTheSameIdempotencyKey(t *testing.T) {
	t.Parallel()
	keys := make(chan string, 10)
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		keys <- r.Header.Get("Idempotency-Key")
		// The 409 says that the request which timed out is still in progress.
		w.WriteHeader([]int{503, 504, 409, 500, 200, 200}[len(keys)-1])
	})
	d := openWebhook(t, web.Webhook{URL: secretURL(server)})
	check(t, d.Feed(1).Wait())
	check(t, d.Feed(1).Wait())
	first := <-keys
	for i := range 5 {
		if key := <-keys; len(key) != 36 || (key == first) != (i < 4) {
			t.Errorf("request %d has the key %q, after %q", i+2, key, first)
		}
	}
}

func TestAKeyFromAFieldOutlastsItsTask(t *testing.T) {
	t.Parallel()
	keys := make(chan string, 1)
	server := serve(t, func(_ http.ResponseWriter, r *http.Request) { keys <- r.Header.Get("Idempotency-Key") })
	keyOf := func(n any) string {
		check(t, openWebhook(t, web.Webhook{URL: secretURL(server), IdempotencyKey: "n"}).Feed(n).Wait())
		return <-keys
	}
	if first, again, other := keyOf("a\nb"), keyOf("a\nb"), keyOf("c"); first != again || first == other {
		t.Errorf("the keys are %s, %s and %s", first, again, other)
	}
	if one, another := keyOf(nil), keyOf(nil); one == another {
		t.Error("two records with no id share a key")
	}
}

func TestTwoInputsWithTheSameIDsHaveDifferentKeys(t *testing.T) {
	t.Parallel()
	keys := make(chan string, 2)
	server := serve(t, func(_ http.ResponseWriter, r *http.Request) { keys <- r.Header.Get("Idempotency-Key") })
	b := topology.New("hook")
	b.UseSpout("orders", sequence.Spout{Count: new(int64(1))})
	b.UseSpout("refunds", sequence.Spout{Count: new(int64(1))})
	b.UseBolt("out", web.Webhook{URL: secretURL(server), IdempotencyKey: "n"}).Shuffle("orders").Shuffle("refunds")
	complete(t, b)
	if one, another := <-keys, <-keys; one == another {
		t.Errorf("both have the key %s", one)
	}
}

func TestARecordThatBreaksTheConnectionIsBlamed(t *testing.T) {
	t.Parallel()
	server := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		if bodyOf(r) == `{"n":0}` {
			panic(http.ErrAbortHandler)
		}
	})
	d := openWebhook(t, web.Webhook{URL: secretURL(server)})
	poison := d.Feed(0)
	eventually(t, "the record to fail", func() bool {
		check(t, d.Feed(1).Wait())
		return poison.Outcome() != jobtest.Held
	})
	if !topology.IsBadRecord(poison.Err()) {
		t.Error(poison.Err())
	}
}

func TestAnOutageDoesNotCountAsAnswersOf500(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	server := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader([]int{200, 503, 503, 500, 200}[calls.Add(1)-1])
	})
	d := openWebhook(t, web.Webhook{URL: secretURL(server)})
	check(t, d.Feed(1).Wait())
	check(t, d.Feed(2).Wait())
}

func TestRequestsAreBoundedAndTimeOut(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	server := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		if body := bodyOf(r); calls.Add(1) == 1 {
			<-r.Context().Done()
		} else if calls.Load() == 2 && body != `{"n":1}` {
			t.Errorf("%s overtook the first record", body)
		}
	})
	d := openWebhook(t, web.Webhook{URL: secretURL(server), Concurrency: 1, Timeout: topology.Duration(200 * time.Millisecond)})
	first, second := d.Feed(1), d.Feed(2)
	check(t, first.Wait())
	check(t, second.Wait())
	if err := d.AwaitReport(); !strings.Contains(err.Error(), "sent nothing for 200ms") {
		t.Error(err)
	}
}

func TestAFullBacklogLetsCheckpointsPassInAnOutage(t *testing.T) {
	t.Parallel()
	server := serve(t, nil)
	server.Close()
	d := openWebhook(t, web.Webhook{URL: secretURL(server)}, jobtest.Config(topology.Config{Guarantee: topology.ExactlyOnce}))
	large := strings.Repeat("x", 4<<20)
	for range 4 {
		if in := d.Feed(large); in.Outcome() != jobtest.Held {
			t.Fatal(in.Err())
		}
	}
	err := d.Feed(1).Err()
	wantNoSecret(t, fmt.Sprint(err))
	if !topology.IsTransient(err) || !strings.Contains(err.Error(), "connection refused") {
		t.Error(err)
	}
}

func TestAWebhookFollowsOnlyRedirectsThatKeepItsRecordsAndItsServer(t *testing.T) {
	t.Parallel()
	other := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("another server was called") })
	for _, c := range []struct {
		status   int
		to, want string
	}{{308, "/new", ""}, {302, "/new", "without its records"}, {307, other.URL, "another server"}} {
		server := serve(t, func(w http.ResponseWriter, r *http.Request) {
			_, password, _ := r.BasicAuth()
			if r.URL.Path != "/new" {
				http.Redirect(w, r, c.to, c.status)
			} else if got := fmt.Sprint([]string{r.Method, bodyOf(r), r.Header.Get("Key"), password}); got != `[PUT {"n":1} `+hush+" "+hush+"]" {
				t.Error(got)
			}
		})
		url := topology.Secret{Text: strings.Replace(server.URL, "//", "//user:"+hush+"@", 1)}
		d := openWebhook(t, web.Webhook{URL: url, Method: "PUT", Headers: map[string]topology.Secret{"key": {Text: hush}}})
		if in := d.Feed(1); c.want == "" {
			check(t, in.Wait())
		} else if err := d.AwaitReport(); !strings.Contains(err.Error(), c.want) || in.Outcome() != jobtest.Held {
			t.Errorf("%d: the tuple is %s, with %v", c.status, in.Outcome(), err)
		}
	}
}

func TestAWebhookChecksTheServersCertificate(t *testing.T) {
	t.Parallel()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server.EnableHTTP2, server.Config.ErrorLog = true, log.New(t.Output(), "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	ca := filepath.Join(t.TempDir(), "ca.pem")
	check(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	check(t, openWebhook(t, web.Webhook{URL: secretURL(server), TLS: &tlsconfig.Settings{CA: topology.Path(ca)}}).Feed(1).Wait())
	d := openWebhook(t, web.Webhook{URL: secretURL(server)})
	d.Feed(1)
	if err := d.AwaitReport(); !strings.Contains(err.Error(), "certificate") {
		t.Error(err)
	}
}
