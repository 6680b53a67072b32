// Package deadletters serves the calls that list, replay and discard a topology's dead letters.
package deadletters

import (
	"cmp"
	"math"
	"net/http"

	"github.com/galestream/gale/api/internal/rest"
	"github.com/galestream/gale/api/internal/view"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/letters"
)

// maxPageBytes ends a page early when its tuples are large.
const maxPageBytes = 8 << 20

// List gives a page of dead letters, oldest first.
func List(c *rest.Call) (any, error) {
	q := c.Query()
	offset, limit := q.Int("offset", 0, 0, math.MaxInt32), q.Int("limit", rest.DefaultPage, 0, rest.MaxPage)
	t, err := c.Topology()
	if err := cmp.Or(q.Err, err); err != nil {
		return nil, err
	}
	page, size := types.DeadLetters{Total: t.DeadLetters(), Letters: []types.DeadLetter{}}, 0
	if limit == 0 {
		return page, nil
	}
	err = letters.Each(c.Context(), c.Node.Blobs, t.Letters, offset, func(l letters.Letter) bool {
		page.Letters = append(page.Letters, types.DeadLetter{
			Time: l.Time, Source: l.Batch.Source, Stream: l.Stream, Values: l.ByField(), Bolt: l.Bolt, Error: l.Error, Attempts: l.Attempts,
			Rejected: l.Rejected, NotReplayed: cmp.Or(t.WhyNotReplayable(*l.Batch), l.NotReplayed),
		})
		size += len(l.Values)
		return len(page.Letters) < limit && size <= maxPageBytes
	})
	if err != nil {
		return nil, rest.Errorf(http.StatusServiceUnavailable, "cannot read the dead letters: %w", err)
	}
	return page, nil
}

// Replay has the topology emit its dead letters again.
func Replay(c *rest.Call) (any, error) { return commit(c, fsm.LettersOp{Name: c.PathValue("name")}) }

// Discard deletes the topology's dead letters.
func Discard(c *rest.Call) (any, error) {
	return commit(c, fsm.LettersOp{Name: c.PathValue("name"), Discard: true})
}

func commit(c *rest.Call, op fsm.LettersOp) (any, error) {
	result, err := c.Commit(fsm.Command{Letters: &op}, nil)
	return view.Changed(op.Name, result), err
}
