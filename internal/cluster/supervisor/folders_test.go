package supervisor

import (
	"slices"
	"testing"
	"time"
)

func TestTheLogsOfGoneWorkersAreBoundedInAgeSizeAndNumber(t *testing.T) {
	now := time.Unix(1e9, 0)
	aged := func(hours int, bytes int64) oldFolder {
		return oldFolder{written: now.Add(-time.Duration(hours) * time.Hour), bytes: bytes}
	}
	for name, c := range map[string]struct{ all, want []oldFolder }{
		"old":        {[]oldFolder{aged(25, 1), aged(23, 1)}, []oldFolder{aged(25, 1)}},
		"large":      {[]oldFolder{aged(3, 1), aged(1, keptBytes/2), aged(2, keptBytes/2)}, []oldFolder{aged(3, 1)}},
		"the latest": {[]oldFolder{aged(1, 2*keptBytes)}, nil},
		"many":       {append(slices.Repeat([]oldFolder{aged(1, 0)}, keptFolders), aged(2, 0)), []oldFolder{aged(2, 0)}},
	} {
		if got := expiredFolders(c.all, now); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
