package types

const (
	// IngestEndpoint is the kind of topology.Endpoint that an http spout has.
	IngestEndpoint = "ingest"
	// IngestPath is where records are posted, with an endpoint's name after it.
	IngestPath = "/api/v1/ingest/"
	// MaxIngest bounds the body of such a call, in bytes.
	MaxIngest = 8 << 20
)

// Ingested is the reply to records that are all acked or checkpointed.
type Ingested struct {
	Records int `json:"records"`
}
