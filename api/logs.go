package api

import "errors"

func (s *server) logs(call) (int, any, error) { return 0, nil, errors.ErrUnsupported }

func (s *server) logLevel(call) (int, any, error) { return 0, nil, errors.ErrUnsupported }

func (s *server) setLogLevel(call) (int, any, error) { return 0, nil, errors.ErrUnsupported }
