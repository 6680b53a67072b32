package value

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"
	"unsafe"

	"github.com/xhit/go-str2duration/v2"
)

// ParseDuration reads numbers with units, as in 500ms, 1h30m or 7d. A day is 24 hours, and a week (w) is 7 days.
func ParseDuration(text string) (time.Duration, error) {
	d, err := str2duration.ParseDuration(text)
	if err != nil {
		return 0, fmt.Errorf("%.60q is not a duration; write a number and a unit, such as 500ms, 30s, 2h or 7d", text)
	}
	return d, nil
}

// TimeFormat says how times are written. The zero TimeFormat reads ISO 8601 text, and milliseconds since 1970.
type TimeFormat struct {
	// Unit is that of a number: s, ms, us or ns.
	Unit string
	// Layout is that of text, in Go's dialect, as in 02/01/2006 15:04.
	Layout string
	// Zone is that of a time that names none: UTC by default. It also gives abbreviations such as CEST their meaning.
	Zone string
	// TimeOfDay allows a Layout with no date, whose times are then on the first day of the year 0.
	TimeOfDay bool
	// Now is the clock by which a time with no year gets the nearest one: time.Now by default.
	Now func() time.Time
}

// SettingError says which setting of a TimeFormat is wrong, by its name in a spec: unit, format or zone.
type SettingError struct {
	Setting string
	Err     error
}

func (e *SettingError) Error() string { return e.Err.Error() }

func (e *SettingError) Unwrap() error { return e.Err }

// TimeParser reads values as times. It may be used concurrently. The zero TimeParser, and nil, have the zero TimeFormat.
type TimeParser struct {
	// unit is 0 if none was given.
	unit   time.Duration
	layout *layout
	zone   *time.Location
	now    func() time.Time
}

var units = map[string]time.Duration{"s": time.Second, "ms": time.Millisecond, "us": time.Microsecond, "ns": time.Nanosecond}

// IsUnit reports whether a TimeFormat takes name as its Unit.
func IsUnit(name string) bool { return units[name] != 0 }

// NewTimeParser returns a parser, or a *SettingError.
func NewTimeParser(f TimeFormat) (*TimeParser, error) {
	zone, err := Zone(f.Zone)
	switch {
	case err != nil:
		return nil, &SettingError{"zone", err}
	case f.Unit != "" && !IsUnit(f.Unit):
		return nil, &SettingError{"unit", fmt.Errorf("%.40q is no unit of time; use s, ms, us or ns", f.Unit)}
	}
	p := &TimeParser{unit: units[f.Unit], zone: zone, now: f.Now}
	if f.Layout == "" {
		return p, nil
	}
	if p.now == nil {
		p.now = time.Now
	}
	p.layout, err = newLayout(f.Layout), CheckLayout(f.Layout)
	if err == nil && !p.layout.year && !p.layout.date && !f.TimeOfDay {
		err = fmt.Errorf("the layout %.80q has no date; %s", f.Layout, aboutLayouts)
	}
	if err != nil {
		return nil, &SettingError{"format", err}
	}
	return p, nil
}

// maxTimeText bounds the text of a time, in bytes.
const maxTimeText = 200

// Parse returns a time as it is, and reads text or a number as one. The result has the offset that the text gives, and
// otherwise the parser's zone. An error quotes the value, and names the setting that would read it.
//
// With a layout, text must fit that. So must a number's digits, unless there is a unit too.
func (p *TimeParser) Parse(s Scalar) (t time.Time, err error) {
	if p == nil {
		p = new(TimeParser)
	}
	text, isText := s.Text()
	switch {
	case s.kind == KindTime:
		t, _ = s.Time()
	case isText && len(text) <= maxTimeText:
		text = bytes.TrimSpace(text)
		t, err = p.parseText(unsafe.String(unsafe.SliceData(text), len(text)))
	case !s.kind.IsNumber() || s.kind == KindDuration:
		err = errNotTime
	case p.layout != nil && p.unit == 0:
		t, err = p.parseLayout(p.layout, string(s.Append(nil)))
	default:
		t, err = p.sinceEpoch(s)
	}
	if seconds := t.Unix(); err == nil && (seconds < minSeconds && t.Year() < 0 || seconds >= maxSeconds && t.Year() > 9999) {
		err = errYear
	}
	if err != nil {
		return time.Time{}, fmt.Errorf("%s %w", s.String(), err)
	}
	return t, nil
}

// The starts of the years 0 and 10000.
const (
	minSeconds = -62167219200
	maxSeconds = 253402300800
)

// These errors follow the value in a sentence.
var (
	errNotTime = errors.New("is not a time")
	errYear    = errors.New("is a time outside the years 0 to 9999")
	errFormat  = errors.New(`is not a time such as 2030-01-31 12:00:00; give its layout as the format of event_time, or in date(x, "02/01/2006 15:04")`)
)

func (p *TimeParser) location() *time.Location { return cmp.Or(p.zone, time.UTC) }

// parseText must not keep text, which is a view of bytes.
func (p *TimeParser) parseText(text string) (time.Time, error) {
	if p.layout == nil || p.unit != 0 {
		if number, err := ParseNumber(text); err == nil {
			// As a number, eight digits are left to a clock that starts at 0, which passes them within six hours.
			if p.unit == 0 && len(text) == len("20060102") {
				err = checkNotDate(number)
			}
			if err != nil {
				return time.Time{}, err
			}
			return p.sinceEpoch(number)
		}
	}
	if p.layout != nil {
		return p.parseLayout(p.layout, text)
	}
	if wall, zone, ok := cutISO(text); ok {
		return p.place(wall, strings.TrimLeft(zone, " "))
	}
	first := int(lastNamedMonth.Load())
	for tried := range namedMonths {
		i := (first + tried) % len(namedMonths)
		r, err := namedMonths[i].parse(text)
		if err != nil {
			continue
		}
		if tried > 0 {
			lastNamedMonth.Store(int32(i))
		}
		return p.resolve(namedMonths[i], r)
	}
	return time.Time{}, errFormat
}

// place returns the time at which the clocks of a zone show wall. The zone is as some text gave it, and may be empty.
func (p *TimeParser) place(wall time.Time, zone string) (time.Time, error) {
	switch zone {
	case "":
		return inZone(wall, p.location()), nil
	case "Z", "z", "UTC", "utc", "GMT", "gmt":
		return wall, nil
	}
	offset, rest, ok := cutOffset(zone)
	switch {
	case ok && isZoneName(rest):
		return atOffset(wall, offset), nil
	case zone[0] == 'Z' && len(zone) > 1 && zone[1] == '[' && isZoneName(zone[1:]):
		return wall, nil
	case strings.Contains(zone, "/") && !ok:
		named, err := Zone(zone)
		if err != nil {
			return wall, errFormat
		}
		return inZone(wall, named), nil
	case !isAbbreviation(zone):
		return wall, errFormat
	}
	offset, ok = abbreviated(p.location(), zone, wall)
	if !ok {
		return wall, fmt.Errorf(`is in the zone %s, which could be at several offsets; give a zone that uses it, such as America/Chicago for CST, as the zone of event_time or in date(x, layout, zone)`, zone)
	}
	return atOffset(wall, offset), nil
}

func atOffset(wall time.Time, offset int) time.Time {
	return wall.Add(-time.Duration(offset) * time.Second).In(FixedZone(offset))
}

// isZoneName reports whether what follows an offset only names the zone again, as Go and Java do, or is nothing.
func isZoneName(text string) bool {
	if name, spaced := strings.CutPrefix(text, " "); spaced {
		_, rest, isOffset := cutOffset(name)
		return isAbbreviation(name) || isOffset && rest == ""
	}
	return text == "" || text[0] == '[' && text[len(text)-1] == ']'
}

func isAbbreviation(text string) bool {
	return len(text) >= 3 && len(text) <= 5 && !strings.ContainsFunc(text, func(r rune) bool { return r < 'A' || r > 'Z' })
}

func (p *TimeParser) parseLayout(l *layout, text string) (time.Time, error) {
	r, err := l.parse(text)
	if err != nil {
		return time.Time{}, fmt.Errorf("does not fit the format %.80q%s", l.text, detailOf(err))
	}
	return p.resolve(l, r)
}

// resolve supplies the parts of a time that its layout lacks.
func (p *TimeParser) resolve(l *layout, r reading) (time.Time, error) {
	if l.date && !l.year {
		r.wall = nearestYear(r.wall, p.now())
	}
	switch {
	case l.offset:
		return atOffset(r.wall, r.offset), nil
	case l.abbreviation:
		return p.place(r.wall, r.abbreviation)
	}
	return p.place(r.wall, l.zone)
}

func detailOf(err error) string {
	if fault, ok := errors.AsType[*time.ParseError](err); ok {
		return fmt.Sprintf("%.80s", fault.Message)
	}
	return ""
}

// nearestYear moves a date of the year 0 to the year that puts it nearest to now. The 29th of February goes to a leap year.
func nearestYear(wall, now time.Time) (nearest time.Time) {
	for year := now.UTC().Year() - 4; year <= now.UTC().Year()+4; year++ {
		t := wall.AddDate(year, 0, 0)
		if t.Day() == wall.Day() && (nearest.IsZero() || t.Sub(now).Abs() < nearest.Sub(now).Abs()) {
			nearest = t
		}
	}
	return nearest
}
