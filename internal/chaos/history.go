package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/cli/loopback"
	"github.com/galestream/gale/internal/backoff"
)

const (
	callers     = 2
	callEvery   = 150 * time.Millisecond
	callTimeout = 5 * time.Second
	// callsPerName keeps each name's history short enough to check.
	callsPerName = 24
	checkTimeout = time.Minute
)

type verb string

const (
	submit verb = "submit"
	kill   verb = "kill"
	status verb = "status"
)

type request struct {
	verb verb
	name string
}

// answer is the outcome of a call. Its code is 0 if a change may or may not have been made.
type answer struct {
	code  int
	id    string
	ended bool
}

// register is the state of one name. Its id is "" while it is that of a submit whose answer was lost.
type register struct {
	exists, ended bool
	id            string
}

// step is the sequential specification: it reports whether a single reliable node could give an answer, and returns the
// next state.
func step(r register, verb verb, a answer) (bool, register) {
	live := r.exists && !r.ended
	switch {
	case verb == submit && a.code == http.StatusConflict:
		return live, r
	case verb == submit && live:
		return a.code == 0, r
	case verb == submit:
		return a.code == 0 || a.code == http.StatusCreated, register{exists: true, id: a.id}
	case a.code == 0:
		r.ended = r.exists
		return true, r
	case a.code == http.StatusNotFound:
		return !r.exists, r
	}
	r.ended = r.ended || verb == kill
	return a.code == http.StatusOK && r.exists && a.ended == r.ended && (r.id == "" || r.id == a.id), register{true, r.ended, a.id}
}

// progress is a register, and how many submits and kills with no answer have been placed.
type progress struct {
	register
	submits, kills int
}

// numberedRequest is a request with its place among the equal requests that got no answer. Those are interchangeable,
// so the checker tries them only in that order. Trying every order would take exponential time.
type numberedRequest struct {
	request
	place int
}

var model = porcupine.Model{
	Init: func() any { return progress{} },
	Step: func(state, input, output any) (ok bool, next any) {
		p, t, a := state.(progress), input.(numberedRequest), output.(answer)
		if a.code == 0 {
			placed := &p.kills
			if t.verb == submit {
				placed = &p.submits
			}
			*placed++
			if *placed != t.place {
				return false, p
			}
		}
		ok, p.register = step(p.register, t.verb, a)
		return ok, p
	},
	Partition: func(all []porcupine.Operation) [][]porcupine.Operation {
		byName := map[string][]porcupine.Operation{}
		for _, op := range all {
			name := op.Input.(numberedRequest).name
			byName[name] = append(byName[name], op)
		}
		return slices.Collect(maps.Values(byName))
	},
	DescribeOperation: func(input, output any) string { return fmt.Sprintf("%v -> %v", input, output) },
}

// history is the calls of clients that submit, kill and look up topologies, each through a node of its choice.
type history struct {
	began time.Time

	mu         sync.Mutex
	operations []porcupine.Operation
}

func nameOf(call int) string { return fmt.Sprint("churn-", call/callsPerName) }

// runClients makes calls until ctx ends.
func (h *history) runClients(ctx context.Context, nodes []*loopback.Node, seed uint64) {
	var issued atomic.Int64
	var wg sync.WaitGroup
	for caller := range callers {
		random := rand.New(rand.NewPCG(seed, uint64(1+caller)))
		wg.Go(func() {
			for backoff.Sleep(ctx, time.Duration(random.Int64N(int64(2*callEvery)))) {
				n := int(issued.Add(1) - 1)
				node := nodes[random.IntN(len(nodes))].Client
				h.call(ctx, caller, node, request{[]verb{submit, kill, status}[random.IntN(3)], nameOf(n)})
				// The next name's calls also kill the last, so that slots do not run out.
				if n >= callsPerName && n%4 == 0 {
					h.call(ctx, caller, node, request{kill, nameOf(n - callsPerName)})
				}
			}
		})
	}
	wg.Wait()
}

func (h *history) call(ctx context.Context, caller int, node *client.Client, r request) {
	op := porcupine.Operation{ClientId: caller, Input: r, Call: int64(time.Since(h.began))}
	a, err := send(ctx, node, r)
	op.Return = int64(time.Since(h.began))
	if apiErr := new(client.Error); errors.As(err, &apiErr) && !client.Unavailable(err) {
		a = answer{code: apiErr.Status}
	} else if err != nil {
		if r.verb == status {
			return
		}
		a, op.Return = answer{}, math.MaxInt64
	}
	op.Output = a
	h.mu.Lock()
	defer h.mu.Unlock()
	h.operations = append(h.operations, op)
}

var errStale = errors.New("the reply is marked stale")

func send(ctx context.Context, node *client.Client, r request) (answer, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	switch r.verb {
	case submit:
		t, err := node.Submit(ctx, idleSpec(r.name))
		return answer{code: http.StatusCreated, id: t.ID}, err
	case kill:
		t, err := node.Kill(ctx, r.name, new(time.Duration))
		return answer{http.StatusOK, t.ID, t.Ended()}, err
	}
	t, err := node.Status(ctx, r.name)
	if t.Stale {
		err = errStale
	}
	return answer{http.StatusOK, t.ID, t.Ended()}, err
}

func idleSpec(name string) []byte {
	return fmt.Appendf(nil, "{name: %s, spouts: [{id: numbers, type: sequence, with: {rate: 1}}]}", name)
}

// answered counts the calls with a definite outcome, or is 0 if none of those is a change.
func (h *history) answered() (calls int) {
	changed := false
	for _, op := range h.operations {
		if op.Output.(answer).code != 0 {
			calls++
			changed = changed || op.Input.(request).verb != status
		}
	}
	if !changed {
		return 0
	}
	return calls
}

// check returns an error if the history is not linearizable. It then writes an HTML page that shows the calls.
func (h *history) check(page string) error {
	operations, unanswered := slices.Clone(h.operations), map[request]int{}
	slices.SortFunc(operations, func(a, b porcupine.Operation) int { return cmp.Compare(a.Call, b.Call) })
	for i, op := range operations {
		r := op.Input.(request)
		if op.Output.(answer).code == 0 {
			unanswered[r]++
		}
		operations[i].Input = numberedRequest{r, unanswered[r]}
	}
	result, info := porcupine.CheckOperationsVerbose(model, operations, checkTimeout)
	switch result {
	case porcupine.Ok:
		return nil
	case porcupine.Unknown:
		return fmt.Errorf("the API's history could not be checked within %v", checkTimeout)
	}
	return errors.Join(fmt.Errorf("the API's history is not linearizable; see %s", page), porcupine.VisualizePath(model, info, page))
}
