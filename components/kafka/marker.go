package kafka

import (
	"encoding/json"
	"fmt"

	"github.com/galestream/gale/topology"
)

const markerFormat = 1

// marker says how much of a task's output is published. It is the metadata of a consumer group's offset in the topic's
// first partition, since Kafka can commit nothing else together with records.
//
// Kafka drops an offset that is old, or whose topic or group is deleted. So a task makes sure of its marker when it
// opens, and stores the marker's Series in each batch. If a batch has another, a marker has been lost since, and with
// it the knowledge of whether that batch is published.
type marker struct {
	Format int `json:"gale"`
	// Series is chosen at random by a writer that finds no marker.
	Series string `json:"series"`
	// Checkpoint is the last one that has published records, or 0. Partial counts them if they are not all of its batch.
	Checkpoint uint64 `json:"checkpoint"`
	Partial    int    `json:"partial,omitempty"`
	// offset is -1, for which Kafka's tools show no lag. Only batches of offsetFormat set it, to their checkpoint.
	offset int64
}

// parseMarker returns a marker with no Series if the metadata is not one.
func parseMarker(offset int64, metadata string) (marker, error) {
	var version struct {
		Format int `json:"gale"`
	}
	if json.Unmarshal([]byte(metadata), &version) == nil && version.Format > markerFormat {
		return marker{}, topology.Fatal(fmt.Errorf("its marker has format %d, which this version of the kafka bolt cannot read; upgrade Gale", version.Format))
	}
	m := marker{offset: offset}
	if json.Unmarshal([]byte(metadata), &m) != nil || m.Format != markerFormat || m.Series == "" || m.Partial < 0 {
		return marker{offset: offset}, nil
	}
	return m, nil
}

func (m marker) metadata() *string {
	m.Format = markerFormat
	text, _ := json.Marshal(m) // numbers and strings always encode
	return new(string(text))
}

// recovered returns the marker to go on from, when the brokers have m. remembered is the last that the writer is sure
// of, if it has a Series.
func (m marker) recovered(remembered marker, newSeries string) marker {
	switch {
	case m.Series != "":
		return m
	case remembered.Series != "":
		remembered.offset = max(remembered.offset, m.offset)
		return remembered
	}
	m.Series = newSeries
	return m
}

// batchID is what a marker needs to know of a batch.
type batchID struct {
	checkpoint uint64
	format     byte
	series     string
	records    int
	// moved says that it was stored for another Kafka cluster, so it can be in this one only if the marker says so.
	moved bool
}

// published returns how many of a batch's records are surely published, and whether the others surely are not.
func (m marker) published(b batchID) (records int, sure bool) {
	switch {
	case b.format == offsetFormat && m.offset >= int64(b.checkpoint), m.Checkpoint > b.checkpoint:
		return b.records, true
	case m.Checkpoint == b.checkpoint && m.Partial == 0:
		return b.records, true
	case m.Checkpoint == b.checkpoint:
		return min(m.Partial, b.records), true
	case b.format == offsetFormat:
		return 0, m.offset >= 0 || m.Checkpoint > 0
	}
	return 0, m.Series == b.series || b.moved
}

// after returns the marker for when so many of a batch's records are published, and at least one.
func (m marker) after(b batchID, records int) marker {
	m.Checkpoint, m.Partial = b.checkpoint, records
	if records == b.records {
		m.Partial = 0
	}
	switch {
	case b.format != offsetFormat:
		m.offset = -1
	case records == b.records:
		m.offset = int64(b.checkpoint)
	}
	return m
}
