package postgres

import (
	"bytes"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/galestream/gale/topology/value"
)

// The server reads a time by its TimeZone and DateStyle, and drops an offset that a column has no room for. So Gale
// reads every time itself, and sends it in a form that has one meaning.

var (
	defaultTimes value.TimeParser
	compactDate  = parsersOf("20060102")[0]
	// otherTimes are spellings that the server takes too, and that cannot be misread.
	otherTimes = parsersOf(withClocks("2006-01-02", "January 2, 2006", "Jan 2, 2006", "January 2 2006", "Jan 2 2006",
		"2 January 2006", "2 Jan 2006", "2-Jan-2006", "2006-Jan-2")...)
)

func withClocks(dates ...string) (layouts []string) {
	for _, date := range dates {
		for _, clock := range []string{"", " 15:04", " 15:04:05", " 15:04:05 -0700", " 3:04 PM", " 3:04:05 PM"} {
			layouts = append(layouts, date+clock)
		}
	}
	return layouts
}

func parsersOf(layouts ...string) (parsers []*value.TimeParser) {
	for _, layout := range layouts {
		p, err := value.NewTimeParser(value.TimeFormat{Layout: layout})
		if err != nil {
			panic(err)
		}
		parsers = append(parsers, p)
	}
	return parsers
}

func parseTime(s value.Scalar) (time.Time, error) {
	t, err := defaultTimes.Parse(s)
	text, isText := s.Text()
	if err == nil || !isText {
		return t, err
	}
	s = value.OfText(bytes.TrimSpace(text))
	if t, err := compactDate.Parse(s); err == nil {
		return t, nil
	}
	for _, p := range otherTimes {
		if t, err := p.Parse(s); err == nil {
			return t, nil
		}
	}
	return t, err
}

// isWord reports whether a value is one of the server's words for a time that is the same in every zone.
func isWord(s value.Scalar) bool {
	text, _ := s.Text()
	return slices.ContainsFunc([]string{"infinity", "+infinity", "-infinity", "epoch"}, func(word string) bool {
		return strings.EqualFold(string(bytes.TrimSpace(text)), word)
	})
}

// timestampText writes a time in UTC, which is what a column with no zone then holds.
func timestampText(s value.Scalar) ([]byte, error) {
	if isWord(s) {
		return plainText(s), nil
	}
	t, err := parseTime(s)
	return plainText(value.OfTime(t.UTC())), err
}

// dateText writes the day that a time has at its own offset.
func dateText(s value.Scalar) ([]byte, error) {
	if isWord(s) {
		return plainText(s), nil
	}
	if !isSmallNumber(s) {
		t, err := parseTime(s)
		return t.AppendFormat(nil, time.DateOnly), err
	}
	number, _ := s.Number()
	t, err := compactDate.Parse(number)
	if err != nil {
		return nil, fmt.Errorf(`%s is no date such as 20300131, and is too small to be taken for milliseconds since 1970; read it with date(x, unit) or date(x, layout)`, s)
	}
	return t.AppendFormat(nil, time.DateOnly), nil
}

// isSmallNumber reports whether a value is a number of up to 8 digits. For a date or a time of day, that is more
// likely to count days or seconds, or to spell it, than to be the milliseconds of a moment at the start of 1970.
func isSmallNumber(s value.Scalar) bool {
	number, ok := s.Number()
	f, _ := number.Float()
	return ok && math.Abs(f) < 1e8
}

// onlyClock matches the start of a time of day with no date.
var onlyClock = regexp.MustCompile(`^(?:\d\d?:|\d{4}$|\d{6}(?:$|\D))`)

// clockText writes the time of day that a time has at its own offset, and that offset, which only timetz keeps.
func clockText(s value.Scalar) ([]byte, error) {
	const afterHour = ":04:05.999999999-07:00:00"
	text, _ := s.Text()
	text = bytes.TrimPrefix(bytes.TrimSpace(text), []byte("T"))
	if !onlyClock.Match(text) {
		if isSmallNumber(s) {
			return nil, fmt.Errorf(`%s has no unit; give a time, or text such as "09:30:00"`, s)
		}
		t, err := parseTime(s)
		return t.AppendFormat(nil, "15"+afterHour), err
	}
	t, err := parseTime(value.OfText(append([]byte("2000-01-01 "), text...)))
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s is not a time of day such as 09:30:00 or 09:30:00+02:00", s)
	case t.Day() == 2: // the end of the day
		return t.AppendFormat([]byte("24"), afterHour), nil
	}
	return t.AppendFormat(nil, "15"+afterHour), nil
}

// intervalText writes a duration, or text such as 7d. Other text, such as "1 month" or P1D, is left for the server.
func intervalText(s value.Scalar) ([]byte, error) {
	if s.Kind() == value.KindDuration {
		nanoseconds, _ := s.Int()
		return durationText(time.Duration(nanoseconds)), nil
	}
	if number, ok := s.Number(); ok {
		if n, ok := number.Int(); ok && n == 0 {
			return durationText(0), nil
		}
		return nil, fmt.Errorf(`%s has no unit; give a duration, or text such as "%[2]ss" or "%[2]sms", as string(x) + "s" does`, s, number)
	}
	text, _ := s.Text()
	if d, err := value.ParseDuration(string(bytes.TrimSpace(text))); err == nil {
		return durationText(d), nil
	}
	return plainText(s), nil
}

// durationText has whole days apart, since a column such as "interval day" drops any number of hours. Each part has
// its own sign, so that IntervalStyle does not matter.
func durationText(d time.Duration) []byte {
	const day = 24 * time.Hour
	sign, rest := '+', (d % day).Abs()
	if d < 0 {
		sign = '-'
	}
	return fmt.Appendf(nil, "%+d days %c%d:%02d:%02d.%09d", int64(d/day), sign,
		int64(rest/time.Hour), int64(rest%time.Hour/time.Minute), int64(rest%time.Minute/time.Second), int64(rest%time.Second))
}
