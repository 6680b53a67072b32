// Package letters merges a topology's small batches of dead letters, and reads them in order.
package letters

import (
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/control"
)

const (
	// The newest groups are merged once there are manyGroups.
	manyGroups = 16
	// maxMerged bounds the batches of one merge, and so its Raft entry.
	maxMerged = 512
)

// group is the batches that one merge made, or a single batch that was never merged.
type group []fsm.Letters

func groupsOf(batches []fsm.Letters) (groups []group) {
	for len(batches) > 0 {
		n := 1
		for n < len(batches) && batches[0].Group != 0 && batches[n].Group == batches[0].Group {
			n++
		}
		groups, batches = append(groups, batches[:n]), batches[n:]
	}
	return groups
}

func (g group) bytes() (size int64) {
	for _, l := range g {
		size += l.Bytes
	}
	return size
}

func (g group) count() (n int) {
	for _, l := range g {
		n += l.Count
	}
	return n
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
