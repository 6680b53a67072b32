package record

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/galestream/gale/components/file/internal/disk"
)

// linesSampled is how many lines show whether a text is JSON Lines, if its first line leaves that open.
const linesSampled = 1000

var (
	errDocument = errors.New("it is not JSON Lines, which has one object on each line; to read an array or pretty-printed objects, set format: json")

	lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

	arrayOfObjects = regexp.MustCompile(`^\[\s*(\{|\]$)`)
	member         = regexp.MustCompile(`^"[^"]*"\s*:`)
)

func isObject(text []byte) bool {
	value := jsontext.Value(text)
	return value.Kind() == '{' && value.IsValid(lenient...)
}

// isFragment reports whether a line starts or ends as those of a larger JSON value do.
func isFragment(line []byte) bool {
	return bytes.ContainsAny(line[:1], "]},") || bytes.ContainsAny(line[len(line)-1:], "[{,") || bytes.HasSuffix(line, []byte("}]")) ||
		bytes.HasSuffix(line, []byte("]}")) || member.Match(line)
}

// startsWithTwoObjects reports whether a line's first object is followed by another.
func startsWithTwoObjects(line []byte) bool {
	var s brackets
	n, done, _ := s.scan(line)
	return done && line[0] == '{' && bytes.HasPrefix(bytes.TrimLeft(line[n:], ", \t"), []byte("{"))
}

// checkJSONLines refuses a text that needs the format json, and consumes nothing. A bad line among objects is never
// enough: it takes several fragments that outnumber the objects, or a first line that holds several records and has no
// object after it.
func (r *Reader) checkJSONLines() error {
	b := &r.text
	line, end, err := b.filledLine(0)
	if disk.IsIOError(err) {
		return err
	}
	if len(line) == 0 || line[0] != '{' && line[0] != '[' {
		return nil
	}
	startsWell := isObject(line)
	var refusal error
	if w := findWrapped(line, r.fields); w.inner > 0 && w.outer == 0 {
		refusal = fmt.Errorf("it is not JSON Lines, but an object with the records in an array; set format: json and records: %s", w.path)
	} else if arrayOfObjects.Match(line) || startsWithTwoObjects(line) && !hasCR(line) {
		refusal = errDocument
	}
	if startsWell && refusal == nil {
		return nil
	}
	objects, fragments := 0, 0
	if !startsWell && isFragment(line) {
		fragments++
	}
	for n := 0; n < linesSampled && err == nil; n++ {
		line, end, err = b.filledLine(end)
		switch {
		case len(line) == 0:
		case isObject(line):
			objects++
		case isFragment(line):
			fragments++
		}
	}
	switch {
	case disk.IsIOError(err):
		return err
	case refusal != nil && objects == 0:
		return refusal
	case startsWell:
	case fragments > max(1, objects):
		return errDocument
	case fragments == 1 && objects < 2 && errors.Is(err, io.EOF) && r.Growing && !r.StopWaiting:
		return io.EOF
	}
	return nil
}

// filledLine returns the first line from ahead()[from] on that is not blank, trimmed, and where it ends. With the error
// of lineEnd, it returns as much as there is.
func (b *buffer) filledLine(from int) (line []byte, end int, err error) {
	for end = from; len(line) == 0 && err == nil; from = end {
		if from > lookahead {
			return nil, from, errNoEnd
		}
		end, err = b.lineEnd(from)
		line = bytes.TrimSpace(bytes.TrimPrefix(b.ahead()[from:end], bom))
	}
	return line, end, err
}
