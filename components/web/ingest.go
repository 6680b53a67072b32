package web

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/galestream/gale/components/internal/schema"
	"github.com/galestream/gale/components/internal/setting"
	"github.com/galestream/gale/components/jsonrow"
	"github.com/galestream/gale/topology"
)

const (
	endpointKind = "ingest"
	// digestHeader is where a node puts the SHA-256 of the caller's token.
	digestHeader                   = "Token-Digest"
	defaultWaiting, highestWaiting = 256, 1 << 16
	// recordsPerNext share the cost of a lock, and of saving their key's progress.
	recordsPerNext = 16
)

// Ingest is a spout that emits the JSON records which are posted to /api/v1/ingest/NAME on any node. A caller
// is told 200 only once all its records are acked or checkpointed. One that repeats a call
// with the same Idempotency-Key header repeats no record. It never ends.
type Ingest struct {
	Name       string            `json:"name" place:"name" doc:"Required. Records are posted to /api/v1/ingest/NAME. No other topology of the cluster may use the same name."`
	Format     Format            `json:"format,omitempty" doc:"json emits the fields of each record, and text emits its JSON whole, as the field data. By default json if fields is set, and otherwise text."`
	Fields     []string          `json:"fields,omitempty" doc:"The keys to emit from each record. One that is missing is null."`
	Types      map[string]string `json:"types,omitempty" doc:"The types of fields, by name: text, int, decimal, float, bool or time. By default a field is as its JSON has it."`
	Token      topology.Secret   `json:"token,omitzero" doc:"The bearer token that callers must send, which gives no other access. By default they need the cluster token of an admin or of the topology's owner."`
	Public     bool              `json:"public,omitempty" doc:"Lets anyone who can reach a node post records, with no token. False by default."`
	Timeout    topology.Duration `json:"timeout,omitempty" doc:"How long a call waits for its records before it gets a 503. The message timeout is both the default and the limit."`
	MaxWaiting int               `json:"max_waiting,omitempty" doc:"How many calls each task may have in progress before more get a 429. 256 by default."`
	KeyTTL     topology.Duration `json:"key_ttl,omitempty" doc:"How long an Idempotency-Key is remembered after the last of its records was emitted. 1h by default."`
	MaxKeys    int               `json:"max_keys,omitempty" doc:"How many idempotency keys each task may remember. Beyond that new ones get a 429, or without exactly once replace the oldest. 1000000 by default."`
}

// About describes it for `gale components`.
func (Ingest) About() string {
	return "Emits each record of the JSON or JSON Lines that is posted to any node, and answers 200 once all are acked or checkpointed."
}

// Declare implements topology.SpoutType.
func (in Ingest) Declare([]topology.Source) (d topology.Declaration, err error) {
	_, err = in.Format.decoder(nil, in.Fields, in.Types)
	switch badName, badToken := topology.CheckName(in.Name), in.Token.Check(); {
	case in.Name == "":
		return d, setting.Errorf("name", "the spout needs a name, for records to be posted to /api/v1/ingest/NAME")
	case badName != nil:
		return d, setting.Wrap("name", badName)
	case badToken != nil:
		return d, setting.Wrap("token", badToken)
	case in.Public && !in.Token.IsZero():
		return d, setting.Errorf("public", "a spout with a token is not public; leave out one of the two settings")
	}
	d = topology.Fields("data")
	if len(in.Fields) > 0 {
		d = schema.Declare(in.Fields, in.Types, "")
	}
	// With a token of its own it is the spout that checks callers, and not the node.
	d.Endpoints = []topology.Endpoint{{Kind: endpointKind, Name: in.Name, Public: in.Public || !in.Token.IsZero()}}
	return d, cmp.Or(err, setting.CheckDuration("timeout", in.Timeout), setting.CheckCount("max_waiting", in.MaxWaiting, highestWaiting),
		setting.CheckDuration("key_ttl", in.KeyTTL), setting.CheckCount("max_keys", in.MaxKeys, highestKeys))
}

// OpenSpout implements topology.SpoutType.
func (in Ingest) OpenSpout(task topology.Task) (topology.Spout, error) {
	timeout, err := setting.CallTimeout(task.Spec(), in.Timeout)
	if err != nil {
		return nil, err
	}
	if interval, _ := task.Spec().CheckpointEvery(); task.Spec().Checkpoints() && interval >= timeout {
		return nil, topology.Fatal(fmt.Errorf("a call times out after %v, but waits for a checkpoint, which comes every %v; lower config.checkpoint_interval", timeout, interval))
	}
	s := &ingestSpout{task: task, timeout: timeout, waiting: task.Gauge("calls_waiting"), perNext: recordsPerNext}
	if task.Spec().Config.MaxPending > 0 {
		s.perNext = 1 // Gale checks the limit only between calls
	}
	s.checker, err = newRecordChecker(task, in)
	if err != nil {
		return nil, topology.Fatal(err)
	}
	s.decoder, _ = in.Format.decoder(task, in.Fields, in.Types) // as above
	if !in.Token.IsZero() {
		token, err := in.Token.Reveal()
		if err != nil {
			return nil, fmt.Errorf("token: %w", err)
		}
		token = strings.TrimSpace(token)
		if token == "" {
			return nil, errors.New("token: it is empty, which would let anyone in")
		}
		digest := sha256.Sum256([]byte(token))
		s.digest = hex.AppendEncode(nil, digest[:])
	}
	s.calls = newCallTracker(cmp.Or(in.MaxWaiting, defaultWaiting), timeout/4, idempotencyKeys{
		store:   topology.NewSpoutState[progress](task, "keys", topology.TTL(durationOr(in.KeyTTL, defaultKeyTTL))),
		limit:   cmp.Or(in.MaxKeys, defaultKeys),
		durable: task.Spec().Checkpoints(),
	})
	return s, nil
}

// ingestSpout is one task of an Ingest, to which nodes post their callers' bodies.
type ingestSpout struct {
	task    topology.Task
	timeout time.Duration
	// digest is that of the spout's token, or nil if it has none.
	digest  []byte
	waiting *topology.Gauge
	// decoder belongs to Next. It is nil for Text.
	decoder *jsonrow.Decoder
	// perNext is the most records that one Next emits.
	perNext int

	// checking lets one body at a time be gunzipped and parsed, which bounds the memory for that.
	checking sync.Mutex
	checker  recordChecker

	mu    sync.Mutex
	calls callTracker
}

var callCounters = map[int]string{http.StatusOK: "calls_answered", http.StatusBadRequest: "calls_malformed", http.StatusGatewayTimeout: "calls_unfinished"}

func (s *ingestSpout) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	o := s.serve(r)
	s.task.Counter(cmp.Or(callCounters[o.status], "calls_refused")).Add(1)
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.WriteHeader(o.status)
	_, _ = io.WriteString(w, o.text) // it fails only if the caller has gone
}

func (s *ingestSpout) serve(r *http.Request) response {
	late := time.NewTimer(s.timeout)
	defer late.Stop()
	// Even a body that is refused is read, or the node might not get to see the answer.
	body, err := io.ReadAll(io.LimitReader(r.Body, MaxBody+1))
	if err != nil {
		return responsef(http.StatusServiceUnavailable, "cannot read the body: %v", err)
	}
	if s.digest != nil && subtle.ConstantTimeCompare(s.digest, []byte(r.Header.Get(digestHeader))) == 0 {
		return responsef(http.StatusUnauthorized, "the token is missing or not this endpoint's; send `Authorization: Bearer TOKEN`, with the one that its spout has")
	}
	key := r.Header.Get(keyHeader)
	if key != "" && topology.OwnerOf(key, s.task.Count()) != s.task.Index() {
		return responsef(http.StatusServiceUnavailable, "the key belongs to another task") // The node has yet to hear of a rebalance.
	}
	c, refusal := s.admit(body, key)
	if c == nil {
		return refusal
	}
	s.task.Wake()
	why := "the caller gave up"
	select {
	case o := <-c.response:
		return o
	case <-late.C:
		why = fmt.Sprintf("the records were not all processed within %v", s.timeout)
	case <-r.Context().Done():
	}
	s.change(func(t *callTracker) { t.abort(c, why) })
	return <-c.response
}

// admit returns a call that is sure to get a response, or else the response that refuses it.
func (s *ingestSpout) admit(body []byte, key string) (c *call, refusal response) {
	s.checking.Lock()
	defer s.checking.Unlock()
	// If the call is going to be refused, do not spend time on parsing it.
	s.change(func(t *callTracker) { refusal = t.refusal(len(body), s.task.Now()) })
	if refusal.status != 0 {
		return nil, refusal
	}
	var records [][]byte
	body, err := unpack(body)
	if err == nil {
		records, err = splitBody(body, s.checker.check)
	}
	if errors.As(err, new(tooLarge)) {
		return nil, response{http.StatusRequestEntityTooLarge, err.Error()}
	} else if err != nil {
		return nil, response{http.StatusBadRequest, err.Error()}
	}
	c = newCall(records, len(body))
	if key != "" {
		c.key, c.digest = key, digestOf(body)
	}
	s.change(func(t *callTracker) { t.admit(c, s.task.Now()) })
	return c, refusal
}

func (s *ingestSpout) change(f func(*callTracker)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f(&s.calls)
	s.waiting.Set(float64(len(s.calls.open)))
}

func (s *ingestSpout) Next(out topology.Output) error {
	var records [][]byte
	var c *call
	s.change(func(t *callTracker) { records, c = t.take(s.perNext) })
	if c == nil {
		return nil
	}
	out = out.WithID(c)
	for _, record := range records {
		if s.decoder == nil {
			out.Row().Text(record).Emit()
		} else if err := emitJSON(s.decoder, record, out); err != nil {
			// A record that was checked can still be too large for a tuple.
			out.Reject(record, fmt.Errorf("a posted record: %w", err))
		}
	}
	return nil
}

// Ack implements topology.Acker.
func (s *ingestSpout) Ack(id any) { s.change(func(t *callTracker) { t.ack(id.(*call)) }) }

// Activate implements topology.Activator.
func (s *ingestSpout) Activate() { s.change(func(t *callTracker) { t.active = true }) }

// Deactivate implements topology.Activator.
func (s *ingestSpout) Deactivate() { s.change((*callTracker).pause) }

// Close comes after the last Ack, even in a rollback.
func (s *ingestSpout) Close() error {
	s.change((*callTracker).stop)
	return nil
}
