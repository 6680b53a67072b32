package api

import "errors"

func (s *server) tap(call) (int, any, error) { return 0, nil, errors.ErrUnsupported }
