package supervisor

import (
	"testing"
	"time"
)

func TestAKillIsForMemoryOnlyIfTheKernelHasJustCountedOne(t *testing.T) {
	var kills oomKills
	now, count := time.Unix(0, 0), 7
	pass := func(d time.Duration) {
		for end := now.Add(d); now.Before(end); now = now.Add(time.Second) {
			kills.sample(now, func() int { return count })
		}
	}
	want := func(claimed bool, after string) {
		t.Helper()
		if kills.claim(count) != claimed {
			t.Errorf("after %s, want %v", after, claimed)
		}
	}
	pass(time.Second)
	want(false, "kills from before the node started")
	for range 10 {
		count++
		pass(oomWindow - time.Second)
		want(true, "a process that was slow to end")
		want(false, "a kill that is already explained")
	}
	count++
	pass(2*oomWindow + time.Second)
	want(false, "a kill long ago")
}
