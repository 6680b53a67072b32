package founding

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func nodes(count, expect int) []Node {
	all := make([]Node, count)
	for i := range all {
		all[i] = Node{ID: fmt.Sprint("id", i), Name: fmt.Sprint("n", i), Expect: expect}
	}
	return all
}

func TestDecide(t *testing.T) {
	n := nodes(3, 2)
	seed := func(n Node) Answer { return Answer{Node: n, Pledged: true, Seed: true} }
	silent := Answer{Seed: true}
	for name, c := range map[string]struct {
		others []Answer
		waits  string
	}{
		"enough":              {[]Answer{seed(n[1]), silent}, ""},
		"a silent stranger":   {[]Answer{seed(n[1]), {}, {}}, ""},
		"too few":             {nil, "2 nodes to found a cluster: 1 so far"},
		"another expect":      {[]Answer{seed(Node{ID: "x", Name: "x", Expect: 3})}, "1 with another --expect"},
		"one node, two names": {[]Answer{seed(n[1]), seed(n[1]), silent, silent}, "2 of 4"},
		"a refusal":           {[]Answer{seed(n[1]), {Node: n[2]}}, "n2, which is helping"},
		"a cluster":           {[]Answer{seed(n[1]), {Node: Node{ID: "x", Name: "x", Cluster: "c"}}}, "the cluster that x is in"},
		"a shared name":       {[]Answer{seed(Node{ID: "x", Name: "n0", Expect: 2})}, "same name"},
	} {
		founders, waiting := Decide(n[0], append(c.others, seed(n[0])))
		if !strings.Contains(waiting, c.waits) || (c.waits == "") != slices.Equal(founders, n[:2]) {
			t.Errorf("%s: founders %v, waiting %q", name, founders, waiting)
		}
	}
}

func TestNodesThatSeeEachOtherNominateOneIfAnyCanFound(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		all := nodes(rapid.IntRange(1, 7).Draw(t, "nodes"), 0)
		alike, want := map[int]int{}, 0
		for i := range all {
			expect := rapid.IntRange(0, 4).Draw(t, "expect")
			all[i].Expect = expect
			alike[expect]++
			if alike[expect] == expect {
				want = 1
			}
		}
		nominees := 0
		for _, n := range all {
			if Nominate(n, all) == "" {
				nominees++
			}
		}
		if nominees != want {
			t.Fatalf("%d nominees, want %d", nominees, want)
		}
	})
}

// Any node may canvass at any time, with requests interleaved and lost. The
// pledges alone must keep two from founding within one lease.
func TestRivalsNeverBothFound(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		count := rapid.IntRange(1, 6).Draw(t, "nodes")
		all := nodes(count, rapid.IntRange(1, count).Draw(t, "expect"))
		seeds := rapid.IntRange(1, count).Draw(t, "seeds")
		pledges := make([]Pledge, count)
		rounds := make([]struct {
			began   time.Time
			answers []Answer
		}, count)
		now := time.Unix(0, 0)
		winner, wonAt := -1, now

		for range 200 {
			now = now.Add(time.Duration(rapid.IntRange(0, 150).Draw(t, "ms")) * time.Millisecond)
			i := rapid.IntRange(0, count-1).Draw(t, "who")
			round := &rounds[i]
			if asked := len(round.answers); asked < count {
				if asked == 0 {
					round.began = now
				}
				answer := Answer{Seed: asked < seeds}
				if asked == i || rapid.Bool().Draw(t, "delivered") {
					answer.Node, answer.Pledged = all[asked], pledges[asked].Grant(all[i].ID, now)
				}
				round.answers = append(round.answers, answer)
				continue
			}
			if _, waiting := Decide(all[i], round.answers); waiting == "" && now.Sub(round.began) <= Window {
				if winner >= 0 && winner != i && now.Sub(wonAt) < Lease-Window {
					t.Fatalf("nodes %d and %d both founded", winner, i)
				}
				winner, wonAt = i, now
			}
			round.answers = nil
		}
	})
}

func TestWipedMinorityNeverFounds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		count := rapid.IntRange(2, 7).Draw(t, "seeds")
		all := nodes(count, rapid.IntRange(1, count).Draw(t, "expect"))
		wiped := rapid.IntRange(1, count/2).Draw(t, "wiped")
		var answers []Answer
		for i, n := range all {
			answer := Answer{Seed: true}
			if i < wiped {
				answer.Node, answer.Pledged = n, true
			} else if rapid.Bool().Draw(t, "up") {
				n.Cluster = "first"
				answer.Node = n
			}
			answers = append(answers, answer)
		}
		if founders, _ := Decide(all[0], answers); founders != nil {
			t.Fatalf("founded a second cluster with %v", founders)
		}
	})
}
