package expression

import (
	"fmt"
	"unicode/utf8"
	"unsafe"

	"github.com/expr-lang/expr/vm/runtime"
)

// The library counts text in bytes, so these functions stand in for it wherever a value may be text.

func isText(v any) bool {
	_, ok := v.(string)
	return ok
}

// longWalk is how many bytes into a text it is worth keeping a cursor.
const longWalk = 256

// textEnd identifies the start or the end of a text, without reading it.
type textEnd struct {
	data   *byte
	length int
	last   bool
}

// cursor says that character n starts at a byte. n is negative if it counts from the end.
type cursor struct{ n, at int }

// offset returns the byte at which character n starts, or with a negative n the character that far from the end. If the
// text is too short, it returns the end that it came to. It costs only the bytes that it passes, and goes on from where
// it last was if that is nearer, so a loop over the characters takes linear time.
func (e *Expression) offset(text string, n int) (at int, inside bool, err error) {
	if n >= len(text) {
		return len(text), false, nil
	}
	n = max(n, -len(text)-1)
	end, origin := textEnd{unsafe.StringData(text), len(text), n < 0}, cursor{}
	if end.last {
		origin.at = len(text)
	}
	from := origin
	if last, ok := e.cursors[end]; ok && distance(last.n, n) < distance(origin.n, n) {
		from = last
	}
	to := from.move(text, n)
	if distance(origin.at, to.at) > longWalk {
		if e.cursors == nil {
			e.cursors = map[textEnd]cursor{}
		}
		e.cursors[end] = to
	}
	return to.at, to.n == n && to.at < len(text), e.meter.spend(distance(from.at, to.at) / bytesPerStep)
}

func (c cursor) move(text string, n int) cursor {
	for ; c.n < n && c.at < len(text); c.n++ {
		_, size := utf8.DecodeRuneInString(text[c.at:])
		c.at += size
	}
	for ; c.n > n && c.at > 0; c.n-- {
		_, size := utf8.DecodeLastRuneInString(text[:c.at])
		c.at -= size
	}
	return c
}

func distance(a, b int) int { return max(a-b, b-a) }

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
		key, err := e.subscript(args[0], args[1])
		return runtime.Fetch(args[0], key), err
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
	key, err := e.subscript(args[0], args[1])
	if err != nil {
		return nil, err
	}
	return library("get")(args[0], key)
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
