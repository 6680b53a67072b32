package ack

import (
	"slices"
	"testing"
	"time"
)

// failUntilDead fails a record whenever it is due, and returns after how many failures it was dead, or 0.
func failUntilDead(t *testing.T, q *Retries, f func(failures int) Failure, last bool) int {
	t.Helper()
	r, now := new(Record), time.Unix(1, 0)
	for failures := 1; failures <= 20; failures++ {
		if q.Fail(r, f(failures), last, now) {
			return failures
		}
		if q.Due(now) != nil {
			t.Fatal("it was retried with no delay")
		}
		now = q.NextDue()
		if q.Due(now) != r {
			t.Fatal("it was not retried on time")
		}
	}
	return 0
}

func TestRetriesGiveUpOnlyARecordThatIsAtFault(t *testing.T) {
	working := func(failures int) Failure { return Failure{Component: "bolt", Successes: uint64(100 * failures)} }
	for name, c := range map[string]struct {
		fail func(int) Failure
		last bool
		want int
	}{
		"the bolt works for others": {working, false, 3},
		"it is a bad record":        {func(int) Failure { return Failure{Component: "bolt", BadRecord: true} }, false, 1},
		"nothing else has come":     {func(int) Failure { return working(1) }, false, 0},
		"nothing else will come":    {func(int) Failure { return working(1) }, true, 3},
		"the bolt has never worked": {func(int) Failure { return working(0) }, true, 0},
		"the failure is transient":  {func(n int) Failure { return Failure{Component: "bolt", Successes: uint64(n), Transient: true} }, true, 0},
	} {
		q := NewRetries(3)
		if got := failUntilDead(t, q, c.fail, c.last); got != c.want || q.Len() != 0 {
			t.Errorf("%s: dead after %d failures, want %d; %d wait", name, got, c.want, q.Len())
		}
	}
}

func TestRetriesAdmitNoTuplePastATransientFailureOrTheirBound(t *testing.T) {
	now := time.Unix(1, 0)
	for name, c := range map[string]struct {
		record  Record
		failure Failure
		admits  bool
	}{
		"plain":     {admits: true},
		"transient": {failure: Failure{Transient: true}},
		"large":     {record: Record{Values: make([]byte, maxBytes)}},
	} {
		q := NewRetries(3)
		q.Fail(&c.record, c.failure, false, now)
		if ok, _ := q.Admit(now); ok != c.admits {
			t.Errorf("%s: admits is %v", name, ok)
		}
		q.Succeed(q.Due(q.NextDue()), now)
		if ok, _ := q.Admit(now); !ok || !q.NextDue().IsZero() {
			t.Errorf("%s: it is still in the way after it has succeeded", name)
		}
	}
}

func TestRetriesSlowDownInAnOutageAndSpeedUpAfterIt(t *testing.T) {
	q, now := NewRetries(1), time.Unix(1, 0)
	for range certainOutage {
		if q.Fail(new(Record), Failure{Component: "bolt"}, false, now) {
			t.Fatal("an outage killed a record")
		}
	}
	if ok, again := q.Admit(now); ok || !q.Down() || again != now.Add(maxEmitGap) || len(slices.Collect(q.All())) != certainOutage {
		t.Fatalf("admits is %v until %v, and down is %v", ok, again, q.Down())
	}
	now = now.Add(time.Minute)
	probe := q.Due(now)
	if q.Due(now) != nil || q.NextDue() != now.Add(maxEmitGap) {
		t.Fatalf("the next retry is at %v", q.NextDue())
	}
	q.Succeed(probe, now)
	for q.Len() > 0 {
		r := q.Due(now)
		if r == nil {
			t.Fatalf("%d records still wait", q.Len())
		}
		q.Succeed(r, now)
	}
}

func TestARecordThatIsDoneAgainIsDueAtOnceAndUsesNoAttempt(t *testing.T) {
	q, r, now := NewRetries(1), &Record{Last: &Failure{Transient: true}}, time.Unix(1, 0)
	q.Again(r, now)
	if ok, _ := q.Admit(now); !ok || q.Due(now) != r || r.Attempts != 0 {
		t.Fatalf("admits is %v, with %+v", ok, r)
	}
}
