package value

import (
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"time"
)

const aboutLayouts = "a layout shows how to write the time 2006-01-02 15:04:05 -0700"

// The marks of a layout from strftime, and of one from Java, .NET, SQL or a spreadsheet. A word of the second sort
// is all pattern letters, so ordinary words between the parts of a Go layout are not taken for one. Nor is the name
// of a partition, as in mm=01.
var (
	percentCode  = regexp.MustCompile(`%[-:_3-9]*[A-Za-z]`)
	letterCode   = regexp.MustCompile(`(^|[^A-Za-z])T?([yY]{2,4}|uuuu|M{2,4}|[dD]{2}|HH|hh|mm|ss|SS)[yYMmdDHhsSITXZ]*($|[^A-Za-z=])`)
	standardName = regexp.MustCompile(`(?i)^(iso|rfc|unix|epoch)`)
	sampleYear   = regexp.MustCompile(`(^|\D)(19|20)\d\d`)
)

// endingZone finds a zone at the end of a layout: an offset after the time of day, or a name.
var endingZone = regexp.MustCompile(`(?:0[45]|[.,][09]+|PM) ?(?:UTC|GMT)?(\+\d\d?(?::?\d\d)?|-[01]\d:?(?:00|30))$|[^A-Za-z](Z|UTC|[A-Z]{2,3}T|\+00:?00)$`)

// writtenZone returns the zone of a layout that ends with one such as Z, JST or +08:00, which Go does not take for a zone.
func writtenZone(layout string) string {
	m := endingZone.FindStringSubmatch(layout)
	if m == nil || m[2] == "MST" || strings.HasPrefix(m[1], "-07") {
		return ""
	}
	return m[1] + m[2]
}

var fromPercent = strings.NewReplacer(
	"%Y", "2006", "%y", "06", "%m", "01", "%-m", "1", "%d", "02", "%-d", "2", "%e", "_2", "%j", "002", "%H", "15", "%-H", "15", "%I", "03", "%-I", "3",
	"%M", "04", "%S", "05", "%f", "000000", "%L", "000", "%3N", "000", "%N", "000000000", "%p", "PM", "%b", "Jan", "%h", "Jan", "%B", "January", "%a", "Mon", "%A", "Monday",
	"%z", "-0700", "%:z", "-07:00", "%Z", "MST", "%F", "2006-01-02", "%T", "15:04:05", "%R", "15:04", "%D", "01/02/06", "%%", "%",
)

// In a spreadsheet, mm is the month unless it is beside a colon or the hour.
var fromLetters = strings.NewReplacer(
	"'Z'", "Z07:00", "'", "", "[T]", "T", "yyyy", "2006", "YYYY", "2006", "uuuu", "2006", "yy", "06", "YY", "06",
	"AM/PM", "PM", "MMMM", "January", "MMM", "Jan", "mmm", "Jan", "Mon", "Jan", "MON", "Jan", ":MM", ":04", "MM", "01", "MI", "04", "M", "1", "EEEE", "Monday", "dddd", "Monday", "EEE", "Mon", "ddd", "Mon",
	"dd", "02", "DD", "02", "d", "2", "D", "2", "HH24", "15", "HH12", "03", "HHmm", "1504", "hhmm", "0304", "HH", "15", "H", "15", "hh", "03", "h", "3",
	":mm", ":04", "mm:", "04:", "mm", "01", ":SS", ":05", "ss", "05", "S", "0", "f", "0", "a", "PM", "A", "PM", "tt", "PM",
	"XXX", "Z07:00", "XX", "Z0700", "X", "Z07", "zzz", "-07:00", "Z", "-0700", "z", "MST",
)

// CheckLayout returns an error unless layout is one of Go's, such as 02/01/2006 15:04. For one in another dialect,
// such as yyyy-MM-dd or %Y-%m-%d, the error gives the layout to use.
func CheckLayout(layout string) error {
	var translated string
	switch zone := writtenZone(layout); {
	case percentCode.MatchString(layout):
		translated = fromPercent.Replace(layout)
	case letterCode.MatchString(layout):
		translated = fromLetters.Replace(layout)
		if !strings.Contains(translated, "PM") {
			translated = strings.Replace(translated, "03", "15", 1)
		}
	case standardName.MatchString(layout):
		return fmt.Errorf("%.80q is no layout; standard times are read with none, numbers take a unit, and %s", layout, aboutLayouts)
	case sampleYear.MatchString(layout) && !strings.Contains(layout, "2006"):
		return fmt.Errorf("the layout %.80q shows another date; %s", layout, aboutLayouts)
	case probe.Format(layout) == layout:
		return fmt.Errorf("the layout %.80q has no part of a time; %s", layout, aboutLayouts)
	case probe.Format(zone) != zone: // in +01:00, Go takes 01 for the month
		return fmt.Errorf("the layout %.80q shows the offset %s; write -07:00, -0700 or -07 for any offset, since %s", layout, zone, aboutLayouts)
	default:
		return nil
	}
	if percentCode.MatchString(translated) {
		return fmt.Errorf("the layout %.80q is in another dialect; %s", layout, aboutLayouts)
	}
	return fmt.Errorf("the layout %.80q is in another dialect; write %.120q, since %s", layout, translated, aboutLayouts)
}

// probe differs in every part from the time that layouts show.
var probe = time.Date(2031, time.November, 23, 8, 37, 48, 123456789, time.FixedZone("PROBE", 3*3600))

// layout is a Go layout, and the parts that it has.
type layout struct {
	text                             string
	year, date, offset, abbreviation bool
	// zone is the writtenZone, which any text that fits has too.
	zone string
	// last is the zone of the last time that was read. time.ParseInLocation allocates one unless it is given it.
	last atomic.Pointer[time.Location]
}

func newLayout(text string) *layout {
	shows := func(other time.Time) bool { return other.Format(text) != probe.Format(text) }
	sameClock := func(name string, offset int) time.Time {
		return probe.Add(time.Duration(3*3600-offset) * time.Second).In(time.FixedZone(name, offset))
	}
	// 2042 has the calendar of 2031, and so has March that of November, which leaves the day of the week out of it.
	l := &layout{
		text: text, year: shows(probe.AddDate(11, 0, 0)), date: shows(probe.AddDate(0, -8, 0)),
		offset: shows(sameClock("PROBE", 3600)), abbreviation: shows(sameClock("OTHER", 3*3600)), zone: writtenZone(text),
	}
	l.last.Store(time.UTC)
	return l
}

// reading is what some text says, as far as its layout has the parts. With no year, that is 0.
type reading struct {
	// wall is the time that the clock shows, as if it were UTC.
	wall         time.Time
	offset       int
	abbreviation string
}

func (l *layout) parse(text string) (reading, error) {
	last := l.last.Load()
	t, err := time.ParseInLocation(l.text, text, last)
	if err != nil {
		return reading{}, err
	}
	abbreviation, offset := t.Zone()
	if t.Location() != last && t.Location() != time.UTC && (l.offset || offset == 0) {
		l.last.Store(time.FixedZone(strings.Clone(abbreviation), offset))
	}
	if l.offset {
		return reading{wall: t.UTC().Add(time.Duration(offset) * time.Second), offset: offset}, nil
	}
	// Go applies no offset for an abbreviation that it does not know, even for one such as GMT+3.
	return reading{wall: t.UTC(), abbreviation: abbreviation}, nil
}

// namedMonths are the layouts of mail, HTTP, web logs and date(1). Their month is a word, so none can be misread.
var namedMonths = []*layout{
	newLayout("02/Jan/2006:15:04:05 -0700"), newLayout("Mon, 2 Jan 2006 15:04:05 -0700"), newLayout("Mon, 2 Jan 2006 15:04:05 MST"),
	newLayout(time.RFC822Z), newLayout(time.RFC822), newLayout(time.RFC850), newLayout(time.RubyDate), newLayout(time.UnixDate), newLayout(time.ANSIC),
}

// lastNamedMonth indexes the layout to try first, since a stream keeps to one and a failed try allocates.
var lastNamedMonth atomic.Int32
