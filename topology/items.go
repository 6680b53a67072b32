package topology

import "strconv"

// Items returns a spout that emits each item once, as a tuple of one field, and resumes from its position after a
// failure. Every task must be given the same items; the first emits them all.
func Items[T any](task Task, items []T) Spout {
	if task.Index() > 0 {
		return &itemSpout[T]{}
	}
	position, _ := task.Position(itemSplit)
	next, _ := strconv.Atoi(position) // with none, it is 0
	return &itemSpout[T]{items, next}
}

const itemSplit = "items"

type itemSpout[T any] struct {
	items []T
	next  int
}

func (s *itemSpout[T]) Next(out Output) error {
	if s.next >= len(s.items) {
		return ErrEnd
	}
	out.Emit(s.items[s.next])
	s.next++
	return nil
}

func (s *itemSpout[T]) Positions() map[string]string {
	if s.next == 0 {
		return nil
	}
	return map[string]string{itemSplit: strconv.Itoa(s.next)}
}
