package chaos

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
)

func TestTheHistoryCheckTellsRightFromWrong(t *testing.T) {
	op := func(call, ret int64, v verb, a answer) porcupine.Operation {
		return porcupine.Operation{Input: request{v, "name"}, Call: call, Return: ret, Output: a}
	}
	const never = math.MaxInt64
	created, live, dead := answer{code: 201, id: "a"}, answer{200, "a", false}, answer{200, "a", true}
	// In every order of these calls, checking what follows them would never end.
	var outage []porcupine.Operation
	for at := range int64(60) {
		outage = append(outage, op(at, never, []verb{submit, kill}[at%2], answer{}))
	}
	for name, c := range map[string]struct {
		operations []porcupine.Operation
		ok         bool
	}{
		"a whole life":                 {[]porcupine.Operation{op(0, 1, kill, answer{code: 404}), op(2, 3, submit, created), op(4, 5, submit, answer{code: 409}), op(6, 7, kill, dead), op(8, 9, status, dead)}, true},
		"a read beside a submit":       {[]porcupine.Operation{op(0, 3, submit, created), op(1, 2, status, answer{code: 404})}, true},
		"a late unknown submit":        {[]porcupine.Operation{op(0, never, submit, answer{}), op(1, 2, status, answer{code: 404}), op(3, 4, status, live)}, true},
		"a forgotten submit":           {[]porcupine.Operation{op(0, 1, submit, created), op(2, 3, status, answer{code: 404})}, false},
		"a stale read":                 {[]porcupine.Operation{op(0, 1, submit, created), op(2, 3, kill, dead), op(4, 5, status, live)}, false},
		"a name taken twice":           {[]porcupine.Operation{op(0, 3, submit, created), op(1, 2, submit, answer{code: 201, id: "b"})}, false},
		"one kill applied twice":       {[]porcupine.Operation{op(0, 1, submit, created), op(2, never, kill, answer{}), op(3, 4, submit, answer{code: 201, id: "b"}), op(5, 6, status, answer{200, "b", true})}, false},
		"a long outage, and no effect": {slices.Concat(outage, []porcupine.Operation{op(70, 71, status, answer{code: 404})}), true},
		"a long outage, and a loss":    {slices.Concat(outage, []porcupine.Operation{op(70, 71, status, live), op(72, 73, status, answer{code: 404})}), false},
		"an internal error":            {[]porcupine.Operation{op(0, 1, submit, answer{code: 500})}, false},
	} {
		page := filepath.Join(t.TempDir(), "history.html")
		err := (&history{operations: c.operations}).check(page)
		if _, statErr := os.Stat(page); (err == nil) != c.ok || (statErr == nil) == c.ok {
			t.Errorf("%s: %v, and of the page: %v", name, err, statErr)
		}
	}
}

func TestTheAuditCountsGapsDuplicatesAndDelays(t *testing.T) {
	a := audit{schedule: schedule{Start: int64(time.Hour), Rate: 10}}
	for _, arrival := range []struct {
		n     int64
		delay time.Duration
	}{{0, 0}, {1, 0}, {3, 2 * time.Second}, {1, 9 * time.Second}} {
		if err := a.add(arrival.n, a.schedule.due(arrival.n).Add(arrival.delay)); err != nil {
			t.Fatal(err)
		}
	}
	end := a.schedule.due(5)
	missing, duplicated := a.countErrors(end)
	first, waits, _ := a.firstMissing(end)
	_, waitsEarlier, _ := a.firstMissing(a.schedule.due(2))
	if missing != 2 || duplicated != 1 || first != 2 || !waits || waitsEarlier || a.longestDelay(a.schedule.due(0), end).Round(time.Second) != 2*time.Second {
		t.Fatalf("got %+v", &a)
	}
	if a.add(1000, end) == nil {
		t.Fatal("a record from the future was taken")
	}
}

func TestARecordThatTheRunGaveUpOnCountsAsLost(t *testing.T) {
	r := &run{Config: Config{Patience: 50 * time.Millisecond}}
	r.audit.dir = t.TempDir()
	r.audit.schedule = schedule{Start: time.Now().UnixNano(), Rate: 100}
	for n := range int64(20) {
		if err := r.audit.add(n, r.audit.schedule.due(n)); err != nil {
			t.Fatal(err)
		}
	}
	// The wait begins before the missing record is due, as it does when a cluster starts fast.
	err := r.awaitRecords(t.Context(), r.audit.schedule.due(22))
	r.countOverdue()
	if err == nil || !strings.Contains(err.Error(), "record 20 has not reached") || r.verdict.Lost == 0 {
		t.Fatalf("%d lost, beside: %v", r.verdict.Lost, err)
	}
}
