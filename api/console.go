package api

import (
	"errors"
	"net/http"
)

func (s *server) whoami(call) (int, any, error) { return 0, nil, errors.ErrUnsupported }

func (s *server) withConsole(next http.Handler) http.Handler { return next }
