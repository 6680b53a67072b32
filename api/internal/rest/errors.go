package rest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/galestream/gale/internal/cluster/consensus"
)

// statusError is an error with the HTTP status that it is sent with.
type statusError struct {
	status int
	error
}

func (e statusError) Unwrap() error { return e.error }

// WithStatus gives an error its HTTP status.
func WithStatus(status int, err error) error { return statusError{status, err} }

// Errorf is fmt.Errorf with an HTTP status.
func Errorf(status int, format string, args ...any) error {
	return statusError{status, fmt.Errorf(format, args...)}
}

// BadRequestf is Errorf for a mistake in the request.
func BadRequestf(format string, args ...any) error {
	return Errorf(http.StatusBadRequest, format, args...)
}

// StatusOf returns the HTTP status for an error, which is 500 if nothing has given it one.
func StatusOf(err error) int {
	var known statusError
	switch {
	case errors.As(err, &known):
		return known.status
	case errors.Is(err, consensus.ErrNoQuorum), errors.Is(err, context.Canceled):
		return http.StatusServiceUnavailable
	case errors.Is(err, consensus.ErrTooLarge):
		return http.StatusRequestEntityTooLarge
	}
	return http.StatusInternalServerError
}

// NotAllowed refuses the request's method, and names the ones that the path takes.
func NotAllowed(w http.ResponseWriter, r *http.Request, methods ...string) error {
	w.Header().Set("Allow", strings.Join(methods, ", "))
	return Errorf(http.StatusMethodNotAllowed, "%.20s is not allowed here; use %s", r.Method, strings.Join(methods, " or "))
}
