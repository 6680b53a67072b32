package api

import (
	"cmp"
	"net/http"
	"strconv"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/letters"
)

const (
	defaultPage = 100
	maxPage     = 10_000
	// pageBytes ends a page early when its tuples are large.
	pageBytes = 8 << 20
)

func (s *server) deadLetters(c call) (int, any, error) {
	offset, offsetErr := c.number("offset", 0, 1<<31-1)
	limit, limitErr := c.number("limit", defaultPage, maxPage)
	if err := cmp.Or(offsetErr, limitErr); err != nil {
		return 0, nil, err
	}
	_, t, _, err := s.named(c)
	if err != nil {
		return 0, nil, err
	}
	page, size := types.DeadLetters{Total: t.DeadLetters(), Letters: []types.DeadLetter{}}, 0
	if limit == 0 {
		return http.StatusOK, page, nil
	}
	err = letters.Each(c.Context(), s.Node.Blobs, t.Letters, offset, func(l letters.Letter) bool {
		page.Letters = append(page.Letters, viewOf(t, l))
		size += len(l.Values)
		return len(page.Letters) < limit && size <= pageBytes
	})
	if err != nil {
		return 0, nil, failf(http.StatusServiceUnavailable, "cannot read the dead letters: %w", err)
	}
	return http.StatusOK, page, nil
}

func viewOf(t *fsm.Topology, l letters.Letter) types.DeadLetter {
	return types.DeadLetter{
		Time: l.Time, Source: l.Batch.Source, Stream: l.Stream, Values: l.ByField(), Bolt: l.Bolt, Error: l.Error, Attempts: l.Attempts,
		Rejected: l.Rejected, NotReplayed: cmp.Or(t.WhyNotReplayable(*l.Batch), l.NotReplayed),
	}
}

func letterStoreOf(t *fsm.Topology) *types.LetterStore {
	if len(t.Letters) == 0 {
		return nil
	}
	store := &types.LetterStore{Bytes: t.LetterBytes(), Full: t.LetterLoad()}
	for _, batch := range t.Letters {
		if why := t.WhyNotReplayable(batch); why != "" {
			store.Unreplayable += batch.Count
			store.Reason = why
		}
	}
	return store
}

func replayOf(t *fsm.Topology) *types.Replay {
	r, left := t.Replay, t.LettersToReplay()
	if r.Total+left == 0 {
		return nil
	}
	return &types.Replay{
		Running: left+r.Unsettled > 0 && !t.AtRest(), Total: max(r.Total, r.Removed+left), Done: max(0, r.Removed-r.Unsettled),
		Failed: max(0, r.Returned-r.Kept), Kept: r.Kept, Reason: r.Reason,
	}
}

func (c call) number(name string, otherwise, most int) (int, error) {
	text := c.URL.Query().Get(name)
	if text == "" {
		return otherwise, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 || n > most {
		return 0, failf(http.StatusBadRequest, "%s: %.40q is not a number from 0 to %d", name, text, most)
	}
	return n, nil
}
