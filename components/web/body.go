package web

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// Limits of one call to an Ingest.
const (
	// MaxBody is in bytes, both as sent and gunzipped.
	MaxBody    = 8 << 20
	MaxRecords = 100_000
)

// tooLarge is the fault of a body that may be well formed.
type tooLarge struct{ error }

// unpack gunzips a body if it needs that.
func unpack(body []byte) ([]byte, error) {
	if len(body) <= MaxBody && bytes.HasPrefix(body, []byte{0x1f, 0x8b}) {
		unzipped, err := gzip.NewReader(bytes.NewReader(body))
		if err == nil {
			body, err = io.ReadAll(io.LimitReader(unzipped, MaxBody+1))
		}
		if err != nil {
			return nil, fmt.Errorf("cannot gunzip the body: %w", err)
		}
	}
	if len(body) > MaxBody {
		return nil, tooLarge{fmt.Errorf("the body is over the limit of %d bytes; send the records in several calls", MaxBody)}
	}
	return body, nil
}

// splitBody returns views of the records in a series of JSON objects and arrays of objects, each of which has
// passed check. An error names the line on which the faulty record starts.
func splitBody(body []byte, check func(record []byte) error) ([][]byte, error) {
	body = bytes.TrimPrefix(body, []byte(bom))
	// The decoder reads a Buffer in place. Bad text is refused below, with a clearer error.
	dec := jsontext.NewDecoder(bytes.NewBuffer(body), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	s := splitter{body: body, dec: dec, check: check}
	for s.skip(jsonSpace); s.start < len(body); s.skip(jsonSpace) {
		next := s.record
		if body[s.start] == '[' {
			next = s.array
		}
		if err := next(); err != nil {
			if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
				err = errors.New("the body ends in the middle of its JSON")
			} else if syntax, ok := err.(*jsontext.SyntacticError); ok { //nolint:errorlint // an error of check keeps its words
				err = syntax.Err
			}
			return nil, fmt.Errorf("line %d: %w", 1+bytes.Count(body[:s.start], []byte("\n")), err)
		}
	}
	if len(bytes.Trim(body, jsonSpace)) == 0 {
		return nil, errors.New("the body is empty; send a JSON object, an array of them, or JSON Lines")
	}
	return s.records, nil
}

const jsonSpace = " \t\r\n"

type splitter struct {
	body  []byte
	dec   *jsontext.Decoder
	check func([]byte) error
	// start is where the value that is being read begins.
	start   int
	records [][]byte
}

func (s *splitter) skip(chars string) {
	s.start = len(s.body) - len(bytes.TrimLeft(s.body[s.dec.InputOffset():], chars))
}

func (s *splitter) array() error {
	if _, err := s.dec.ReadToken(); err != nil {
		return err
	}
	for s.dec.PeekKind() != ']' {
		s.skip(jsonSpace + ",")
		if err := s.record(); err != nil {
			return err
		}
	}
	s.skip(jsonSpace)
	_, err := s.dec.ReadToken()
	return err
}

func (s *splitter) record() error {
	value, err := s.dec.ReadValue()
	if err != nil {
		return err
	}
	record := s.body[s.start : s.start+len(value)]
	switch {
	case record[0] != '{':
		return fmt.Errorf("a record must be a JSON object, and this is %.20q", record)
	case len(record) > MaxRecord:
		return tooLarge{fmt.Errorf("the record has %d bytes; the limit is %d", len(record), MaxRecord)}
	case len(s.records) == MaxRecords:
		return tooLarge{fmt.Errorf("the body has over %d records; send them in several calls", MaxRecords)}
	case !utf8.Valid(record):
		return errors.New("the record is not UTF-8 text")
	}
	s.records = append(s.records, record)
	return s.check(record)
}
