package api

import "errors"

func (s *server) prometheus(call) (int, any, error) { return 0, nil, errors.ErrUnsupported }
