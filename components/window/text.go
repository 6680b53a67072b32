package window

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"github.com/galestream/gale/topology/value"
)

// maxShortText is longer than any number or time is written, in bytes.
const maxShortText = 80

// meaningOf returns the number or the time that text is, and otherwise the text.
func meaningOf(text value.Scalar) value.Scalar {
	if number, ok := text.Number(); ok {
		return number
	}
	if b, _ := text.Text(); mayBeTime(b) {
		if t, err := new(value.TimeParser).Parse(text); err == nil {
			return value.OfTime(t)
		}
	}
	return text
}

// mayBeTime spares most words the parser, whose errors are costly. A time starts with its year, or has a clock.
func mayBeTime(text []byte) bool {
	text = bytes.TrimSpace(text)
	if len(text) < len("2030-1-1") || len(text) > maxShortText {
		return false
	}
	afterDigits := bytes.TrimLeftFunc(text, func(r rune) bool { return r >= '0' && r <= '9' })
	if digits := len(text) - len(afterDigits); len(afterDigits) > 0 && (digits == 4 || digits == 8) {
		return bytes.ContainsAny(afterDigits[:1], "-/Tt _")
	}
	colon := bytes.IndexByte(text, ':')
	return colon >= len("2 Jan 06 ") && isDigit(text[colon-1])
}

func isDigit(c byte) bool { return c-'0' <= 9 }

// isBlank reports whether a value is what an empty cell gives.
func isBlank(v value.Scalar) bool {
	b, _ := v.Text()
	return v.Kind() == value.KindText && len(bytes.TrimSpace(b)) == 0
}

// mayBeID reports whether a number is written as codes, phone numbers and hashes are: 007, +14155550100 or 12e45.
func mayBeID(number string) bool {
	number = strings.TrimSpace(number)
	marks := strings.TrimFunc(number, unicode.IsDigit)
	return marks == "+" || strings.EqualFold(marks, "e") || len(number) > 1 && number[0] == '0' && isDigit(number[1])
}

// Text of these shapes is meant as a number or a date, but which one depends on the country.
var (
	formattedNumber = regexp.MustCompile(`^[-+−(]?\p{Sc}?\p{Zs}?[-+−]?(` +
		`\d*\.?\d+|\d+,\d+|\d{1,3}(,\d{2,3})+(\.\d+)?|\d{1,3}(\.\d{3})+,\d+|\d{1,3}(['’\p{Zs}]\d{3})+([.,]\d+)?` +
		`)\p{Zs}?[\p{Sc}%]?[-)]?$`)
	yearLastDate = regexp.MustCompile(`^\d\d?[-/.]\d\d?[-/.](19|20)\d\d($|[ ,T])`)
)

// misleading describes a word that would sort wrongly as text, and says how to have it read. For any other, what is empty.
func misleading(word string) (what, remedy string) {
	word = strings.TrimSpace(word)
	hasLetter := strings.ContainsFunc(word, func(r rune) bool { return r|0x20 >= 'a' && r|0x20 <= 'z' })
	switch _, err := value.ParseNumber(word); {
	case errors.Is(err, value.ErrDigits):
		return fmt.Sprintf("a number of more than %d digits", value.MaxDigits), "declare it as a float in the source's types"
	case word == "" || len(word) > maxShortText:
	case !hasLetter && formattedNumber.MatchString(word):
		return "a formatted number", "write it plainly, as in -1234.50; or, if a comma marks the fraction, set types and decimal_comma on the source"
	case isDigit(word[0]) && yearLastDate.MatchString(word):
		return "a date that ends with its year", `read it in a map, as in date(x, "02/01/2006")`
	}
	return "", ""
}
