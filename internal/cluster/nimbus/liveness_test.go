package nimbus

import (
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/consensus"
	"github.com/galestream/gale/sched"
)

var epoch = time.Unix(1e9, 0)

// oneWorker is a state with one worker, on the node "n".
func oneWorker(incarnation uint64) (*fsm.State, workerID) {
	w := fsm.Worker{ID: 1, Incarnation: incarnation, Worker: sched.Worker{Slot: sched.Slot{Node: "n"}}}
	t := &fsm.Topology{Job: fsm.Job{ID: "t"}, Workers: []fsm.Worker{w}}
	return &fsm.State{Topologies: map[string]*fsm.Topology{t.ID: t}}, idOf(t, w)
}

func TestWhenAWorkerIsLost(t *testing.T) {
	for name, tc := range map[string]struct {
		daemon, worker probeResult
		after          time.Duration
		gossipAlive    bool
		lost           bool
	}{
		"only the daemon is dead":                  {refused, answered, time.Hour, false, false},
		"the daemon will restart it":               {answered, refused, time.Hour, false, false},
		"the daemon may yet come back":             {refused, refused, daemonGrace - 1, false, false},
		"both refuse, which needs no gossip":       {refused, refused, daemonGrace, true, true},
		"the daemon is only slow":                  {silent, refused, maxSilence - 1, true, false},
		"the leader alone cannot reach the daemon": {silent, refused, maxSilence, true, true},
		"nor the worker, which may be well":        {silent, silent, time.Hour, true, false},
		"the worker is only slow":                  {refused, silent, time.Hour, true, false},
		"gossip confirms the silence":              {silent, silent, daemonGrace, false, true},
	} {
		state, id := oneWorker(1)
		l, now := newLiveness(), epoch.Add(tc.after)
		l.noteDaemonProbe("n", tc.daemon, epoch)
		l.noteDaemonProbe("n", tc.daemon, now)
		if lost := l.noteWorkerProbe(id, "n", tc.worker, tc.gossipAlive, now); lost != tc.lost || (len(l.lostWorkers(state)) > 0) != tc.lost {
			t.Errorf("%s: lost is %v, and the list %v", name, lost, l.lostWorkers(state))
		}
	}
}

func TestNoWorkerIsLostWithoutPresentEvidence(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l, now, incarnation := newLiveness(), epoch, uint64(1)
		echoes := rapid.SampledFrom([]probeResult{answered, refused, refused, silent})
		// missingSince is zero while the daemon answers. condemned is the verdict on this incarnation, in this absence.
		var missingSince time.Time
		var condemned bool
		t.Repeat(map[string]func(*rapid.T){
			"time passes": func(t *rapid.T) {
				now = now.Add(time.Duration(rapid.IntRange(1, 3).Draw(t, "halves")) * daemonGrace / 2)
			},
			"the daemon is probed": func(t *rapid.T) {
				e := echoes.Draw(t, "echo")
				l.noteDaemonProbe("n", e, now)
				if e == answered {
					missingSince, condemned = time.Time{}, false
				} else if missingSince.IsZero() {
					missingSince = now
				}
			},
			"the worker is probed": func(t *rapid.T) {
				e, gossipAlive := echoes.Draw(t, "echo"), rapid.Bool().Draw(t, "gossip")
				_, id := oneWorker(incarnation)
				condemned = l.noteWorkerProbe(id, "n", e, gossipAlive, now)
				if condemned && (e == answered || e == silent && gossipAlive || missingSince.IsZero() || now.Sub(missingSince) < daemonGrace) {
					t.Fatal("the worker is lost on too little evidence")
				}
			},
			"the worker starts again": func(*rapid.T) { incarnation, condemned = incarnation+1, false },
			// The nimbus may be busy for any number of probes.
			"the nimbus schedules": func(t *rapid.T) {
				state, _ := oneWorker(incarnation)
				if lost := l.lostWorkers(state); (len(lost) > 0) != condemned {
					t.Fatalf("the lost workers are %v", lost)
				}
				usable := l.usable([]consensus.Member{{ID: "n", Joined: true, Alive: true}, {ID: "dead", Joined: true}, {ID: "new", Alive: true}}).Nodes
				if len(usable) > 1 || (len(usable) == 1) != missingSince.IsZero() {
					t.Fatalf("the usable nodes are %v", usable)
				}
			},
		})
	})
}

func TestOnlyTheLeaderCannotReachANode(t *testing.T) {
	// Each step is a second, in which the leader's probe is answered (a), refused (r) or not (s), and then another node
	// reaches the daemon (+), fails to (-), or is not heard from (.).
	for steps, want := range map[string]string{
		"s+s+s+s+":         "gets no answer",
		"r+r+r+r+":         "connections are refused",
		"s+s+s+":           "",
		"s-s-s-s-s-s-s-s-": "",
		"s.s.s.s.s.s.s.s.": "",
		"r-r-r-r-r-r-r-r+": "",
		"s+s+s-s+s+s+":     "",
		"s+s+s+a+s+s+s+":   "",
	} {
		l, now := newLiveness(), epoch
		for step := range slices.Chunk([]byte(steps), 2) {
			now = now.Add(time.Second)
			l.noteDaemonProbe("n", map[byte]probeResult{'a': answered, 'r': refused, 's': silent}[step[0]], now)
			if step[1] != '.' {
				l.noteIndirectProbe("n", step[1] == '+', now)
			}
		}
		if why := l.whyCutOff("n"); (why == "") != (want == "") || !strings.Contains(why, want) {
			t.Errorf("after %s: %q", steps, why)
		}
	}
}

func TestIndirectProbesGoOnUntilBothTheyAndGossipFail(t *testing.T) {
	l := newLiveness()
	l.noteDaemonProbe("n", silent, epoch)
	for _, reached := range []bool{true, false} {
		l.noteIndirectProbe("n", reached, epoch)
		if !l.needsIndirectProbe("n", true) || l.needsIndirectProbe("n", false) != reached {
			t.Errorf("wrong after the witnesses said %v", reached)
		}
	}
}

func TestARefusalThatOthersDoNotGetIsNoDeath(t *testing.T) {
	_, id := oneWorker(1)
	l := newLiveness()
	l.noteDaemonProbe("n", refused, epoch)
	l.noteIndirectProbe("n", true, epoch)
	if l.noteWorkerProbe(id, "n", refused, true, epoch.Add(cutOffAfter)) {
		t.Error("the worker is lost before the cut can be named")
	}
}

func TestADaemonsReturnClearsItsWorkers(t *testing.T) {
	state, id := oneWorker(1)
	l, now := newLiveness(), epoch.Add(daemonGrace)
	l.noteDaemonProbe("n", refused, epoch)
	l.noteWorkerProbe(id, "n", silent, false, now)
	l.noteDaemonProbe("n", answered, now)
	l.noteDaemonProbe("n", silent, now)
	if lost := l.lostWorkers(state); len(lost) > 0 {
		t.Errorf("%v are lost on a verdict from an earlier absence", lost)
	}
}
