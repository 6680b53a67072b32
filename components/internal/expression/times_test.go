package expression

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/galestream/gale/topology/value"
)

var times = over(map[string]any{
	"ts": "2031-07-01T22:30:00+02:00", "at": time.Date(2031, 7, 1, 22, 30, 0, 0, value.FixedZone(2*3600)), "seconds": decimal("1940704200.25"),
	"layout": "02/01/2006 15:04", "foreign": "%Y-%m-%d", "zone": "Asia/Tokyo", "word": "Local", "clock": "09:30", "none": nil,
})

func TestTimes(t *testing.T) {
	wantValues(t, times, map[string]string{
		`[date(ts), date(at), date(ts).Hour(), string(at), at == date(ts).UTC(), uniq([at, at.UTC()])]`:                                                                    `["2031-07-01T22:30:00+02:00","2031-07-01T22:30:00+02:00",22,"2031-07-01T22:30:00+02:00",true,["2031-07-01T22:30:00+02:00"]]`,
		`uniq(map(["2031-07-01 20:30:00", "2031-07-01t20:30:00z", "2031-07-01 22:30:00+0200", "1940704200000", 1940704200000, "Tue, 01 Jul 2031 20:30:00 GMT"], date(#)))`: `["2031-07-01T20:30:00Z"]`,
		`[date(seconds, "s"), date("1940704200000000", "us"), date(1940704200, "s", zone)]`:                                                                                `["2031-07-01T20:30:00.25Z","2031-07-01T20:30:00Z","2031-07-02T05:30:00+09:00"]`,
		`[date("01/07/2031 22:30", layout), date("01/07/2031 22:30", layout, zone), date(20310701, "20060102")]`:                                                           `["2031-07-01T22:30:00Z","2031-07-01T22:30:00+09:00","2031-07-01T00:00:00Z"]`,
		`[date("2031-07-01 22:30", "", "Europe/Paris"), date(ts, "", zone), date("2031-07-01 22:30:00 CDT", "", "America/Chicago")]`:                                       `["2031-07-01T22:30:00+02:00","2031-07-01T22:30:00+02:00","2031-07-01T22:30:00-05:00"]`,
		`map(["2031-10-26 02:30:00", "2031-03-30 02:30:00"], date(#, "2006-01-02 15:04:05", "Europe/Paris"))`:                                                              `["2031-10-26T02:30:00+02:00","2031-03-30T03:30:00+02:00"]`,
		`abs(date("Mar 20 15:29:13", "Jan _2 15:04:05") - now()) < duration("184d")`:                                                                                       `true`,
		`[at.In(timezone(zone)).Hour(), at.In(timezone("-03:30")).Format("15:04"), at.Format(layout), [1, none?.Format("2006")]]`:                                          `[5,"17:00","01/07/2031 22:30",[1,null]]`,
		`[at + duration("1d12h"), at - 0.5 * duration("1h"), at.Add(duration("1w")).Day(), at.AddDate(0, 0, round(seconds) % 7).Day() > 0, at.Truncate(duration("1h"))]`:   `["2031-07-03T10:30:00+02:00","2031-07-01T22:00:00+02:00",8,true,"2031-07-01T22:00:00+02:00"]`,
		`[(at - date("2031-07-01")) / duration("1h"), (date(ts) - date("2031-07-01")) / 1e9]`:                                                                              `[20.5,73800]`,
		`let t = date(clock, "15:04"); [t.Hour(), t.Format("3:04PM"), t < date("10:00:00"), (date("10:00:00") - t).Minutes()]`:                                             `[9,"9:30AM",true,30]`,
		`date("2031-07-01" + " " + clock)`: `"2031-07-01T09:30:00Z"`,
	})
	wantErrors(t, times, map[string]string{
		`date(seconds)`:                           `date(x, "s")`,
		`date("01/07/2031")`:                      "give its layout",
		`date("2031-07-01 22:30:00 CST")`:         "could be at several offsets",
		`date(ts, layout)`:                        "does not fit the format",
		`date(none)`:                              "found nil",
		`date(ts, none)`:                          "expected a layout or a unit",
		`date(ts, repeat(layout, 99))`:            "the limit is 256",
		`at - date("1600-01-01")`:                 "292 years",
		`at + 1`:                                  "cannot apply + to a time and an integer",
		`ts.Format("2006")`:                       "expected a time, but found text",
		`any(1..99999, date(ts, "", zone) != at)`: "steps",
	})
}

func TestAWrongConstantIsRefusedAtOnceAndWrongDataOnItsRecord(t *testing.T) {
	for text, want := range map[string]string{
		`date(ts).Format("yyyy-MM-dd")`:            `write "2006-01-02"`,
		`none?.Format("%H:%M")`:                    `write "15:04"`,
		`date(ts, "dd/MM/yyyy HH:mm", zone)`:       `write "02/01/2006 15:04"`,
		`let l = "%Y-%m-%d"; date(ts, l)`:          `write "2006-01-02"`,
		`at.Format(layout ?? "YYYY")`:              `write "2006"`,
		`date(ts, layout, "Paris")`:                `"Paris" is no time zone`,
		`timezone(ts == "" ? "UTC" : "Mars/Hill")`: "is no time zone",
		`timezone("Local")`:                        "is no time zone",
		`date(ts, "", "Local")`:                    "is no time zone",
		`at.Local().Hour()`:                        "name the zone",
		`duration("1 day")`:                        "is not a duration",
		`date(clock, "15:04")`:                     "has no date",
	} {
		if _, err := times(text); err == nil || !strings.HasPrefix(err.Error(), "compile: at column") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v; want a refusal with %s", text, err, want)
		}
	}
	for text, want := range map[string]string{
		`at.Format(foreign)`: `write "2006-01-02"`, `date(ts, foreign)`: `write "2006-01-02"`, `date(ts, "", word)`: "is no time zone",
		`timezone(word)`: "is no time zone", `duration(word)`: "is not a duration",
	} {
		if _, err := times(text); err == nil || !strings.HasPrefix(err.Error(), "at column") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v; want an error with %s", text, err, want)
		}
	}
}

func TestATimeOfDayIsGivenNoDate(t *testing.T) {
	for _, use := range []string{
		`t`, `{a: [t]}`, `toPairs({a: t})`, `groupBy([1], t)`, `t - duration("12h")`, `string(t)`, `toJSON([t])`, `t.Format("Jan 2 15:04")`, `t.Year()`, `t.UnixMilli()`, `t < at`, `at - t`,
		`at.After(t)`, `t.Before(at)`, `at.Sub(t)`, `at.Equal(t)`, `at.Compare(t)`,
	} {
		wantErrors(t, times, map[string]string{`let t = date(clock, "15:04"); ` + use: "a time of day"})
	}
}

func TestNoTimeDependsOnTheMachine(t *testing.T) {
	defer func(local *time.Location) { time.Local = local }(time.Local)
	time.Local = time.FixedZone("XST", 5*3600)
	t.Setenv("ZONEINFO", t.TempDir())
	wantValues(t, times, map[string]string{
		`[now().Format("-0700 MST"), now(timezone(zone)).Format("-0700"), date(0).Hour(), date("2031-07-01 12:00:00+05:00").Format("MST")]`: `["+0000 UTC","+0900",0,"+0500"]`,
	})
	wantErrors(t, times, map[string]string{`date("2031-07-01 12:00 XST", "2006-01-02 15:04 MST")`: "could be at several offsets"})
}

func TestParsersFromTheDataAreBounded(t *testing.T) {
	e, err := Compile(`date(t, layout).Year()`, []string{"t", "layout"})
	if err != nil {
		t.Fatal(err)
	}
	for i := range 2*maxParsers + 1 {
		mark := strings.NewReplacer("0", "-", "1", "/").Replace(fmt.Sprintf("%b", i))
		if year, err := evalAny(e, values{"2031" + mark, "2006" + mark}); year != 2031 || len(e.parsers) > maxParsers {
			t.Fatalf("got %v, %v, with %d parsers", year, err, len(e.parsers))
		}
	}
}

func TestKeysKeepTheirOffsetsAndNames(t *testing.T) {
	wantValues(t, times, map[string]string{
		`let g = groupBy([at, at.UTC()], #); [keys(g), len(g[at.UTC()]), len(get(g, date(ts))), at.In(timezone(zone)) in g, now() in g]`: `[["2031-07-01T22:30:00+02:00"],2,2,true,false]`,
		`let g = groupBy([1], at.Weekday()); [g, g[at.Weekday()], g[2], 3 in g]`:                                                         `[{"Tuesday":[1]},[1],[1],false]`,
		`[fromPairs([[at.Month(), 1]]), keys(fromPairs([[at, 1]]))[0].Hour()]`:                                                           `[{"July":1},22]`,
	})
}

func TestMethodsThatTakeATime(t *testing.T) {
	wantValues(t, times, map[string]string{
		`let u = date("2031-07-01"); [at.Before(u), at.After(u), at.Equal(date(ts)), u.Compare(at), at.Sub(u).Hours(), none?.Sub(u)]`: `[false,true,true,-1,20.5,null]`,
	})
	wantErrors(t, times, map[string]string{`at.Before(ts)`: "expected a time, but found text", `at.Sub(date("1600-01-01"))`: "292 years"})
}
