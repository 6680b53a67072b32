package record

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	// unwrapped, as the setting records, says that the outermost objects are the records, whatever they hold.
	unwrapped = "."
	// maxWrappers is how deep findWrapped looks, and maxKeysListed how many keys an error names.
	maxWrappers, maxKeysListed = 4, 20
)

// enterWrapper moves from the start of an object into its array of records. If that is null, it moves past the object.
func (r *Reader) enterWrapper() error {
	b, d := &r.text, r.document
	for path := d.records; path != ""; {
		if b.ahead()[0] != '{' {
			return r.notWrapped("an object")
		}
		b.consume(1, 0)
		d.wrappers++
		var err error
		path, err = r.findMember(path)
		if err != nil {
			return err
		}
		if b.ahead()[0] == 'n' {
			return r.leaveWrapper()
		}
	}
	if b.ahead()[0] != '[' {
		return r.notWrapped("an array")
	}
	b.consume(1, 0)
	d.inRecords, d.afterValue = true, false
	return nil
}

func (r *Reader) notWrapped(due string) error {
	return fmt.Errorf("records is %q, but byte %d does not start %s", r.document.records, r.text.place.Offset+1, due)
}

// findMember moves to the value of the first key that starts a path, and returns the rest of the path.
func (r *Reader) findMember(path string) (rest string, err error) {
	var others []string
	for {
		key, found, err := r.nextKey()
		switch {
		case err != nil:
			return "", err
		case !found:
			return "", fmt.Errorf("records is %q, but the object has no key %q, only %.60q", r.document.records, path, others)
		case key == path:
			return "", nil
		case strings.HasPrefix(path, key+".") && (r.text.ahead()[0] == '{' || r.text.ahead()[0] == 'n'):
			return path[len(key)+1:], nil
		case len(others) < maxKeysListed:
			others = append(others, key)
		}
		if err := r.skipValue(r.valueEnd()); err != nil {
			return "", err
		}
	}
}

// nextKey moves to the value of an object's next member, if it has one.
func (r *Reader) nextKey() (key string, found bool, err error) {
	b := &r.text
	c, err := r.skipSpace()
	if c == ',' {
		b.consume(1, 0)
		c, err = r.skipSpace()
	}
	if err != nil || c == '}' {
		return "", false, err
	}
	if c != '"' {
		return "", false, r.unexpected("a key")
	}
	end, err := r.valueEnd()
	name, _ := jsontext.AppendUnquote(nil, b.ahead()[:end]) // a key with a fault is not the one that is looked for
	if err := r.skipValue(end, err); err != nil {
		return "", false, err
	}
	c, err = r.skipSpace()
	if err != nil {
		return "", false, err
	}
	if c != ':' {
		return "", false, r.unexpected("a colon")
	}
	b.consume(1, 0)
	c, err = r.skipSpace()
	if c == '}' || c == ']' {
		err = r.unexpected("a value")
	}
	return string(name), true, err
}

// leaveWrapper moves past the end of the outermost object that is open.
func (r *Reader) leaveWrapper() error {
	d := r.document
	d.brackets.reset(d.wrappers)
	if err := r.skipValue(r.scanAhead(d.brackets.scan)); err != nil {
		return err
	}
	d.wrappers, d.inRecords, d.afterValue = 0, false, true
	return nil
}

// skipValue takes the results of a scan, and moves past what that found.
func (r *Reader) skipValue(end int, err error) error {
	if err == nil {
		r.text.consumeText(end)
		r.overlong = false
	}
	return err
}

// wrapped is an array in an object. inner counts the fields that its first element has, and outer those of the object.
type wrapped struct {
	path         string
	inner, outer int
}

func (w wrapped) refusal() error {
	return fmt.Errorf("the records seem to be in an array within an object, so set records: %s; if that object is the record, set records: %q", w.path, unwrapped)
}

// findWrapped returns the array whose first element has the most fields, in an object that may be cut off.
func findWrapped(object []byte, fields []string) wrapped {
	s := wrapperSearch{Decoder: jsontext.NewDecoder(bytes.NewBuffer(object), lenient...), fields: fields}
	if s.PeekKind() == '{' {
		outer := s.object("", maxWrappers)
		s.best.outer = outer
	}
	return s.best
}

type wrapperSearch struct {
	*jsontext.Decoder
	fields []string
	best   wrapped
	failed bool
}

// object reads an object, and returns how many fields its keys lead to. It looks for arrays so many levels down.
func (s *wrapperSearch) object(prefix string, levels int) (named int) {
	for s.token(); !s.failed && s.PeekKind() == '"'; {
		key := s.token()
		leadsTo := 0
		for _, field := range s.fields {
			if field == key || strings.HasPrefix(field, key+".") {
				leadsTo++
			}
		}
		named += leadsTo
		switch kind := s.PeekKind(); {
		case kind == '{' && levels > 1 && leadsTo == 0:
			s.object(prefix+key+".", levels-1)
		case kind == '[' && levels > 0 && leadsTo == 0:
			s.array(prefix + key)
		default:
			s.skip()
		}
	}
	s.token()
	return named
}

func (s *wrapperSearch) array(path string) {
	s.token()
	if s.PeekKind() == '{' {
		if inner := s.object("", 0); inner > s.best.inner {
			s.best = wrapped{path: path, inner: inner}
		}
	}
	for !s.failed && s.PeekKind() != ']' {
		s.skip()
	}
	s.token()
}

func (s *wrapperSearch) skip() { s.failed = s.failed || s.SkipValue() != nil }

func (s *wrapperSearch) token() string {
	token, err := s.ReadToken()
	s.failed = s.failed || err != nil
	return token.String()
}
