package record

import (
	"errors"
	"fmt"
)

// maxNesting bounds the memory that brackets take.
const maxNesting = 10_000

// brackets finds the end of a JSON value that comes in parts. It checks only that brackets match, so a value with a
// fault inside, such as NaN, has an end too. The library's decoder cannot serve, since it stops for good at a fault,
// keeps a value of any size, and cannot start within an array.
type brackets struct {
	// closers has the bracket that ends each array or object which is open.
	closers           []byte
	inString, escaped bool
}

// reset starts on an array, an object or a string, or else within so many objects.
func (s *brackets) reset(objects int) {
	*s = brackets{closers: s.closers[:0]}
	for range objects {
		s.closers = append(s.closers, '}')
	}
}

var (
	endsPlainText = [256]bool{'"': true, '\\': true, '\n': true}
	isStructural  = [256]bool{'"': true, '{': true, '}': true, '[': true, ']': true}
)

// scan takes the next part, and returns how much of it belongs to the value, or comes before an error.
func (s *brackets) scan(part []byte) (n int, done bool, err error) {
	for i := 0; i < len(part); i++ {
		switch c := part[i]; {
		case s.escaped:
			s.escaped = false
			continue
		case s.inString:
			for i < len(part) && !endsPlainText[part[i]] {
				i++
			}
			if i == len(part) {
				return i, false, nil
			}
			// No string spans lines, so a stray quote does not turn the rest of the text inside out.
			s.escaped = part[i] == '\\'
			s.inString = s.escaped
		case !isStructural[c]:
			continue
		case c == '"':
			s.inString = true
		case len(s.closers) == maxNesting:
			return i, false, errors.New("it nests too many arrays and objects")
		case c == '{':
			s.closers = append(s.closers, '}')
		case c == '[':
			s.closers = append(s.closers, ']')
		case c != s.closers[len(s.closers)-1]:
			return i, false, fmt.Errorf("it has %c where %c is due", c, s.closers[len(s.closers)-1])
		default:
			s.closers = s.closers[:len(s.closers)-1]
		}
		if len(s.closers) == 0 && !s.inString {
			return i + 1, true, nil
		}
	}
	return len(part), false, nil
}

// scanWord is scan for a value that is not an array, an object or a string.
func scanWord(part []byte) (n int, done bool, err error) {
	for i, c := range part {
		if isStructural[c] || c == ',' || isSpace(c) {
			return i, true, nil
		}
	}
	return len(part), false, nil
}

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\r' || c == '\t' }
