package postgres

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/galestream/gale/topology/value"
)

// The server reads a time by its TimeZone and DateStyle, and drops an offset that a column has no room for. So Gale
// reads every time itself, and sends it in a form that has one meaning.

var (
	defaultTimes value.TimeParser
	compactDate  = parsersOf("20060102")[0]
	// otherDates are spellings that the server takes too, and that cannot be misread.
	otherDates = parsersOf("2006-1-2", "2006/1/2", "2006.1.2", "2006-Jan-2", "2-Jan-2006", "2Jan2006", "2 Jan 2006", "2 January 2006",
		"Jan 2 2006", "January 2 2006", "Mon Jan 2 2006", "Monday January 2 2006")
	// dateAndClock splits text into its date, its hour, the rest of its time of day, AM or PM, and its zone.
	dateAndClock = regexp.MustCompile(`(?i)^(.{1,40}?)(?: +(\d\d?)(:[\d:.]+)(?: *([AP]M)\b)?(.{0,60}))?$`)
)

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

// parseTime reads a value as the type time does, and takes the server's other spellings too.
func parseTime(s value.Scalar) (time.Time, error) {
	converted, err := value.Converter{Type: value.TypeTime}.Convert(s)
	if err == nil {
		return defaultTimes.Parse(converted) // which refuses the nil that blank text has become
	}
	if t, err := compactDate.Parse(asInteger(s)); err == nil {
		return t, nil
	}
	text, _ := s.Text()
	if iso, ok := toISO(text); ok {
		return defaultTimes.Parse(value.OfText(iso))
	}
	return time.Time{}, err
}

// toISO rewrites one of otherDates, with any time of day and zone, in ISO 8601.
func toISO(text []byte) (iso []byte, ok bool) {
	parts := dateAndClock.FindSubmatch(bytes.TrimSpace(text))
	if parts == nil {
		return nil, false
	}
	date := value.OfText(bytes.ReplaceAll(parts[1], []byte(","), []byte(" ")))
	hour, _ := strconv.Atoi(string(parts[2]))
	rest, half, zone := parts[3], string(bytes.ToUpper(parts[4])), parts[5]
	switch {
	case half != "" && hour > 12:
		return nil, false
	case half == "AM":
		hour %= 12
	case half == "PM":
		hour = hour%12 + 12
	}
	for _, p := range otherDates {
		day, err := p.Parse(date)
		if err != nil {
			continue
		}
		iso = day.AppendFormat(nil, time.DateOnly)
		if rest != nil {
			iso = fmt.Appendf(iso, " %02d%s%s", hour, rest, zone)
		}
		return iso, true
	}
	return nil, false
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
	t, err := parseTime(s)
	return t.AppendFormat(nil, time.DateOnly), err
}

// mayCountFromMidnight reports whether a value is a number that could be the microseconds, or a larger unit, of a
// time of day. As milliseconds since 1970, it would give another time of day with no error.
func mayCountFromMidnight(s value.Scalar) bool {
	_, isNumber := s.Number()
	t, err := defaultTimes.Parse(s)
	return isNumber && err == nil && max(t.UnixMilli(), -t.UnixMilli()) <= (24*time.Hour).Microseconds()
}

// onlyClock matches the start of a time of day with no date.
var onlyClock = regexp.MustCompile(`^(?:\d\d?:|\d{4}$|\d{6}(?:$|\D))`)

// clockText writes the time of day that a time has at its own offset, and that offset, which only timetz keeps.
func clockText(s value.Scalar) ([]byte, error) {
	const afterHour = ":04:05.999999999-07:00:00"
	text, _ := s.Text()
	text = bytes.TrimPrefix(bytes.TrimSpace(text), []byte("T"))
	if !onlyClock.Match(text) {
		if mayCountFromMidnight(s) {
			return nil, fmt.Errorf(`%s has no unit; give a time, or text such as "09:30:00"`, s)
		}
		t, err := parseTime(s)
		return t.AppendFormat(nil, "15"+afterHour), err
	}
	t, err := parseTime(value.OfText(append([]byte("2000-01-01 "), text...)))
	switch {
	case err != nil, bytes.Contains(text, []byte("/")): // the offset of a zone such as Europe/Paris depends on the date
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
