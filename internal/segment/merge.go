package segment

// Merge merges layers, oldest first. Of the records in one place, it gives the newest.
func Merge(layers ...Source) Source {
	switch len(layers) {
	case 0:
		return func() (*Record, error) { return nil, nil }
	case 1:
		return layers[0]
	}
	// The oldest layer is the largest, so it passes through the fewest comparisons.
	split := max(1, len(layers)/4)
	older, newer := Merge(layers[:split]...), Merge(layers[split:]...)
	var a, b *Record
	usedA, usedB := true, true
	return func() (_ *Record, err error) {
		if usedA {
			a, err = older()
			if err != nil {
				return nil, err
			}
		}
		if usedB {
			b, err = newer()
			if err != nil {
				return nil, err
			}
		}
		switch {
		case b == nil:
			usedA, usedB = a != nil, false
			return a, nil
		case a == nil:
			usedA, usedB = false, true
			return b, nil
		}
		order := compare(a, b)
		usedA, usedB = order <= 0, order >= 0
		if order < 0 {
			return a, nil
		}
		return b, nil
	}
}

// Filter gives the records that keep is true of.
func (s Source) Filter(keep func(*Record) bool) Source {
	return func() (*Record, error) {
		for {
			if r, err := s(); r == nil || keep(r) {
				return r, err
			}
		}
	}
}

// Each calls use for every record, until there is an error.
func (s Source) Each(use func(*Record) error) error {
	for {
		r, err := s()
		if r == nil {
			return err
		}
		if err := use(r); err != nil {
			return err
		}
	}
}

// Into writes every record, and ends the layer.
func (s Source) Into(w *Writer) error {
	if err := s.Each(w.Add); err != nil {
		return err
	}
	return w.Flush()
}

// Segments is Into for a layer that stays in memory. label is as in Writer.
func (s Source) Segments(label string) (segments [][]byte, err error) {
	err = s.Into(&Writer{Label: label, Put: func(segment []byte) error {
		segments = append(segments, segment)
		return nil
	}})
	return segments, err
}
