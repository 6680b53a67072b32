package api

import (
	"cmp"
	"net/http"
	"strconv"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/internal/control"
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
	for _, batch := range t.Letters {
		if offset >= batch.Count {
			offset -= batch.Count
			continue
		}
		if len(page.Letters) == limit || size > pageBytes {
			break
		}
		letters, err := s.Node.Blobs.Letters(c.Context(), batch.LetterBatch)
		if err != nil {
			return 0, nil, failf(http.StatusServiceUnavailable, "cannot read the dead letters: %w", err)
		}
		for _, letter := range letters[offset:min(len(letters), offset+limit-len(page.Letters))] {
			page.Letters = append(page.Letters, viewOf(batch.Source, letter))
			size += len(letter.Values)
		}
		offset = 0
	}
	return http.StatusOK, page, nil
}

func viewOf(source string, l control.Letter) types.DeadLetter {
	return types.DeadLetter{Time: l.Time, Source: source, Stream: l.Stream, Values: l.ByField(), Bolt: l.Bolt, Error: l.Error, Attempts: l.Attempts, Rejected: l.Rejected}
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
