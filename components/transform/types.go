package transform

import (
	"errors"
	"math"
	"strconv"
	"time"
)

// Type is what an Extract makes of a group's text. A group that is empty is nil, unless it is Text.
type Type string

// The types.
const (
	Text Type = "text"
	// Int is decimal, and exact over the ranges of int64 and uint64.
	Int   Type = "int"
	Float Type = "float"
	// Bool is what strconv.ParseBool takes.
	Bool Type = "bool"
	// Time is RFC 3339.
	Time Type = "time"
)

var parsers = map[Type]func(text string) (any, error){
	Int: func(text string) (any, error) {
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return n, nil
		}
		if n, err := strconv.ParseUint(text, 10, 64); err == nil {
			return n, nil
		}
		return nil, errors.New("not an integer of 64 bits")
	},
	Float: func(text string) (any, error) {
		if f, err := strconv.ParseFloat(text, 64); err == nil && !math.IsNaN(f) && !math.IsInf(f, 0) {
			return f, nil
		}
		return nil, errors.New("not a finite number")
	},
	Bool: func(text string) (any, error) {
		if b, err := strconv.ParseBool(text); err == nil {
			return b, nil
		}
		return nil, errors.New("not true or false")
	},
	Time: func(text string) (any, error) {
		if t, err := time.Parse(time.RFC3339, text); err == nil {
			return t, nil
		}
		return nil, errors.New("not a time such as 2030-01-31T12:00:00Z")
	},
}
