// Package survey collects the workers' metrics. They never enter the Raft log: each node keeps the reports that it was sent,
// and a node that wants them all asks every other.
package survey

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/consensus"
	"github.com/galestream/gale/internal/cluster/supervisor"
	"github.com/galestream/gale/internal/cluster/wait"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/metrics"
)

const (
	path = "/survey"
	// askTimeout is how long a node has to answer.
	askTimeout = 750 * time.Millisecond
	// liveFor is how long a report proves that a worker runs, when its own node cannot say.
	liveFor = 4 * time.Second
	// keepFor is how long the last report of a worker is kept, for its errors.
	keepFor = time.Hour
	// maxReports bounds those kept.
	maxReports = 10_000
)

type key struct {
	topology string
	worker   int
}

type receivedReport struct {
	control.Report
	// Age is sent to other nodes in place of at, because their clocks may differ.
	Age time.Duration `json:"age"`
	at  time.Time
}

func (r *receivedReport) supersedes(o *receivedReport) bool {
	return o == nil || r.Incarnation > o.Incarnation || r.Incarnation == o.Incarnation && r.Serial > o.Serial
}

// answer is what one node knows.
type answer struct {
	Reports []*receivedReport         `json:"reports"`
	Workers []supervisor.WorkerStatus `json:"sightings"`
}

// Surveyor keeps one node's reports, and asks the other nodes for theirs.
type Surveyor struct {
	group      *consensus.Group
	supervisor *supervisor.Supervisor

	mu      sync.Mutex
	reports map[key]*receivedReport
	history map[key]series
}

// New returns a surveyor that answers on the group's peer port.
func New(group *consensus.Group, local *supervisor.Supervisor) *Surveyor {
	s := &Surveyor{group: group, supervisor: local, reports: map[key]*receivedReport{}, history: map[key]series{}}
	serve(group, path, s.answer)
	serve(group, historyPath, s.localHistory)
	serve(group, outagesPath, func(string) []string { return s.withOutages() })
	return s
}

// serve answers ask.
func serve[Answer any](group *consensus.Group, path string, answer func(topology string) Answer) {
	group.HandleNodes("POST "+path, consensus.HandleJSON(func(r *http.Request, _ struct{}) Answer {
		return answer(r.URL.Query().Get("topology"))
	}))
}

// Receive keeps a worker's report.
func (s *Surveyor) Receive(report control.Report) {
	s.supervisor.Heard(report.Identity)
	s.mu.Lock()
	defer s.mu.Unlock()
	k, received := key{report.Topology, report.Worker}, &receivedReport{Report: report, at: time.Now()}
	if s.reports[k] == nil {
		for old, o := range s.reports {
			if age := received.at.Sub(o.at); age > keepFor || len(s.reports) >= maxReports && age > liveFor {
				delete(s.reports, old)
				delete(s.history, old)
			} else if age > span {
				delete(s.history, old)
			}
		}
	}
	if received.supersedes(s.reports[k]) {
		s.reports[k] = received
		s.history[k] = s.history[k].with(&report, received.at)
	}
}

func (s *Surveyor) answer(topology string) answer {
	a := answer{Workers: slices.DeleteFunc(s.supervisor.Workers(), func(w supervisor.WorkerStatus) bool {
		return topology != "" && w.Topology != topology
	})}
	s.mu.Lock()
	defer s.mu.Unlock()
	for k, received := range s.reports {
		if topology == "" {
			a.Reports = append(a.Reports, &receivedReport{Report: control.Report{Identity: received.Identity, Serial: received.Serial}, Age: time.Since(received.at)})
		} else if k.topology == topology {
			a.Reports = append(a.Reports, &receivedReport{Report: received.Report, Age: time.Since(received.at)})
		}
	}
	return a
}

// Collect asks every live node for its reports on the topology with an id. With "" it covers all topologies, but leaves out
// their metrics.
func (s *Surveyor) Collect(ctx context.Context, topology string) *Reports {
	reports := s.Local(topology)
	for node, a := range gather[answer](ctx, s.group, path, topology) {
		reports.add(node, a)
	}
	return reports
}

// gather asks every other live node about a topology, and returns the answers that come in time, by node.
func gather[Answer any](ctx context.Context, group *consensus.Group, path, topology string) map[string]Answer {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	others := slices.DeleteFunc(group.Members(), func(m consensus.Member) bool { return !m.Alive || m.ID == group.Self().ID })
	answers := map[string]Answer{}
	var mu sync.Mutex
	wait.Each(wait.Unlimited, others, func(_ int, m consensus.Member) {
		if a, err := ask[Answer](ctx, group, m, path, topology); err == nil {
			mu.Lock()
			defer mu.Unlock()
			answers[m.ID] = a
		}
	})
	return answers
}

// Local is like Collect, from what this node alone knows.
func (s *Surveyor) Local(topology string) *Reports {
	reports := &Reports{answered: map[string]bool{}, reports: map[key]*receivedReport{}, statuses: map[key]supervisor.WorkerStatus{}}
	reports.add(s.group.Self().ID, s.answer(topology))
	return reports
}

func ask[Answer any](ctx context.Context, group *consensus.Group, m consensus.Member, path, topology string) (Answer, error) {
	return consensus.CallJSON[Answer](ctx, group, m.Peer, path+"?topology="+url.QueryEscape(topology), nil)
}

// Processes asks a member how many workers it runs, including those that have been told to stop and have yet to exit.
func (s *Surveyor) Processes(ctx context.Context, m consensus.Member) (running int, err error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	a, err := ask[answer](ctx, s.group, m, path, "")
	return len(slices.DeleteFunc(a.Workers, func(w supervisor.WorkerStatus) bool { return w.PID == 0 })), err
}

// Reports is what the nodes that answered know.
type Reports struct {
	answered map[string]bool
	reports  map[key]*receivedReport
	statuses map[key]supervisor.WorkerStatus
}

func (r *Reports) add(node string, a answer) {
	r.answered[node] = true
	for _, received := range a.Reports {
		if k := (key{received.Topology, received.Worker}); received.supersedes(r.reports[k]) {
			r.reports[k] = received
		}
	}
	for _, w := range a.Workers {
		r.statuses[key{w.Topology, w.Worker}] = w
	}
}

// PID returns the id of a worker's process if it is running, and otherwise 0.
func (r *Reports) PID(t *fsm.Topology, w fsm.Worker) int {
	k := key{t.ID, w.ID}
	if r.answered[w.Slot.Node] {
		return r.statuses[k].PID
	}
	if received := r.reports[k]; received != nil && received.Incarnation == w.Incarnation && received.Age < liveFor {
		return w.PID
	}
	return 0
}

// Report returns a worker's latest report from this epoch, or an empty one.
func (r *Reports) Report(t *fsm.Topology, w fsm.Worker) *control.Report {
	if received := r.reports[key{t.ID, w.ID}]; received != nil && received.Incarnation == w.Incarnation && received.Epoch == t.Epoch {
		return &received.Report
	}
	return new(control.Report)
}

// Executors returns the recent metrics of a worker's executors, unless it has gone or fallen silent.
func (r *Reports) Executors(t *fsm.Topology, w fsm.Worker) []metrics.Executor {
	if r.Silence(t, w) > 0 || r.PID(t, w) != w.PID {
		return nil
	}
	return r.Report(t, w).Executors
}

// Silence returns how long ago a worker last reported, if its next report is overdue, and otherwise 0.
func (r *Reports) Silence(t *fsm.Topology, w fsm.Worker) time.Duration {
	if received := r.reports[key{t.ID, w.ID}]; received != nil && received.Incarnation == w.Incarnation && received.Age >= liveFor {
		return received.Age
	}
	return 0
}

// Totals sums the latest counts of some of a topology's workers.
func (r *Reports) Totals(t *fsm.Topology, workers []fsm.Worker) metrics.Totals {
	var totals metrics.Totals
	for _, w := range workers {
		totals = totals.Plus(r.Report(t, w).Totals())
	}
	return totals
}

// Errors lists what has gone wrong in a topology's workers, past and present, latest first.
func (r *Reports) Errors(t *fsm.Topology) []metrics.Error {
	var all []metrics.Error
	add := func(e metrics.Error) {
		i := slices.IndexFunc(all, func(o metrics.Error) bool { return o.Component == e.Component && o.Message == e.Message })
		if i < 0 {
			all = append(all, e)
			return
		}
		count := all[i].Count + e.Count
		if e.Time.After(all[i].Time) {
			all[i] = e
		}
		all[i].Count = count
	}
	for k, received := range r.reports {
		if k.topology == t.ID {
			for _, e := range received.Errors {
				add(e)
			}
		}
	}
	for k, status := range r.statuses {
		if k.topology == t.ID && status.Problem != nil {
			add(*status.Problem)
		}
	}
	slices.SortFunc(all, func(a, b metrics.Error) int { return b.Time.Compare(a.Time) })
	return all
}
