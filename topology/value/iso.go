package value

import (
	"strings"
	"time"
)

// scanner reads the parts of a time from the front of some text. After a part that is missing, failed stays set.
type scanner struct {
	rest   string
	failed bool
}

// skip passes over one of some characters, if that comes next.
func (s *scanner) skip(oneOf string) bool {
	for i := range len(oneOf) {
		if s.rest != "" && s.rest[0] == oneOf[i] {
			s.rest = s.rest[1:]
			return true
		}
	}
	return false
}

func (s *scanner) atDigit() bool { return s.rest != "" && isDigit(s.rest[0]) }

// number reads from least to most digits, whose value is at most limit.
func (s *scanner) number(least, most, limit int) (n int) {
	count := 0
	for ; count < most && count < len(s.rest) && isDigit(s.rest[count]); count++ {
		n = n*10 + int(s.rest[count]-'0')
	}
	s.rest = s.rest[count:]
	s.failed = s.failed || count < least || n > limit
	return n
}

// nanoseconds reads the digits of a fraction, and drops those after the ninth.
func (s *scanner) nanoseconds() int {
	before := len(s.rest)
	n := s.number(1, 9, 1e9)
	n *= int(powersOfTen[9-(before-len(s.rest))].lo)
	for s.atDigit() {
		s.rest = s.rest[1:]
	}
	return n
}

// cutISO reads a date that starts with its year, and perhaps a time of day. It returns those as if they were UTC, and
// the text that follows, which may be a zone.
func cutISO(text string) (wall time.Time, rest string, ok bool) {
	s := scanner{rest: text}
	year, width := s.number(4, 4, 9999), 2
	if s.skip("-/") {
		width = 1
	}
	month := s.number(width, 2, 12)
	s.failed = s.failed || s.skip("-/") != (width == 1)
	day := s.number(width, 2, 31)
	wall = time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	s.failed = s.failed || month == 0 || day == 0 || day > 28 && wall.Day() != day
	if len(s.rest) > 1 && isDigit(s.rest[1]) && s.skip("Tt _") {
		wall = wall.Add(s.timeOfDay())
	} else if s.skip("-") { // an hour, as in 2030-01-31-09, would pass for an offset
		s.failed = true
	}
	return wall, s.rest, !s.failed && !s.atDigit()
}

// timeOfDay takes a leap second, and 24:00, as the start of what follows.
func (s *scanner) timeOfDay() time.Duration {
	d := time.Duration(s.number(1, 2, 24)) * time.Hour
	colons := s.skip(":")
	d += time.Duration(s.number(2, 2, 59)) * time.Minute
	if colons && s.skip(":") || !colons && s.atDigit() {
		d += time.Duration(s.number(2, 2, 60)) * time.Second
		if s.skip(".,") {
			d += time.Duration(s.nanoseconds())
		}
	}
	s.failed = s.failed || d >= secondsADay*time.Second+time.Second
	return d
}

// cutOffset reads +02, +0200, +02:00 or +02:00:00, which may follow UTC or GMT.
func cutOffset(text string) (seconds int, rest string, ok bool) {
	s := scanner{rest: strings.TrimPrefix(strings.TrimPrefix(text, "UTC"), "GMT")}
	west := s.skip("-")
	s.failed = !west && !s.skip("+")
	seconds = s.number(1, 2, 18) * 3600
	if s.skip(":") || s.atDigit() {
		seconds += s.number(2, 2, 59) * 60
		if s.skip(":") {
			seconds += s.number(2, 2, 59)
		}
	}
	if west {
		seconds = -seconds
	}
	return seconds, s.rest, !s.failed
}
