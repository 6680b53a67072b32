package nimbus

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/cluster/survey"
	"golang.org/x/sync/errgroup"
)

const (
	linksEvery = time.Second
	// freshTryLimit is how long a new connection has to show that an outage's network works, and maxFreshTries is how
	// many are made at once.
	freshTryLimit = time.Second
	maxFreshTries = 256
	// redialledAfter is how long after its first report a link has surely been given up for silence, and dialled again.
	redialledAfter = 12 * time.Second
	// secondOpinionLimit is how long the leader tries the workers at a cut itself, which only helps to choose an end.
	secondOpinionLimit = 500 * time.Millisecond
	// passesToHeal is how many tests in a row a cut link must pass.
	passesToHeal = 3
)

// watchLinks records the cuts that workers report, until ctx ends.
func (n *nimbus) watchLinks(ctx context.Context) {
	// since gives, by topology, the time from which this leader has heard of outages without a break.
	var since map[string]time.Time
	for backoff.SleepToBeat(ctx, linksEvery) {
		before := since
		since = map[string]time.Time{}
		if !slices.ContainsFunc(n.Machine.State().All(), func(t *fsm.Topology) bool { return len(t.Workers) > 1 }) {
			continue
		}
		var surveys errgroup.Group
		surveys.SetLimit(maxSurveys)
		for _, id := range n.Surveyor.WithOutages(ctx) {
			since[id] = cmp.Or(before[id], time.Now())
			redialled := time.Since(since[id]) >= redialledAfter
			surveys.Go(func() error {
				n.judgeLinks(ctx, id, redialled)
				return nil
			})
		}
		_ = surveys.Wait() // none fails
	}
}

// judgeLinks records a topology's cuts. A connection stays silent for seconds after its network is back, while TCP
// waits to retransmit. So until the workers have redialled, an outage is a cut only if a new connection fails too.
func (n *nimbus) judgeLinks(ctx context.Context, id string, redialled bool) {
	seen := n.Surveyor.Take(ctx, id)
	state := n.Machine.State()
	t := state.Topologies[id]
	if t == nil || t.Outcome != "" {
		return
	}
	outages := openOutages(state, t, seen.Outages(t))
	if len(outages) > 0 && !redialled {
		outages = n.confirmed(ctx, t, outages)
	}
	unreached := n.unreached(ctx, t, outages)
	// The tests take time, in which one end may have been evicted or moved. The other must not follow it.
	state = n.Machine.State()
	outages = openOutages(state, t, outages)
	if now := state.Topologies[id]; len(outages) > 0 && now != nil && now.Placement == t.Placement {
		n.recordCuts(ctx, fsm.CutNews{Found: cutsFor(state, t, outages, unreached)})
	}
}

// confirmed returns the outages in which the node of the worker that dials cannot reach the other worker either.
func (n *nimbus) confirmed(ctx context.Context, t *fsm.Topology, outages []survey.Outage) []survey.Outage {
	ctx, cancel := context.WithTimeout(ctx, freshTryLimit)
	defer cancel()
	type path struct{ fromNode, toAddr string }
	pathOf := func(o survey.Outage) path { return path{o.Ends[0].Slot.Node, o.Ends[1].Addr} }
	members, works := n.members(), map[path]*bool{}
	var tests errgroup.Group
	tests.SetLimit(maxFreshTries)
	for _, o := range outages {
		p := pathOf(o)
		if works[p] != nil {
			continue
		}
		passed := new(bool)
		works[p] = passed
		tests.Go(func() error {
			*passed = n.testWorker(ctx, members[p.fromNode].Peer, t.ID, p.toAddr) == nil
			return nil
		})
	}
	_ = tests.Wait() // none fails
	return slices.DeleteFunc(outages, func(o survey.Outage) bool { return *works[pathOf(o)] })
}

// unreached returns the nodes at the ends of some outages at which the leader cannot reach the daemon or the worker.
func (n *nimbus) unreached(ctx context.Context, t *fsm.Topology, outages []survey.Outage) map[string]bool {
	ctx, cancel := context.WithTimeout(ctx, secondOpinionLimit)
	defer cancel()
	ends := map[int]fsm.Worker{}
	for _, o := range outages {
		ends[o.Ends[0].ID], ends[o.Ends[1].ID] = o.Ends[0], o.Ends[1]
	}
	unreached := map[string]bool{}
	var wg sync.WaitGroup
	for _, w := range ends {
		wg.Go(func() {
			err := n.greet(ctx, t.ID, w.Addr)
			n.mu.Lock()
			defer n.mu.Unlock()
			if _, missing := n.liveness.missing[w.Slot.Node]; missing || err != nil {
				unreached[w.Slot.Node] = true
			}
		})
	}
	wg.Wait()
	return unreached
}

// judgeNode records a cut between the leader and a node, if the probes have shown one.
func (n *nimbus) judgeNode(ctx context.Context, node, peer string) {
	n.mu.Lock()
	why := n.liveness.whyCutOff(node)
	n.mu.Unlock()
	if why == "" {
		return
	}
	self := n.Group.Self()
	if cut, news := leaderCut(n.Machine.State(), fsm.CutEnd{Node: self.ID, Addr: self.Peer}, fsm.CutEnd{Node: node, Addr: peer}, why); news {
		n.recordCuts(ctx, fsm.CutNews{Found: []fsm.Cut{cut}})
	}
}

// recordCuts is called again for whatever it fails to record.
func (n *nimbus) recordCuts(ctx context.Context, news fsm.CutNews) {
	result, err := n.commit(ctx, fsm.Command{Cuts: &news})
	if err == nil && result.Refusal != "" {
		err = fmt.Errorf("%s: %s", result.Refusal, result.Error)
	}
	if err != nil && ctx.Err() == nil {
		n.Log.Warn("cannot record a cut link, or its healing, yet", "error", err)
	}
}

// watchHealing tests the links that are cut, until ctx ends.
func (n *nimbus) watchHealing(ctx context.Context) {
	type link struct {
		topology   string
		kept, left fsm.CutEnd
	}
	passes := map[link]int{}
	for backoff.SleepToBeat(ctx, linksEvery) {
		state := n.Machine.State()
		cuts := slices.DeleteFunc(slices.Clone(state.Cuts), func(cut fsm.Cut) bool { return !cut.Lasts() })
		works := make([]bool, len(cuts))
		var tests errgroup.Group
		tests.SetLimit(maxSurveys)
		for i, cut := range cuts {
			tests.Go(func() error {
				works[i] = n.works(ctx, state, cut)
				return nil
			})
		}
		_ = tests.Wait() // none fails
		var news fsm.CutNews
		before := passes
		passes = map[link]int{}
		for i, cut := range cuts {
			l := link{cut.Topology, cut.Kept, cut.Left}
			if works[i] {
				passes[l] = before[l] + 1
			}
			if passes[l] >= passesToHeal {
				news.Healed = append(news.Healed, cut)
			}
		}
		if len(news.Healed) > 0 {
			n.recordCuts(ctx, news)
		}
	}
}

// works tests a link that was cut in both directions. If its workers had nowhere to go, they have the last word.
func (n *nimbus) works(ctx context.Context, state *fsm.State, cut fsm.Cut) bool {
	members := n.members()
	kept, left := members[cut.Kept.Node], members[cut.Left.Node]
	if !kept.Alive || !left.Alive {
		return false
	}
	if n.testPath(ctx, kept.Peer, left, cut.Left) != nil || n.testPath(ctx, left.Peer, kept, cut.Kept) != nil {
		return false
	}
	t := state.Topologies[cut.Topology]
	return t == nil || t.Worker(cut.Left.Worker) == nil || len(n.Surveyor.Take(ctx, t.ID).Outages(t)) == 0
}
