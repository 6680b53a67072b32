package jsonrow

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// options leave UTF-8 to checkUTF8, so that half a surrogate pair, which JSON's grammar allows, is a fault
// only in a field that is read.
var options = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

var kindNames = map[jsontext.Kind]string{'[': "an array", '"': "a string", '0': "a number", 't': "true", 'f': "false", 'n': "null"}

// scanner reads JSON in place, and checks it on the way.
type scanner struct {
	jsontext.Decoder
	source bytes.Buffer
	// key and quoted are scratch.
	key, quoted []byte
}

func (s *scanner) start(data []byte) {
	s.source = *bytes.NewBuffer(data)
	s.Reset(&s.source, options...)
}

// members calls visit for each member of the object that data holds. The value is a part of data. It may start
// again from the first member.
func (s *scanner) members(data []byte, visit func(key, value []byte)) error {
	if err := checkUTF8(data); err != nil {
		return err
	}
	unescaped := visit
	if bytes.IndexByte(data, '\\') >= 0 {
		unescaped = func(key, value []byte) {
			if name, ok := s.unescape(key); ok {
				visit(name, value)
			}
		}
	}
	if i := skipSpace(data, 0); at(data, i) == '{' && skipSpace(data, skipObject(data, i, 0, unescaped)) == len(data) {
		return nil
	}
	return s.membersByLibrary(data, unescaped)
}

// unescape reports false for a key that no field can have.
func (s *scanner) unescape(key []byte) ([]byte, bool) {
	if bytes.IndexByte(key, '\\') < 0 {
		return key, true
	}
	s.quoted = append(append(append(s.quoted[:0], '"'), key...), '"')
	var err error
	s.key, err = jsontext.AppendUnquote(s.key[:0], s.quoted)
	return s.key, err == nil
}

func (s *scanner) membersByLibrary(data []byte, visit func(key, value []byte)) error {
	s.start(data)
	first, err := s.ReadToken()
	if err != nil {
		return explain(err)
	}
	if first.Kind() != '{' {
		return fmt.Errorf("expected a JSON object, but found %s", kindNames[first.Kind()])
	}
	for s.PeekKind() != '}' {
		key, err := s.next(data)
		if err != nil {
			return explain(err)
		}
		value, err := s.next(data)
		if err != nil {
			return explain(err)
		}
		visit(key[1:len(key)-1], value)
	}
	if _, err := s.ReadToken(); err != nil {
		return explain(err)
	}
	return s.end(data)
}

// next returns the next key or value as a part of data, which outlasts the library's view of it.
func (s *scanner) next(data []byte) ([]byte, error) {
	value, err := s.ReadValue()
	if err != nil {
		return nil, err
	}
	end := int(s.InputOffset())
	return data[end-len(value) : end], nil
}

func (s *scanner) end(data []byte) error {
	if rest := bytes.TrimLeft(data[s.InputOffset():], " \t\r\n"); len(rest) > 0 {
		return fmt.Errorf("invalid JSON at byte %d: more follows the end of the value", len(data)-len(rest)+1)
	}
	return nil
}

func checkUTF8(data []byte) error {
	if utf8.Valid(data) {
		return nil
	}
	for at := 0; ; {
		r, size := utf8.DecodeRune(data[at:])
		if r == utf8.RuneError && size == 1 {
			return fmt.Errorf("invalid JSON at byte %d: it is not UTF-8", at+1)
		}
		at += size
	}
}

// explain words the library's error, with bytes counted from 1.
func explain(err error) error {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case ok && errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("invalid JSON: it ends before the value is complete")
	case ok:
		return fmt.Errorf("invalid JSON at byte %d: %w", syntax.ByteOffset+1, syntax.Err)
	case errors.Is(err, io.EOF):
		return errors.New("invalid JSON: it is empty")
	}
	return fmt.Errorf("invalid JSON: %w", err)
}
