package letters

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/control"
)

const (
	mergeEvery = time.Second
	mergeLimit = 30 * time.Second
	// retryUnreadable is how often the blobs that could not be read are tried again.
	retryUnreadable = time.Minute
	// The newest groups are merged once there are manyGroups.
	manyGroups = 16
	// maxMerged bounds the batches of one merge, and so its Raft entry.
	maxMerged = 512
)

// Merger merges small batches of dead letters, so that the replicated state stays small however many arrive. It stores the
// merged batch first, and then one command puts that in place of its parts, so it can be stopped at any point.
type Merger struct {
	State  func() *fsm.State
	Commit func(context.Context, fsm.Command) (fsm.Result, error)
	Blobs  Blobs
	Log    *slog.Logger

	unreadable map[string]bool
}

// Run merges until ctx ends. It is the leader's work.
func (m *Merger) Run(ctx context.Context) {
	var lastRetry time.Time
	for busy := false; busy && ctx.Err() == nil || backoff.SleepToBeat(ctx, mergeEvery); {
		if time.Since(lastRetry) > retryUnreadable {
			lastRetry, m.unreadable = time.Now(), nil
		}
		busy = m.step(ctx)
	}
}

// step gives each topology a turn, and reports whether any had its letters changed.
func (m *Merger) step(ctx context.Context) (changed bool) {
	state := m.State()
	if state.WriteFormat() < 2 {
		return false
	}
	for _, t := range state.Topologies {
		if len(t.Letters) == 0 {
			continue
		}
		merged, err := m.mergeNext(ctx, t)
		if err != nil && ctx.Err() == nil {
			m.Log.Warn("cannot merge dead letters yet", "topology", t.Spec.Name, "error", err)
		}
		changed = changed || merged
	}
	return changed
}

func (m *Merger) mergeNext(ctx context.Context, t *fsm.Topology) (changed bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, mergeLimit)
	defer cancel()
	merge := &fsm.MergeLetters{Topology: t.ID}
	if groups := plan(t.Letters, m.unreadable); groups != nil {
		merge.Blobs, merge.Into, err = m.merge(ctx, slices.Concat(groups...))
		if err != nil {
			return false, err
		}
	}
	merge.Sizes, err = m.measure(ctx, t.Letters)
	if len(merge.Blobs)+len(merge.Sizes) == 0 {
		return false, err
	}
	result, commitErr := m.Commit(ctx, fsm.Command{MergeLetters: merge})
	// A program that gives no sizes would otherwise have each of its checkpoints followed by a command.
	more := len(merge.Blobs) > 0 || len(merge.Sizes) == maxMerged
	return more && commitErr == nil && result.Refusal == "", errors.Join(err, commitErr)
}

// measure finds the sizes of some of the batches that have none. Its error is about the last one that it could not read.
func (m *Merger) measure(ctx context.Context, batches []fsm.Letters) (sizes map[string]int64, failure error) {
	sizes = map[string]int64{}
	for _, l := range batches {
		if l.Bytes != 0 || m.unreadable[l.Blob] || len(sizes) == maxMerged || ctx.Err() != nil {
			continue
		}
		size, err := m.Blobs.Size(ctx, l.Blob)
		if err != nil {
			failure = m.skipUnreadable(l, err)
			continue
		}
		sizes[l.Blob] = size
	}
	return sizes, failure
}

// merge stores the letters of some batches as one batch of each kind.
func (m *Merger) merge(ctx context.Context, batches []fsm.Letters) (blobs []string, into []control.LetterBatch, err error) {
	var kinds []control.LetterKind
	byKind := map[control.LetterKind][]control.Letter{}
	for _, l := range batches {
		letters, err := read(ctx, m.Blobs, l)
		if err != nil {
			return nil, nil, m.skipUnreadable(l, err)
		}
		if !slices.Contains(kinds, l.Kind()) {
			kinds = append(kinds, l.Kind())
		}
		blobs = append(blobs, l.Blob)
		byKind[l.Kind()] = append(byKind[l.Kind()], letters...)
	}
	for i, kind := range kinds {
		batch, err := m.Blobs.PutLetters(ctx, fmt.Sprint(blobs[0], " ", i), kind, byKind[kind])
		if err != nil {
			return nil, nil, err
		}
		into = append(into, batch)
	}
	return blobs, into, nil
}

// skipUnreadable keeps a batch that cannot be read from holding up the others.
func (m *Merger) skipUnreadable(l fsm.Letters, err error) error {
	if m.unreadable == nil {
		m.unreadable = map[string]bool{}
	}
	m.unreadable[l.Blob] = true
	return err
}

func (g group) mergeable(unreadable map[string]bool) bool {
	for _, l := range g {
		if l.Replaying || l.Bytes == 0 || unreadable[l.Blob] {
			return false
		}
	}
	return true
}

// plan returns the groups to merge next, if any. They are next to each other, so the letters keep their order.
func plan(batches []fsm.Letters, unreadable map[string]bool) []group {
	groups := groupsOf(batches)
	for from := range groups {
		to, size, merged := from, int64(0), 0
		for ; to < len(groups) && merged < maxMerged; to++ {
			g := groups[to]
			if !g.mergeable(unreadable) || g[0].Run != groups[from][0].Run || size+g.bytes() > control.BatchBytes {
				break
			}
			size += g.bytes()
			merged += len(g)
		}
		// The newest groups will get more neighbours. To bound rewriting, the first of them is merged only with at least as
		// many newer bytes.
		growing := to == len(groups) || groups[to][0].Bytes == 0
		if to-from > 1 && (!growing || to-from >= manyGroups && 2*groups[from].bytes() <= size) {
			return groups[from:to]
		}
	}
	return nil
}
