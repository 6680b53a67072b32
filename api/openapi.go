package api

import "net/http"

func (s *server) addOpenAPI(*http.ServeMux) {}
