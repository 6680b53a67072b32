package rest

import (
	"net/url"
	"testing"
	"time"
)

func TestADurationInAQueryIsSecondsOrHasUnitsUpToDays(t *testing.T) {
	for text, want := range map[string]time.Duration{"90": 90 * time.Second, "1m30s": 90 * time.Second, "1d": 24 * time.Hour, "0.5d": 12 * time.Hour} {
		q := &Query{Values: url.Values{"wait": {text}}}
		if got := q.Duration("wait", nil, 0, MaxWait); q.Err != nil || time.Duration(*got) != want {
			t.Errorf("%s gave %v, %v", text, time.Duration(*got), q.Err)
		}
	}
}
