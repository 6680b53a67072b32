package drpc

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/galestream/gale/components/internal/setting"
	"github.com/galestream/gale/topology"
)

const (
	endpointKind                   = "drpc"
	defaultWaiting, highestWaiting = 256, 1 << 16
)

// Spout serves a function. It emits each call once, as the fields args and return_info, and never ends.
type Spout struct {
	Function   string            `json:"function" place:"name" doc:"Required. The name that callers use: 1 to 63 letters, digits, - or _. No other topology of the cluster may serve it"`
	Public     bool              `json:"public,omitempty" doc:"Lets anyone who can reach a node call it, with no token"`
	Timeout    topology.Duration `json:"timeout,omitempty" doc:"How long a call may take. The topology's message timeout is both the default and the limit"`
	MaxWaiting int               `json:"max_waiting,omitempty" doc:"How many calls may wait for each task. 256 by default"`
}

// About describes it for `gale components`.
func (Spout) About() string {
	return "Serves a function to callers, and emits each call as args and return_info."
}

// Declare implements topology.SpoutType.
func (s Spout) Declare([]topology.Source) (topology.Declaration, error) {
	if s.Function == "" {
		return topology.Declaration{}, setting.Errorf("function", "the function needs a name")
	}
	d := topology.Fields(Args, ReturnInfo)
	d.Endpoints = []topology.Endpoint{{Kind: endpointKind, Name: s.Function, Public: s.Public}}
	return d, cmp.Or(setting.Wrap("function", topology.CheckName(s.Function)), setting.CheckDuration("timeout", s.Timeout),
		setting.CheckCount("max_waiting", s.MaxWaiting, highestWaiting))
}

// OpenSpout implements topology.SpoutType.
func (s Spout) OpenSpout(task topology.Task) (topology.Spout, error) {
	timeout, err := setting.CallTimeout(task.Spec(), s.Timeout)
	if err != nil {
		return nil, err
	}
	return &server{
		task: task, timeout: timeout, limit: cmp.Or(s.MaxWaiting, defaultWaiting),
		instance: rand.Text()[:12], waiting: map[string]*request{},
	}, nil
}

// server is one task of a Spout. A node posts an argument to it, and gets the result or a cause, as text.
// Statuses 429 and 503 promise that the request was never emitted.
type server struct {
	task     topology.Task
	timeout  time.Duration
	limit    int
	instance string

	mu     sync.Mutex
	active bool
	serial uint64
	// waiting holds the requests that have no outcome yet, and queue those of them not yet emitted.
	waiting map[string]*request
	queue   []*request
}

type request struct {
	id       string
	argument []byte
	emitted  bool
	// outcome is buffered, and gets one value.
	outcome chan outcome
}

type outcome struct {
	status int
	text   []byte
}

func failure(status int, format string, args ...any) outcome {
	return outcome{status, fmt.Appendf(nil, format, args...)}
}

var (
	paused   = failure(http.StatusServiceUnavailable, "its spout is not active")
	counters = map[int]string{http.StatusOK: "calls_answered", http.StatusBadRequest: "calls_failed", http.StatusGatewayTimeout: "calls_late"}
)

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	o := s.serve(r)
	s.task.Counter(cmp.Or(counters[o.status], "calls_refused")).Add(1)
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.WriteHeader(o.status)
	_, _ = w.Write(o.text) // it fails only if the caller has gone
}

func (s *server) serve(r *http.Request) outcome {
	argument, err := io.ReadAll(io.LimitReader(r.Body, MaxArgument+1))
	if err != nil {
		return failure(http.StatusBadRequest, "cannot read the argument: %v", err)
	} else if len(argument) > MaxArgument {
		return failure(http.StatusRequestEntityTooLarge, "the argument is over the limit of %d bytes", MaxArgument)
	}
	req := s.admit(argument)
	s.task.Wake()
	late := time.NewTimer(s.timeout)
	defer late.Stop()
	select {
	case o := <-req.outcome:
		return o
	case <-late.C:
		s.settle(req.id, failure(http.StatusGatewayTimeout, "there was no result within %v", s.timeout))
	case <-s.task.Context().Done():
		s.Deactivate()
		s.settle(req.id, failure(http.StatusBadRequest, "the topology stopped or restarted before it gave a result"))
	case <-r.Context().Done():
		s.settle(req.id, failure(http.StatusGatewayTimeout, "the caller gave up"))
	}
	return <-req.outcome
}

// admit queues a request, or gives it a refusal as its outcome.
func (s *server) admit(argument []byte) *request {
	req := &request{argument: argument, outcome: make(chan outcome, 1)}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case !s.active:
		req.outcome <- paused
	case len(s.waiting) >= s.limit:
		req.outcome <- failure(http.StatusTooManyRequests, "%d calls are waiting already, which is the function's max_waiting; try again later", s.limit)
	default:
		s.serial++
		req.id = requestID(s.task.ID(), s.instance, s.serial)
		s.waiting[req.id] = req
		s.queue = append(s.queue, req)
		s.showWaiting()
	}
	return req
}

// showWaiting needs the lock.
func (s *server) showWaiting() { s.task.Gauge("calls_waiting").Set(float64(len(s.waiting))) }

// settle gives a request its outcome, unless it has one.
func (s *server) settle(id string, o outcome) {
	s.mu.Lock()
	defer s.mu.Unlock()
	req := s.waiting[id]
	if req == nil {
		return
	}
	delete(s.waiting, id)
	if !req.emitted {
		s.queue = slices.DeleteFunc(s.queue, func(r *request) bool { return r == req })
	}
	s.showWaiting()
	req.outcome <- o
}

func (s *server) Next(out topology.Output) error {
	if req := s.take(); req != nil {
		out.WithID(req.id).Row().Text(req.argument).String(req.id).Emit()
		req.argument = nil
	}
	return nil
}

func (s *server) take() *request {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.queue) == 0 {
		return nil
	}
	req := s.queue[0]
	s.queue[0], s.queue, req.emitted = nil, s.queue[1:], true
	return req
}

// Receive implements topology.Receiver.
func (s *server) Receive(message []byte) {
	if r, ok := decodeReply(message); ok && r.failed {
		s.settle(r.id, outcome{http.StatusBadRequest, bytes.Clone(r.text)})
	} else if ok {
		s.settle(r.id, outcome{http.StatusOK, bytes.Clone(r.text)})
	}
}

// Drop implements topology.Dropper.
func (s *server) Drop(id any, cause error) {
	s.settle(id.(string), failure(http.StatusBadRequest, "%v", cause))
}

// Activate implements topology.Activator.
func (s *server) Activate() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.active = true
}

// Deactivate implements topology.Activator. Requests that were emitted go on.
func (s *server) Deactivate() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, req := range s.queue {
		delete(s.waiting, req.id)
		req.outcome <- paused
	}
	s.active, s.queue = false, nil
	s.showWaiting()
}
