package control

import "time"

// The calls that a worker makes on a node's peer port. Each is a POST of a Call.
const (
	OrdersPath  = "/worker/orders"
	CommitPath  = "/worker/commit"
	ReportPath  = "/worker/report"
	LettersPath = "/worker/letters"
	// FetchPath answers with a blob: or 410 for ErrLost, or 424 for ErrUnavailable.
	FetchPath = "/worker/fetch"
	// StorePath has a blob as its body, and the Call in CallHeader. It answers with the name.
	StorePath  = "/worker/store"
	CallHeader = "Gale-Call"

	// TopologyHeader names the topology whose key signs the call.
	TopologyHeader = "Gale-Topology"
	// MaxCallSize bounds a call and its answer.
	MaxCallSize = 32 << 20
	// OrdersWait is the longest that a node holds a call for orders before it answers 204.
	OrdersWait = 2 * time.Second
	// CommitWait is the longest that a node tries to commit before it answers 503.
	CommitWait = 3 * time.Second
	// FetchWait is the longest that it takes to find a blob.
	FetchWait = 30 * time.Second
)

// StoreWait is the longest that a node tries to store a blob of some size.
func StoreWait(size int64) time.Duration { return CommitWait + time.Duration(size>>20)*time.Second }

// Call is the body of every call from a worker.
type Call struct {
	Identity
	// Cluster is the id of the worker's cluster. A node of another answers 421.
	Cluster string       `json:"cluster"`
	After   uint64       `json:"after,omitempty"`
	Request *Request     `json:"request,omitempty"`
	Report  *Report      `json:"report,omitempty"`
	Batch   *LetterBatch `json:"batch,omitempty"`
	// Format comes with Batch, and is as in Register.
	Format int `json:"format,omitempty"`
	// Blob is the name of the one to fetch.
	Blob string `json:"blob,omitempty"`

	// Upload is the body of a call to StorePath.
	Upload []byte `json:"-"`
}
