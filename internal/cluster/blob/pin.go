package blob

// Pin keeps this node's copies of blobs, which it need not have yet, from being collected until release is called.
func (s *Service) Pin(names ...string) (release func()) {
	s.store.pin(names, 1)
	return func() { s.store.pin(names, -1) }
}

func (s *store) pin(names []string, by int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range names {
		s.pins[name] += by
		if s.pins[name] == 0 {
			delete(s.pins, name)
		}
	}
}
