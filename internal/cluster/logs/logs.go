// Package logs reads the logs of a topology's workers, alive or not, from the folders of every node. It only
// reads files, so no reader can slow a worker.
package logs

import (
	"bufio"
	"cmp"
	"context"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/galestream/gale/internal/cluster/consensus"
	"github.com/galestream/gale/internal/cluster/wait"
)

const (
	path = "/logs"
	// A node reads for at most readLimit, and has askLimit to answer.
	readLimit = time.Second
	askLimit  = 1500 * time.Millisecond
	// answerBytes is about the most text that one node sends.
	answerBytes = 4 << 20
)

// Service answers for one node's folders, and asks the other nodes.
type Service struct {
	group *consensus.Group
	dir   string
}

// New returns a service that answers on the group's peer port. dir holds the workers' folders.
func New(group *consensus.Group, dir string) *Service {
	group.HandleNodes("POST "+path, consensus.HandleJSON(func(r *http.Request, q nodeQuery) []excerpt {
		return q.answer(r.Context(), dir, time.Now())
	}))
	return &Service{group, dir}
}

// Query asks for at most Limit lines of the topology with an id.
type Query struct {
	Topology  string `json:"topology"`
	Component string `json:"component,omitempty"`
	Limit     int    `json:"limit"`
}

// nodeQuery is a query as one node gets it.
type nodeQuery struct {
	Query
	// Latest asks for the end of each log, in place of what follows After.
	Latest bool             `json:"latest,omitempty"`
	After  map[int]Position `json:"after,omitempty"`
}

func (q nodeQuery) answer(ctx context.Context, dir string, now time.Time) (excerpts []excerpt) {
	ctx, cancel := context.WithTimeout(ctx, readLimit)
	defer cancel()
	entries, _ := os.ReadDir(dir) // it is made with the first worker
	entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool { return !strings.HasPrefix(e.Name(), q.Topology+".") })
	buffer := bufio.NewReaderSize(nil, maxLine)
	for _, entry := range entries {
		worker, err := strconv.Atoi(strings.TrimPrefix(entry.Name(), q.Topology+"."))
		if err != nil {
			continue
		}
		r := reader{files: open(filepath.Join(dir, entry.Name()), now), component: q.Component, limit: q.Limit, bytes: answerBytes / len(entries), buffer: buffer}
		var e excerpt
		switch {
		case len(r.files) == 0:
			continue
		case q.Latest:
			e = r.latest(ctx)
		default:
			e = r.after(ctx, q.After[worker])
		}
		e.Worker = worker
		excerpts = append(excerpts, e)
		for _, f := range r.files {
			f.Close()
		}
	}
	return excerpts
}

// Cursor is how far a reader has come.
type Cursor struct {
	Topology string           `json:"t"`
	Workers  map[int]Position `json:"w,omitempty"`
	// Unanswered names the nodes that have not answered yet. When they do, their logs are read from near the end.
	Unanswered []string `json:"u,omitempty"`
}

// Entry is a line and its source.
type Entry struct {
	Line
	Node   string
	Worker int
}

// Page is lines of all the workers, oldest first.
type Page struct {
	Entries []Entry
	Cursor  Cursor
	// More says that lines after the cursor are already there. Missing names the nodes that did not answer.
	More    bool
	Missing []string
}

// Read returns the lines that follow a cursor, or the latest if it is nil. The cursor of another topology
// stands for the start.
func (s *Service) Read(ctx context.Context, query Query, after *Cursor) Page {
	ctx, cancel := context.WithTimeout(ctx, askLimit)
	defer cancel()
	page := Page{Cursor: Cursor{Topology: query.Topology, Workers: map[int]Position{}}}
	var from Cursor
	if after != nil && after.Topology == query.Topology {
		from = *after
	}
	maps.Copy(page.Cursor.Workers, from.Workers)
	members := slices.DeleteFunc(s.group.Members(), func(m consensus.Member) bool { return !m.Joined })
	latest := func(m consensus.Member) bool { return after == nil || slices.Contains(from.Unanswered, m.Name) }
	answers := wait.All(wait.Unlimited, members, func(m consensus.Member) *[]excerpt {
		return s.ask(ctx, m, nodeQuery{query, latest(m), from.Workers})
	})
	var sources []source
	for i, m := range members {
		if answers[i] == nil {
			page.Missing = append(page.Missing, m.Name)
			if latest(m) {
				page.Cursor.Unanswered = append(page.Cursor.Unanswered, m.Name)
			}
			continue
		}
		for _, e := range *answers[i] {
			sources = append(sources, source{m.Name, e})
		}
	}
	page.fill(sources, query.Limit, after == nil)
	return page
}

// ask returns nil if the member does not answer.
func (s *Service) ask(ctx context.Context, m consensus.Member, q nodeQuery) *[]excerpt {
	if m.ID == s.group.Self().ID {
		return new(q.answer(ctx, s.dir, time.Now()))
	}
	if m.Alive {
		if excerpts, err := consensus.CallJSON[[]excerpt](ctx, s.group, m.Peer, path, q); err == nil {
			return &excerpts
		}
	}
	return nil
}

type source struct {
	node string
	excerpt
}

// fill merges the sources by time, each in its own order. It keeps the latest lines, or else the earliest, and
// moves the cursor past them.
func (p *Page) fill(sources []source, limit int, latest bool) {
	slices.SortFunc(sources, func(a, b source) int { return cmp.Compare(a.Worker, b.Worker) })
	for latest || len(p.Entries) < limit {
		var first *source
		for i, s := range sources {
			if len(s.Lines) > 0 && (first == nil || s.Lines[0].Time.Before(first.Lines[0].Time)) {
				first = &sources[i]
			}
		}
		if first == nil {
			break
		}
		p.Entries = append(p.Entries, Entry{first.Lines[0], first.node, first.Worker})
		// What it has yet to send may come before the others' next lines.
		first.Lines = first.Lines[1:]
		if len(first.Lines) == 0 && first.More {
			break
		}
	}
	p.Entries = p.Entries[max(0, len(p.Entries)-limit):]
	for _, s := range sources {
		p.Cursor.Workers[s.Worker] = s.Next
		if len(s.Lines) > 0 {
			p.Cursor.Workers[s.Worker] = s.Lines[0].At
		}
		p.More = p.More || s.More || len(s.Lines) > 0
	}
}
