package postgres

import (
	"time"

	"github.com/galestream/gale/topology"
)

// Hasty opens the bolt with short waits.
func (b Bolt) Hasty(patience, idle time.Duration) func(topology.Task) (topology.Bolt, error) {
	return func(task topology.Task) (topology.Bolt, error) {
		return b.open(task, timing{patience: patience, idle: idle, check: 200 * time.Millisecond})
	}
}

// Backdate returns a receipt as if it were so much older.
func Backdate(data []byte, by time.Duration) []byte {
	stored, _ := decodeReceipts(data)
	for i, r := range stored.Receipts {
		stored.Receipts[i].Seen = r.Seen.Add(-by)
	}
	return stored.encode()
}
