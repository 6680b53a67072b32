package jsonrow

import (
	"encoding/binary"
	"math/bits"
)

// The functions here find the end of valid JSON, several times as fast as the library, which is left to say what is
// wrong with the rest. Each takes an index into data and returns a later one, or invalid. They do not check UTF-8.
const invalid = -1

// maxSkipDepth bounds the stack. The library reads what nests deeper.
const maxSkipDepth = 128

// skipObject takes the index of a brace. It calls visit, unless that is nil, for each member up to the first fault. The
// key is as it stands between its quotes.
func skipObject(data []byte, i, depth int, visit func(key, value []byte)) int {
	i = skipSpace(data, i+1)
	if at(data, i) == '}' {
		return i + 1
	}
	for at(data, i) == '"' {
		keyEnd := skipString(data, i)
		colon := skipSpace(data, keyEnd)
		if at(data, colon) != ':' {
			break
		}
		start := skipSpace(data, colon+1)
		end := skipValue(data, start, depth)
		if end == invalid {
			break
		}
		if visit != nil {
			visit(data[i+1:keyEnd-1], data[start:end])
		}
		i = skipSpace(data, end)
		if at(data, i) == '}' {
			return i + 1
		}
		if at(data, i) != ',' {
			break
		}
		i = skipSpace(data, i+1)
	}
	return invalid
}

func skipArray(data []byte, i, depth int) int {
	i = skipSpace(data, i+1)
	if at(data, i) == ']' {
		return i + 1
	}
	for {
		i = skipSpace(data, skipValue(data, i, depth))
		if at(data, i) == ']' {
			return i + 1
		}
		if at(data, i) != ',' {
			return invalid
		}
		i = skipSpace(data, i+1)
	}
}

func skipValue(data []byte, i, depth int) int {
	switch c := at(data, i); {
	case c == '"':
		return skipString(data, i)
	case c == '-' || isDigit(c):
		return skipNumber(data, i)
	case c == 't':
		return skipWord(data, i, "true")
	case c == 'f':
		return skipWord(data, i, "false")
	case c == 'n':
		return skipWord(data, i, "null")
	case c == '{' && depth < maxSkipDepth:
		return skipObject(data, i, depth+1, nil)
	case c == '[' && depth < maxSkipDepth:
		return skipArray(data, i, depth+1)
	}
	return invalid
}

// at gives 0, which is valid nowhere in JSON, past the end and for invalid.
func at(data []byte, i int) byte {
	if uint(i) < uint(len(data)) {
		return data[i]
	}
	return 0
}

func isDigit(c byte) bool { return c-'0' <= 9 }

// skipSpace passes invalid on.
func skipSpace(data []byte, i int) int {
	const spaces = 1<<' ' | 1<<'\t' | 1<<'\r' | 1<<'\n'
	for uint(i) < uint(len(data)) && data[i] <= ' ' && spaces>>data[i]&uint64(1) != 0 {
		i++
	}
	return i
}

func skipWord(data []byte, i int, word string) int {
	if end := i + len(word); end <= len(data) && string(data[i:end]) == word {
		return end
	}
	return invalid
}

func skipNumber(data []byte, i int) int {
	if data[i] == '-' {
		i++
	}
	if at(data, i) == '0' {
		i++
	} else {
		i = skipDigits(data, i)
	}
	if at(data, i) == '.' {
		i = skipDigits(data, i+1)
	}
	if at(data, i)|0x20 != 'e' {
		return i
	}
	if sign := at(data, i+1); sign == '+' || sign == '-' {
		i++
	}
	return skipDigits(data, i+1)
}

// skipDigits needs at least one.
func skipDigits(data []byte, i int) int {
	end := i
	for ; end+8 <= len(data); end += 8 {
		// A digit becomes 0 to 9, and only those stay below 0x80 when 0x76 is added.
		word := binary.LittleEndian.Uint64(data[end:]) ^ '0'*lowBits
		if others := (word + 0x76*lowBits | word) & highBits; others != 0 {
			end += bits.TrailingZeros64(others) / 8
			break
		}
	}
	for isDigit(at(data, end)) {
		end++
	}
	if end == i {
		return invalid
	}
	return end
}

// The lowest and the highest bit of each of eight bytes.
const (
	lowBits  = 0x0101010101010101
	highBits = 0x80 * lowBits
)

// specials has the high bit of the first of eight bytes that is a quote, a backslash or a control character, and of no
// byte before that.
func specials(word uint64) uint64 {
	// Flipping one bit moves the quote to just above the control characters, and keeps those below it.
	return ((word ^ 2*lowBits - 0x21*lowBits) | (word ^ '\\'*lowBits - lowBits)) &^ word & highBits
}

// skipString takes the index of a quote.
func skipString(data []byte, i int) int {
	for i++; ; {
		for i+8 <= len(data) {
			if found := specials(binary.LittleEndian.Uint64(data[i:])); found != 0 {
				i += bits.TrailingZeros64(found) / 8
				break
			}
			i += 8
		}
		switch c := at(data, i); {
		case c == '"':
			return i + 1
		case c < ' ':
			return invalid
		case c != '\\':
			i++
		default:
			i = skipEscape(data, i)
			if i == invalid {
				return invalid
			}
		}
	}
}

func skipEscape(data []byte, i int) int {
	switch at(data, i+1) {
	case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
		return i + 2
	case 'u':
		for digit := range 4 {
			if c := at(data, i+2+digit); !isDigit(c) && c|0x20-'a' > 'f'-'a' {
				return invalid
			}
		}
		return i + 6
	}
	return invalid
}
