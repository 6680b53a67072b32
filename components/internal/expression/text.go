package expression

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/expr-lang/expr/vm/runtime"
)

// The library counts text in bytes, so these functions stand in for it wherever a value may be text.

func isText(v any) bool {
	_, ok := v.(string)
	return ok
}

// offset returns the byte at which character n starts, or with a negative n the character that far from the end. If the
// text is too short, it returns the end that it came to. It costs only the bytes that it passes.
func (e *Expression) offset(text string, n int) (at int, inside bool, err error) {
	switch {
	case n >= len(text):
		return len(text), false, nil
	case n >= 0:
		for ; n > 0 && at < len(text); n-- {
			_, size := utf8.DecodeRuneInString(text[at:])
			at += size
		}
		return at, at < len(text), e.meter.spend(at / bytesPerStep)
	}
	for at = len(text); n < 0 && at > 0; n++ {
		_, size := utf8.DecodeLastRuneInString(text[:at])
		at -= size
	}
	return at, n == 0, e.meter.spend((len(text) - at) / bytesPerStep)
}

// character returns character n as text, or nil if there is none.
func (e *Expression) character(text string, n any) (any, error) {
	i, err := position(n)
	if err != nil {
		return nil, err
	}
	at, inside, err := e.offset(text, i)
	if !inside {
		return nil, err
	}
	_, size := utf8.DecodeRuneInString(text[at:])
	return text[at : at+size], err
}

func position(v any) (int, error) {
	whole := v
	if _, ok := v.(int); !ok && isNumber(v) {
		whole, _ = toInteger(v)
	}
	i, ok := whole.(int)
	if !ok {
		return 0, expected("a position", v)
	}
	return i, nil
}

// index is x[i].
func (e *Expression) index(args ...any) (any, error) {
	text, ok := args[0].(string)
	if !ok {
		return runtime.Fetch(args[0], subscript(args[0], args[1])), nil
	}
	character, err := e.character(text, args[1])
	if character == nil && err == nil {
		err = fmt.Errorf("index out of range: %v (the text has %d characters)", args[1], utf8.RuneCountInString(text))
	}
	return character, err
}

// get is get(x, i), which gives nil for what is not there.
func (e *Expression) get(args ...any) (any, error) {
	if text, ok := args[0].(string); ok {
		return e.character(text, args[1])
	}
	return library("get")(args[0], subscript(args[0], args[1]))
}

// end returns first or last, which is the character at a position if it is given text.
func (e *Expression) end(name string, position int) function {
	ofList := library(name)
	return func(args ...any) (any, error) {
		if text, ok := args[0].(string); ok {
			return e.character(text, position)
		}
		return ofList(args...)
	}
}

// slice is x[from:to].
func (e *Expression) slice(args ...any) (any, error) {
	text, ok := args[0].(string)
	if !ok {
		return runtime.Slice(args[0], plain(args[1]), plain(args[2])), nil
	}
	var ends [2]int
	for i, arg := range args[1:] {
		n, err := position(arg)
		if err != nil {
			return nil, err
		}
		ends[i], _, err = e.offset(text, n)
		if err != nil {
			return nil, err
		}
	}
	return text[min(ends[0], ends[1]):ends[1]], nil
}

// items passes on what a loop goes through, with text as a list of its characters.
func (e *Expression) items(args ...any) (any, error) {
	text, ok := args[0].(string)
	if !ok {
		return args[0], nil
	}
	if err := e.meter.spend(utf8.RuneCountInString(text)); err != nil {
		return nil, err
	}
	return strings.Split(text, ""), nil
}

// searching returns indexOf or lastIndexOf.
func searching(find func(text, part string) int) function {
	return func(args ...any) (any, error) {
		text := args[0].(string)
		at := find(text, args[1].(string))
		if at < 0 {
			return at, nil
		}
		return utf8.RuneCountInString(text[:at]), nil
	}
}
