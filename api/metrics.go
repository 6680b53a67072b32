package api

import "errors"

func (s *server) metrics(call) (int, any, error) { return 0, nil, errors.ErrUnsupported }
