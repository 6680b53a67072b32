package value_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/galestream/gale/topology/value"
)

func text(s string) value.Scalar { return value.OfText([]byte(s)) }

func parser(t failer, f value.TimeFormat) *value.TimeParser {
	f.Now = func() time.Time { return time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC) }
	p, err := value.NewTimeParser(f)
	if err != nil {
		t.Fatalf("%+v: %v", f, err)
	}
	return p
}

// timeCases map text to the time that it is, or after "!" to a part of its error.
var timeCases = []struct {
	format value.TimeFormat
	want   map[string]string
}{
	{value.TimeFormat{}, map[string]string{
		"2025-03-01 09:00:00": "2025-03-01T09:00:00Z", "2025-03-01t09:00:00z": "2025-03-01T09:00:00Z", " 2025-03-01T09:00 ": "2025-03-01T09:00:00Z",
		"2025-03-01 09:00:00+00": "2025-03-01T09:00:00Z", "2025-03-01T09:00:00.000+0000": "2025-03-01T09:00:00Z", "2025-03-01": "2025-03-01T00:00:00Z",
		"2025-03-01 09:00:00,25 -0330": "2025-03-01T09:00:00.25-03:30", "2025/3/1 9:00": "2025-03-01T09:00:00Z", "20250301T090000Z": "2025-03-01T09:00:00Z",
		"2025-03-01T09:00:00.1234567891+05:45": "2025-03-01T09:00:00.123456789+05:45", "2025-03-01 09:00:00 UTC": "2025-03-01T09:00:00Z",
		"2025-03-01 09:00:00 +0100 CET": "2025-03-01T09:00:00+01:00", "2025-03-01T09:00+01:00[Europe/Paris]": "2025-03-01T09:00:00+01:00",
		"2025-03-01T09:00Z[UTC]": "2025-03-01T09:00:00Z", "2025-07-01 09:00:00 Europe/Paris": "2025-07-01T09:00:00+02:00", "2025-03-01 09:00 GMT+3": "2025-03-01T09:00:00+03:00",
		"2016-12-31T23:59:60Z": "2017-01-01T00:00:00Z", "2025-03-01T24:00:00Z": "2025-03-02T00:00:00Z", "1900-01-01 00:00:00+00:09:21": "1899-12-31T23:50:39Z",
		"Sat, 01 Mar 2025 09:00:00 GMT": "2025-03-01T09:00:00Z", "01/Mar/2025:09:00:00 -0700": "2025-03-01T09:00:00-07:00", "Sat Mar  1 09:00:00 UTC 2025": "2025-03-01T09:00:00Z",
		"1740819600000": "2025-03-01T09:00:00Z", "1740819600000.5": "2025-03-01T09:00:00.0005Z", "60000": "1970-01-01T00:01:00Z", "-1": "1969-12-31T23:59:59.999Z",

		"1740819600": "!set unit: s ", "1740819600.25": "!set unit: s ", "1740819600000000": "!set unit: us ", "1740819600000000000": "!set unit: ns ",
		"20250301": `!format: "20060102"`, "20250301090000": `!format: "20060102150405"`, "202503010900": `!format: "200601021504"`, "300000000000000": "!check its unit",
		"01/02/2024": "!format", "2025-02-29": "!format", "2025-13-01": "!format", "2025-03-01 25:00": "!format", "2025-03-01 09:00:00 PM": "!format", "2025-03-01T": "!format",
		"2025-03-01 09:00:00+2500": "!format", "2025-03-01 09:00:00 and more": "!format", "": "!format", "09:00:00": "!format", "2025-03-01-09": "!format",
		"2025-03-01 09:00:00 PST": "!zone PST", "Sat, 01 Mar 2025 09:00:00 EST": "!zone EST", "1e400": "!format", strings.Repeat("9", 300): "!is not a time",
	}},
	{value.TimeFormat{Zone: "Europe/Paris"}, map[string]string{
		"2025-07-01 09:00:00": "2025-07-01T09:00:00+02:00", "2025-07-01T09:00:00Z": "2025-07-01T09:00:00Z", "1740819600000": "2025-03-01T10:00:00+01:00",
		"2025-10-26 02:30:00": "2025-10-26T02:30:00+02:00", "2025-03-30 02:30:00": "2025-03-30T03:30:00+02:00",
		"2025-10-26 02:30:00 CET": "2025-10-26T02:30:00+01:00", "2025-10-26 02:30:00 CEST": "2025-10-26T02:30:00+02:00", "2025-07-01 09:00 CET": "2025-07-01T09:00:00+01:00",
		"2025-07-01 09:00 PDT": "!zone PDT",
	}},
	{value.TimeFormat{Zone: "America/New_York"}, map[string]string{"2025-11-02 01:30": "2025-11-02T01:30:00-04:00", "2025-03-09 02:30": "2025-03-09T03:30:00-04:00"}},
	{value.TimeFormat{Zone: "-05:00"}, map[string]string{"9999-12-31 23:59:59": "9999-12-31T23:59:59-05:00", "9999-12-31 24:00": "!outside the years"}},
	{value.TimeFormat{Zone: "+05:30"}, map[string]string{"2025-03-01 09:00": "2025-03-01T09:00:00+05:30"}},
	{value.TimeFormat{Unit: "s"}, map[string]string{"1740819600": "2025-03-01T09:00:00Z", "1740819600.123456": "2025-03-01T09:00:00.123456Z", "1740819600000": "!check its unit", "2025-03-01": "2025-03-01T00:00:00Z"}},
	{value.TimeFormat{Unit: "ms"}, map[string]string{"1740819600": "1970-01-21T03:33:39.6Z", "20250301": "1970-01-01T05:37:30.301Z"}},
	{value.TimeFormat{Unit: "ns"}, map[string]string{"1740819600123456789": "2025-03-01T09:00:00.123456789Z", "-0.5": "1969-12-31T23:59:59.999999999Z"}},
	{value.TimeFormat{Layout: "02/01/2006 15:04", Zone: "europe/paris"}, map[string]string{"01/02/2024 09:00": "2024-02-01T09:00:00+01:00", "31/02/2024 09:00": "!day out of range", "2024-02-01": "!does not fit"}},
	{value.TimeFormat{Layout: "20060102"}, map[string]string{"20250301": "2025-03-01T00:00:00Z"}},
	{value.TimeFormat{Layout: "Jan _2 15:04:05"}, map[string]string{"Mar 20 15:29:13": "2027-03-20T15:29:13Z", "Dec 31 23:59:59": "2026-12-31T23:59:59Z", "Feb 29 01:00:00": "2028-02-29T01:00:00Z"}},
	{value.TimeFormat{Layout: "Mon Jan _2 15:04"}, map[string]string{"Sat Mar 20 15:29": "2027-03-20T15:29:00Z"}},
	{value.TimeFormat{Layout: "2006-01-02 15:04 MST", Zone: "America/Chicago"}, map[string]string{
		"2025-01-01 09:00 CST": "2025-01-01T09:00:00-06:00", "2025-01-01 09:00 UTC": "2025-01-01T09:00:00Z", "2025-01-01 09:00 GMT+3": "2025-01-01T09:00:00+03:00",
		"2025-01-01 09:00 -03": "2025-01-01T09:00:00-03:00", "2025-01-01 09:00 IST": "!zone IST",
	}},
	{value.TimeFormat{Layout: "2006-01-02 15:04 -0700 MST"}, map[string]string{"2025-01-01 09:00 +0530 IST": "2025-01-01T09:00:00+05:30", "2025-01-01 09:00 -0800 PST": "2025-01-01T09:00:00-08:00"}},
	{value.TimeFormat{Layout: "2006-01-02T15:04:05Z", Zone: "Europe/Paris"}, map[string]string{"2025-01-01T09:00:00Z": "2025-01-01T09:00:00Z"}},
	{value.TimeFormat{Layout: "2006-01-02 15:04:05.000+08:00"}, map[string]string{"2025-07-15 09:00:00.000+08:00": "2025-07-15T09:00:00+08:00"}},
	{value.TimeFormat{Layout: "2006-01-02 15:04 -0800"}, map[string]string{"2025-07-15 09:00 -0800": "2025-07-15T09:00:00-08:00"}},
	{value.TimeFormat{Layout: "2006-01-02 15:04 +00", Zone: "Asia/Tokyo"}, map[string]string{"2025-07-15 09:00 +00": "2025-07-15T09:00:00Z"}},
	{value.TimeFormat{Layout: "2006-01-02 15:04 JST"}, map[string]string{"2025-07-15 09:00 JST": "!zone JST"}},
	{value.TimeFormat{Layout: "2006-01-02 15:04 JST", Zone: "Asia/Tokyo"}, map[string]string{"2025-07-15 09:00 JST": "2025-07-15T09:00:00+09:00"}},
	{value.TimeFormat{Layout: "02.01.2006 15:04 MESZ", Zone: "Europe/Berlin"}, map[string]string{"15.07.2025 09:00 MESZ": "2025-07-15T09:00:00+02:00"}},
	{value.TimeFormat{Layout: "15:04", TimeOfDay: true}, map[string]string{"09:30": "0000-01-01T09:30:00Z"}},
	{value.TimeFormat{Layout: "15:04", Zone: "+02:00", TimeOfDay: true}, map[string]string{"00:30": "0000-01-01T00:30:00+02:00"}},
}

func TestTimesAsPeopleWriteThem(t *testing.T) {
	for _, c := range timeCases {
		p := parser(t, c.format)
		for input, want := range c.want {
			got, err := p.Parse(text(input))
			if part, fails := strings.CutPrefix(want, "!"); fails {
				if err == nil || !strings.Contains(err.Error(), part) {
					t.Errorf("%q with %+v is %v, %v; want an error with %q", input, c.format, got, err, part)
				}
			} else if err != nil || value.OfTime(got).String() != want {
				t.Errorf("%q with %+v is %v, %v; want %s", input, c.format, got, err, want)
			}
		}
	}
}

func TestNoTimeDependsOnTheHost(t *testing.T) {
	// The zone files of this host say that Paris is in UTC.
	zones := t.TempDir()
	utc := append([]byte("TZif"), make([]byte, 32)...)
	utc = append(utc, 0, 0, 0, 1, 0, 0, 0, 4, 0, 0, 0, 0, 0, 0, 'U', 'T', 'C', 0)
	if _, err := time.LoadLocationFromTZData("UTC", utc); err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(os.Mkdir(filepath.Join(zones, "Europe"), 0o700), os.WriteFile(filepath.Join(zones, "Europe", "Paris"), utc, 0o600)); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=TestTimesAsPeopleWriteThem")
	cmd.Env = append(os.Environ(), "TZ=America/Los_Angeles", "ZONEINFO="+zones)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
	if _, err := value.Zone("Local"); err == nil {
		t.Error("Local is a zone")
	}
}

var times = rapid.Custom(func(t *rapid.T) time.Time {
	at := time.Unix(rapid.Int64Range(-62e9, 253e9).Draw(t, "seconds"), rapid.Int64Range(0, 1e9-1).Draw(t, "nanos"))
	return at.In(time.FixedZone("", 60*rapid.IntRange(-14*60, 14*60).Draw(t, "offset")))
})

func TestWhatGoWritesIsReadBackWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := times.Draw(t, "time")
		for _, layout := range []string{time.RFC3339Nano, "2006-01-02 15:04:05.999999999 -0700", "20060102t150405,000000000Z0700", "2006/1/2 15:04:05.000000000-07:00:00"} {
			for _, p := range []*value.TimeParser{nil, parser(t, value.TimeFormat{Layout: layout, Zone: "Asia/Tokyo"})} {
				got, err := p.Parse(text(want.Format(layout)))
				if err != nil || got.Format(time.RFC3339Nano) != want.Format(time.RFC3339Nano) {
					t.Fatalf("%s is %v, %v", want.Format(layout), got, err)
				}
			}
		}
		if got, _ := value.OfTime(want).Time(); got.Format(time.RFC3339Nano) != want.Format(time.RFC3339Nano) {
			t.Fatalf("a Scalar holds %v", got)
		}
		other := times.Draw(t, "other")
		if order, ok := value.Compare(value.OfTime(want), value.OfTime(other)); !ok || order != want.Compare(other) {
			t.Fatalf("the order is %d", order)
		}
	})
}

func TestNumbersAreTimesAsInGo(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		at := times.Draw(t, "time")
		for unit, c := range map[string]struct {
			n    int64
			want time.Time
		}{"s": {at.Unix(), time.Unix(at.Unix(), 0)}, "ms": {at.UnixMilli(), time.UnixMilli(at.UnixMilli())}, "us": {at.UnixMicro(), time.UnixMicro(at.UnixMicro())}, "ns": {at.UnixMicro(), time.Unix(0, at.UnixMicro())}} {
			for _, number := range []value.Scalar{value.OfInt(c.n), value.OfDecimal(value.NewDecimal(c.n, 0))} {
				if got, err := parser(t, value.TimeFormat{Unit: unit}).Parse(number); err != nil || !got.Equal(c.want) {
					t.Fatalf("%d %s is %v, %v", c.n, unit, got, err)
				}
			}
		}
	})
}

// Around every change of a zone's clocks, a wall time gives the first time that shows it, or moves on by the gap.
func TestTheDoubledAndTheMissingHour(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.SampledFrom([]string{"Europe/Paris", "America/Sao_Paulo", "Australia/Lord_Howe", "Pacific/Apia", "Africa/Casablanca", "America/St_Johns"}).Draw(t, "zone")
		zone, err := value.Zone(name)
		if err != nil {
			t.Fatal(err)
		}
		change, _ := time.Unix(rapid.Int64Range(0, 2e9).Draw(t, "near"), 0).In(zone).ZoneBounds()
		_, before := change.Add(-1).Zone()
		wall := change.UTC().Add(time.Duration(before)*time.Second + time.Duration(rapid.IntRange(-150, 150).Draw(t, "minutes"))*time.Minute)
		want := wall.Add(-time.Duration(before) * time.Second)
		for _, offset := range []int{value.Offset(change), before} {
			if at := wall.Add(-time.Duration(offset) * time.Second).In(zone); at.Format(time.DateTime) == wall.Format(time.DateTime) {
				want = at
			}
		}
		if got, err := parser(t, value.TimeFormat{Zone: name}).Parse(text(wall.Format(time.DateTime))); err != nil || !got.Equal(want) {
			t.Fatalf("%s is %v, %v; want %v", wall.Format(time.DateTime), got, err, want.In(zone))
		}
	})
}

func TestALayoutInAnotherDialectIsTranslatedInItsError(t *testing.T) {
	for layout, want := range map[string]string{
		"yyyy-MM-dd": "2006-01-02", "%Y-%m-%d %H:%M:%S": "2006-01-02 15:04:05", "yyyy-MM-dd'T'HH:mm:ss.SSSXXX": "2006-01-02T15:04:05.000Z07:00", "yyyyMMdd": "20060102",
		"dd/mm/yyyy hh:mm": "02/01/2006 15:04", "YYYY-MM-DD HH24:MI:SS": "2006-01-02 15:04:05", "M/d/yyyy h:mm a": "1/2/2006 3:04 PM", "%d/%b/%Y:%T %z": "02/Jan/2006:15:04:05 -0700",
		"HH:mm": "15:04", "yyyyMMddHHmmss": "20060102150405", "YYYY-MM-DDTHH:mm:ss": "2006-01-02T15:04:05", "2006-MM-dd": "2006-01-02", "EEE, dd MMM yyyy": "Mon, 02 Jan 2006",
	} {
		if err := value.CheckLayout(layout); err == nil || !strings.Contains(err.Error(), `write "`+want+`"`) {
			t.Errorf("%s: %v; want %s", layout, err, want)
		}
	}
	for _, layout := range []string{"2025-03-01", "Y-m-d", "iso", "%s", "ISO8601", "RFC3339", ""} {
		if value.CheckLayout(layout) == nil {
			t.Errorf("%q passes", layout)
		}
	}
	for _, layout := range []string{time.RFC3339Nano, time.RFC850, time.Kitchen, time.StampMicro, "Monday", "2006", "15", "200601021504", "day 002 of 2006, added at 3pm", "year=2006/month=01", "yyyy=2006/mm=01/dd=02/hh=15", "15h04m05s", "2006-01-02_15-04-05", "2006-01-02+15:04", "2006-01-02-15:00", "15:04 GMT-0700", "15:04+08:00"} {
		if err := value.CheckLayout(layout); err != nil {
			t.Error(err)
		}
	}
}

func TestAnOffsetThatGoWouldTakeForAnotherPartIsRefused(t *testing.T) {
	for _, offset := range []string{"+01:00", "+0200", " +05:30", "-05:00", " -0330", "+02", " GMT+1", ".000+01:00"} {
		if err := value.CheckLayout("2006-01-02T15:04:05" + offset); err == nil || !strings.Contains(err.Error(), "write -07:00") {
			t.Errorf("%s: %v", offset, err)
		}
	}
}

func TestAWrongSettingIsNamed(t *testing.T) {
	for _, c := range []struct {
		format value.TimeFormat
		want   string
	}{{value.TimeFormat{Unit: "sec"}, "unit"}, {value.TimeFormat{Zone: "Paris"}, "zone"}, {value.TimeFormat{Zone: "../zoneinfo.zip"}, "zone"}, {value.TimeFormat{Layout: "yyyy"}, "format"}, {value.TimeFormat{Layout: "15:04"}, "format"}} {
		_, err := value.NewTimeParser(c.format)
		if wrong, ok := errors.AsType[*value.SettingError](err); !ok || wrong.Setting != c.want {
			t.Errorf("%+v: %v", c.format, err)
		}
	}
}

func TestDurationsTakeDays(t *testing.T) {
	for input, want := range map[string]time.Duration{"7d": 168 * time.Hour, "1d12h": 36 * time.Hour, "1.5d": 36 * time.Hour, "1w": 168 * time.Hour, "500ms": time.Second / 2, "0": 0} {
		if got, err := value.ParseDuration(input); err != nil || got != want {
			t.Errorf("%s is %v, %v", input, got, err)
		}
	}
	for _, input := range []string{"7", "", "1y", "999999d"} {
		if got, err := value.ParseDuration(input); err == nil {
			t.Errorf("%q is %v", input, got)
		}
	}
}

func FuzzParseTime(f *testing.F) {
	for _, c := range timeCases {
		for input := range c.want {
			f.Add(input, c.format.Layout)
		}
	}
	f.Fuzz(func(t *testing.T, input, layout string) {
		if p, err := value.NewTimeParser(value.TimeFormat{Layout: layout, Zone: "Europe/Paris"}); err == nil {
			_, _ = p.Parse(text(input))
		}
		got, err := new(value.TimeParser).Parse(text(input))
		want, notRFC3339 := time.Parse(time.RFC3339, input)
		if notRFC3339 == nil && err == nil && !got.Equal(want) {
			t.Fatalf("got %v, but Go reads %v", got, want)
		}
		if again, errAgain := new(value.TimeParser).Parse(value.OfText(value.OfTime(got).Append(nil))); err == nil && (errAgain != nil || !again.Equal(got)) {
			t.Fatalf("%v is read back as %v, %v", got, again, errAgain)
		}
	})
}
