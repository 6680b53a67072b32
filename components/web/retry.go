package web

import (
	"errors"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"
)

// longestRetryAfter bounds the wait that a server can ask for.
const longestRetryAfter = 10 * time.Minute

// retryAfter returns the wait that a reply asks for, or 0.
func retryAfter(header http.Header, now time.Time) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return min(time.Duration(seconds)*time.Second, longestRetryAfter)
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	if theirs, err := http.ParseTime(header.Get("Date")); err == nil {
		now = theirs
	}
	return min(max(until.Sub(now), 0), longestRetryAfter)
}

// backOff is first after the first failure, and doubles with each further one up to limit. It adds up to a quarter at
// random, so that tasks which failed together do not retry together.
func backOff(failures int, first, limit time.Duration) time.Duration {
	delay := max(first, min(first<<min(failures, 16), limit))
	return delay + rand.N(delay/4+1)
}
