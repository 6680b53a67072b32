// Package letters merges a topology's small batches of dead letters, and reads them in order.
package letters

import (
	"context"
	"fmt"
	"slices"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/control"
)

// Blobs is where the letters are. Package blob has the real one.
type Blobs interface {
	Letters(ctx context.Context, batch control.LetterBatch) ([]control.Letter, error)
	PutLetters(ctx context.Context, origin string, kind control.LetterKind, letters []control.Letter) (control.LetterBatch, error)
	Size(ctx context.Context, name string) (int64, error)
}

// Letter is a dead letter, and the batch that it is in.
type Letter struct {
	control.Letter
	Batch *fsm.Letters
}

// Each calls visit with the letters after the first skip, oldest first, until it returns false. It has only
// a few megabytes of them in memory at a time.
func Each(ctx context.Context, blobs Blobs, batches []fsm.Letters, skip int, visit func(Letter) bool) error {
	for _, g := range groupsOf(batches) {
		if skip >= g.count() {
			skip -= g.count()
			continue
		}
		letters, err := g.read(ctx, blobs)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(letters[skip:], func(l Letter) bool { return !visit(l) }) {
			return nil
		}
		skip = 0
	}
	return nil
}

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

// read interleaves the group's batches by time, and keeps the order within each.
func (g group) read(ctx context.Context, blobs Blobs) ([]Letter, error) {
	rest := make([][]control.Letter, len(g))
	for i, batch := range g {
		var err error
		rest[i], err = read(ctx, blobs, batch)
		if err != nil {
			return nil, err
		}
	}
	letters := make([]Letter, g.count())
	for n := range letters {
		oldest := -1
		for i := range rest {
			if len(rest[i]) > 0 && (oldest < 0 || rest[i][0].Time.Before(rest[oldest][0].Time)) {
				oldest = i
			}
		}
		letters[n] = Letter{rest[oldest][0], &g[oldest]}
		rest[oldest] = rest[oldest][1:]
	}
	return letters, nil
}

func read(ctx context.Context, blobs Blobs, batch fsm.Letters) ([]control.Letter, error) {
	letters, err := blobs.Letters(ctx, batch.LetterBatch)
	if err == nil && len(letters) != batch.Count {
		err = fmt.Errorf("blob %.12s has %d dead letters, not %d", batch.Blob, len(letters), batch.Count)
	}
	return letters, err
}
