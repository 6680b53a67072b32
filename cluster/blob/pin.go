package blob

// Pin keeps this node's copies of blobs, which it need not have yet, from being collected until release is called.
func (s *Service) Pin(names ...string) (release func()) {
	s.store.pin(names, 1)
	return func() { s.store.pin(names, -1) }
}

func (s *store) pin(names []string, by int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pins == nil {
		s.pins = map[string]int{}
	}
	for _, name := range names {
		if s.pins[name] += by; s.pins[name] == 0 {
			delete(s.pins, name)
		}
	}
}
