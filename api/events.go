package api

import "errors"

func (s *server) events(call) (int, any, error) { return 0, nil, errors.ErrUnsupported }
