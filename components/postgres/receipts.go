package postgres

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/galestream/gale/topology"
)

// receipt is what Gale knows of one marker. It is part of a stored format.
type receipt struct {
	Run   string `json:"run"`
	Shard int    `json:"shard"`
	Place place  `json:"place"`
	// First and Last are the checkpoints that were published first and last since the bolt came to that place, or 0.
	First uint64 `json:"first"`
	Last  uint64 `json:"last"`
	// Seen is when the marker was last known to be right, by the database's clock if that has been reached.
	Seen time.Time `json:"seen"`
}

// place tells one marker table from another. A field that is not known yet is empty.
type place struct {
	// Address is a digest of the hosts and the database in the settings.
	Address string `json:"address"`
	// Database has the server's system and the database's name, which a replica shares whatever its address.
	Database string `json:"database,omitempty"`
	Schema   string `json:"schema,omitempty"`
}

func addressOf(config *pgconn.Config) string {
	var hosts []string
	for _, r := range routesOf(config) {
		hosts = append(hosts, fmt.Sprint(r.Host, ":", r.Port))
	}
	slices.Sort(hosts)
	digest := sha256.Sum256(fmt.Append(nil, slices.Compact(hosts), config.Database))
	return fmt.Sprintf("%x", digest[:8])
}

func (p place) is(here place) bool {
	return (p.Address == here.Address || p.Database != "" && p.Database == here.Database) && (p.Schema == "" || p.Schema == here.Schema)
}

// finding is how a marker compares with its receipt.
type finding int

const (
	// intact says that the database has all that was published.
	intact finding = iota
	// behind says that it has lost some.
	behind
	// moved says that the bolt now writes to another database or schema.
	moved
	// expired says that the marker is gone, and was old enough to be removed.
	expired
)

func (r receipt) compare(m marker) finding {
	switch {
	case m.found && m.checkpoint >= r.Last:
		return intact
	case m.found && r.First != 0 && m.checkpoint >= r.First: // a copy of the database, wherever it is
		return behind
	case !r.Place.is(m.place):
		return moved
	case !m.found && m.now.Sub(r.Seen) > retention-clockMargin:
		return expired
	case r.Last == 0:
		return intact
	}
	return behind
}

// receiptFormat starts what a task stores in a checkpoint. After it comes storedReceipts as JSON.
const receiptFormat = 1

type storedReceipts struct {
	// Tasks is how many the bolt had.
	Tasks    int       `json:"tasks"`
	Receipts []receipt `json:"receipts"`
}

var errReceiptFormat = topology.Fatal(errors.New("the checkpoint has receipts in a format that this gale does not read; upgrade it"))

func (s storedReceipts) encode() []byte {
	text, _ := json.Marshal(s) // it has nothing that cannot be encoded
	return append([]byte{receiptFormat}, text...)
}

func decodeReceipts(data []byte) (s storedReceipts, err error) {
	if len(data) == 0 || data[0] != receiptFormat || json.Unmarshal(data[1:], &s) != nil {
		return s, errReceiptFormat
	}
	return s, nil
}
