package types

import (
	"net/http"
)

// FunctionEndpoint is the kind of topology.Endpoint that a DRPC function is.
const FunctionEndpoint = "drpc"

// CallError is why a DRPC function gave no result, in the shape that Storm gives it.
type CallError struct {
	Status  int    `json:"-"`
	Type    string `json:"error"`
	Message string `json:"errorMessage"`
}

// The types of a CallError. The first four are Storm's.
const (
	FailedRequest  = "FAILED_REQUEST"
	ServerTimeout  = "SERVER_TIMEOUT"
	ServerShutdown = "SERVER_SHUTDOWN"
	InternalError  = "INTERNAL_ERROR"

	Unauthorized     = "UNAUTHORIZED"
	Forbidden        = "FORBIDDEN"
	UnknownFunction  = "UNKNOWN_FUNCTION"
	MethodNotAllowed = "METHOD_NOT_ALLOWED"
	TooLarge         = "TOO_LARGE"
	TooManyRequests  = "TOO_MANY_REQUESTS"
)

var callErrorTypes = map[int]string{
	http.StatusBadRequest:            FailedRequest,
	http.StatusGatewayTimeout:        ServerTimeout,
	http.StatusServiceUnavailable:    ServerShutdown,
	http.StatusUnauthorized:          Unauthorized,
	http.StatusForbidden:             Forbidden,
	http.StatusNotFound:              UnknownFunction,
	http.StatusMethodNotAllowed:      MethodNotAllowed,
	http.StatusRequestEntityTooLarge: TooLarge,
	http.StatusTooManyRequests:       TooManyRequests,
}

// NewCallError returns the error of the type that goes with an HTTP status.
func NewCallError(status int, message string) *CallError {
	if kind, ok := callErrorTypes[status]; ok {
		return &CallError{status, kind, message}
	}
	return &CallError{http.StatusInternalServerError, InternalError, message}
}

func (e *CallError) Error() string { return e.Type + ": " + e.Message }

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
