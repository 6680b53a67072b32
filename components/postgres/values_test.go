package postgres_test

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/galestream/gale/components/postgres"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/value"
)

// refusal is a part of the error of a value that becomes a dead letter.
type refusal string

// stored is a value, and the text that a column of some type then has, or a refusal.
type stored struct {
	column      string
	value, want any
}

func decimal(text string) value.Decimal {
	d, err := value.ParseDecimal(text)
	if err != nil {
		panic(err)
	}
	return d
}

// wantStored writes each value in a row and a column of its own, on a connection with some settings.
func (d database) wantStored(settings string, cases []stored) {
	d.Helper()
	fields, columns := []string{"n"}, []string{"n int"}
	var rows [][]any
	var texts []string
	for i, c := range cases {
		name := fmt.Sprint("c", i)
		fields, columns, texts = append(fields, name), append(columns, name+" "+c.column), append(texts, name+"::text")
		row := make([]any, 1+len(cases))
		row[0], row[1+i] = i, c.value
		rows = append(rows, row)
	}
	d.sql("drop table if exists t; create table t (" + strings.Join(columns, ",") + ")")
	result, err := d.try(postgres.Bolt{Table: "t", URL: topology.Secret{Text: d.URL() + settings}}, strings.Join(fields, " "), rows...)
	if err != nil {
		d.Fatal(err, result.Errors)
	}
	written, err := d.Query("select n, coalesce(" + strings.Join(texts, ",") + ") from t")
	if err != nil {
		d.Fatal(err)
	}
	got, causes := map[string]string{}, map[string]string{}
	for _, row := range written {
		got[row[0]] = row[1]
	}
	for _, letter := range result.DeadLetters {
		causes[fmt.Sprint(letter.Values["n"])] = letter.Error
	}
	for i, c := range cases {
		n := fmt.Sprint(i)
		part, refused := c.want.(refusal)
		if refused && !strings.Contains(causes[n], string(part)) || !refused && got[n] != c.want {
			d.Errorf("with %q, the %T %[2]v in a column of %s is %q, with the error %q; want %q", settings, c.value, c.column, got[n], causes[n], c.want)
		}
	}
}

func numbersKeepTheirDigits(d database) {
	const wide = "12345678901234567890.123456789012345670"
	d.sql("create domain price as money")
	d.wantStored("", []stored{
		{"numeric", decimal(wide), wide},
		{"numeric", decimal("1.50"), "1.50"},
		{"numeric", decimal("1e30"), "1" + strings.Repeat("0", 30)},
		{"numeric", 0.1, "0.1"},
		{"numeric", math.Inf(1), "Infinity"},
		{"numeric(4,1)", decimal("1.25"), "1.3"},
		{"numeric(4,1)", decimal("1000.0"), refusal("overflow")},
		{"numeric[]", []any{decimal(wide), nil, 1}, "{" + wide + ",NULL,1}"},
		{"money", decimal("92233720368547758.07"), "$92,233,720,368,547,758.07"},
		{"money", "-2.5e3", "-$2,500.00"},
		{"money", "$1,000.50", "$1,000.50"},
		{"price", 1e-7, "$0.00"},
		{"money[]", []any{decimal("19.99"), nil, 1e-7}, "{$19.99,NULL,$0.00}"},
		{"float8", decimal("0.10"), "0.1"},
		{"text", decimal("1.50"), "1.50"},
		{"text", map[string]any{"p": decimal(wide)}, `{"p":` + wide + "}"},
		{"json", decimal(wide), wide},
		{"jsonb", map[string]any{"p": []any{decimal(wide)}}, `{"p": [` + wide + "]}"},
		{"jsonb[]", []any{[]any{decimal("1.50")}, "a"}, `{[1.50],"\"a\""}`},
		{"jsonb", "\xff", refusal("not UTF-8")},
		{"bytea", []any{`\`}, `\x5b225c5c225d`},
		{"integer", decimal("1.0"), "1"},
		{"integer", 1.0, "1"},
		{"smallint", " 1.0 ", "1"},
		{"integer", "1e3", "1000"},
		{"bigint", decimal("9007199254740993.00"), "9007199254740993"},
		{"bigint", time.Second, "1000000000"},
		{"integer[]", []any{decimal("1.0"), "2.0"}, "{1,2}"},
		{"int4range", []any{decimal("1.0"), 5}, "[1,6)"},
		{"oid", decimal("1.0"), "1"},
		{"boolean", decimal("1.0"), "true"},
		{"integer", decimal("1.5"), refusal("1.5 is not a whole number")},
		{"integer", 1.5, refusal("1.5 is not a whole number")},
		{"integer", "1.5", refusal(`"1.5" is not a whole number`)},
		{"integer[]", []any{1.5}, refusal("1.5 is not a whole number")},
		{"integer", "1.000", refusal("thousands separator")},
		{"integer", "", refusal("22P02")},
		{"smallint", decimal("40000.0"), refusal("out of range")},
	})
}

func timesDoNotDependOnTheServer(d database) {
	night := time.Date(2031, 5, 2, 0, 30, 0, 0, time.FixedZone("", 7200))
	cases := []stored{
		{"timestamptz", "2031-05-02 00:30", "2031-05-02 00:30:00+00"},
		{"timestamptz", "2031-05-02", "2031-05-02 00:00:00+00"},
		{"timestamptz", "20310502", "2031-05-02 00:00:00+00"},
		{"timestamptz", "May 2, 2031 1:30 PM", "2031-05-02 13:30:00+00"},
		{"timestamptz", "2031-05-02 00:30:00 Europe/Paris", "2031-05-01 22:30:00+00"},
		{"timestamptz", "May  2 2031  1:30PM", "2031-05-02 13:30:00+00"},
		{"timestamptz", "May 2, 2031, 12:30:15.5 am +02:00", "2031-05-01 22:30:15.5+00"},
		{"timestamptz", "2031-05-02 12:30 pm Europe/Paris", "2031-05-02 10:30:00+00"},
		{"timestamptz", "2 May 2031 09:00 America/Lima", "2031-05-02 14:00:00+00"},
		{"timestamptz", "Fri May 02 2031 09:00:00 GMT+0100", "2031-05-02 08:00:00+00"},
		{"timestamptz", "Friday, May 2, 2031", "2031-05-02 00:00:00+00"},
		{"timestamptz", "2031.05.02 9:00", "2031-05-02 09:00:00+00"},
		{"timestamptz", "May 2, 2031 13:30 AM", refusal("is not a time")},
		{"timestamptz", "2 May 2031 09:00 CST", refusal("several offsets")},
		{"timestamptz", 20310502, "2031-05-02 00:00:00+00"},
		{"timestamptz", decimal("1935448201500.25"), "2031-05-02 00:30:01.50025+00"},
		{"timestamptz", -86400000000, "1967-04-07 00:00:00+00"},
		{"timestamptz", "310502", refusal("in 1970")},
		{"timestamp", decimal("47970.375"), refusal("spreadsheet")},
		{"timestamp[]", []any{"47970.375"}, refusal("spreadsheet")},
		{"timestamptz", "-Infinity", "-infinity"},
		{"timestamptz", "2031-05-02 00:30:00 IST", refusal("several offsets")},
		{"timestamptz", "today", refusal("is not a time")},
		{"timestamptz", "", refusal("is not a time")},
		{"timestamp", time.Second, refusal("is not a time")},
		{"date", night.UnixMilli(), "2031-05-01"},
		{"date", 20310502, "2031-05-02"},
		{"date", decimal("20310502.0"), "2031-05-02"},
		{"date", "20310502", "2031-05-02"},
		{"date", "02-MAY-2031", "2031-05-02"},
		{"date", "infinity", "infinity"},
		{"date", 22401, refusal("in 1970")},
		{"date", "2031-02-30", refusal("is not a time")},
		{"time", "9:30", "09:30:00"},
		{"time", "093015", "09:30:15"},
		{"time", "09:30:15.25+02", "09:30:15.25"},
		{"time", "4:05 PM", "16:05:00"},
		{"time", "4:05pm", "16:05:00"},
		{"time", "24:00:00", "24:00:00"},
		{"time", night.UnixMilli(), "22:30:00"},
		{"time", 34200, refusal("has no unit")},
		{"time", 34200000000, refusal("has no unit")},
		{"time", "-5", refusal("has no unit")},
		{"time", "UTC", refusal("is not a time")},
		{"time", "25:00", refusal("is not a time of day")},
		{"time", " ", refusal("is not a time")},
		{"timetz", "4:05 PM +02", "16:05:00+02"},
		{"timetz", "09:30 Europe/Paris", refusal("is not a time of day")},
		{"timetz", "09:30", "09:30:00+00"},
		{"timetz", "09:30-0330", "09:30:00-03:30"},
		{"text", night, "2031-05-02T00:30:00+02:00"},
		{"jsonb", []any{night}, `["2031-05-02T00:30:00+02:00"]`},
		{"timestamp[]", []any{night, nil}, `{"2031-05-01 22:30:00",NULL}`},
		{"timestamptz[]", `[0:2]={2031-05-02 00:30, null, "2031-05-02 00:30+02" }`, `[0:2]={"2031-05-02 00:30:00+00",NULL,"2031-05-01 22:30:00+00"}`},
		{"date[]", "{}", "{}"},
		{"date[]", "", refusal("malformed")},
		{"date[]", "{01/02/2031}", refusal("layout")},
		{"tstzrange", "[2031-05-02 00:30,)", `["2031-05-02 00:30:00+00",)`},
		{"tsrange", []any{night, night}, `["2031-05-01 22:30:00","2031-05-01 22:30:00"]`},
		{"daterange", "empty", "empty"},
		{"daterange", "[01/02/2031,infinity)", refusal("layout")},
		{"datemultirange", "{[2031-05-02,2031-05-04), empty}", "{[2031-05-02,2031-05-04)}"},
		{"tstzrange[]", `{"[\"2031-05-02 00:30\",)"}`, `{"[\"2031-05-02 00:30:00+00\",)"}`},
	}
	for column, want := range map[string]string{
		"timestamptz": "2031-05-01 22:30:00+00", "timestamp": "2031-05-01 22:30:00", "date": "2031-05-02", "time": "00:30:00", "timetz": "00:30:00+02",
	} {
		for _, v := range []any{night, "2031-05-02T00:30:00+02:00", "2031-05-02 00:30:00+02", "2031-05-02t00:30:00+0200"} {
			cases = append(cases, stored{column, v, want})
		}
		cases = append(cases, stored{column, night.Unix(), refusal("unit: s")}, stored{column, fmt.Sprint(night.UnixMicro()), refusal("unit: us")},
			stored{column, "01/02/2031", refusal("layout")})
	}
	d.wantStored("", cases)
	d.wantStored("&timezone=Asia/Tokyo&datestyle=German,DMY", cases)
}

func aDurationIsThatInterval(d database) {
	cases := []stored{
		{"interval", 1500 * time.Millisecond, "00:00:01.5"},
		{"interval", -36*time.Hour - time.Microsecond, "-1 days -12:00:00.000001"},
		{"interval", -time.Minute, "-00:01:00"},
		{"interval", time.Duration(math.MinInt64), "-106751 days -23:47:16.854776"},
		{"interval day", 48 * time.Hour, "2 days"},
		{"interval", "7d", "7 days"},
		{"interval", "-1h30m", "-01:30:00"},
		{"interval", "2000ns", "00:00:00.000002"},
		{"interval", "1 month 2 hours", "1 mon 02:00:00"},
		{"interval", "PT90S", "00:01:30"},
		{"interval", "01:30:00", "01:30:00"},
		{"interval", 0, "00:00:00"},
		{"interval[]", []any{time.Second, "1w"}, `{00:00:01,"7 days"}`},
		{"interval", 1500, refusal(`"1500ms"`)},
		{"interval", decimal("1.5"), refusal("has no unit")},
		{"interval", "90", refusal("has no unit")},
		{"interval[]", "{90}", refusal("has no unit")},
		{"interval", "soon", refusal("22007")},
	}
	d.wantStored("", cases)
	d.wantStored("&intervalstyle=sql_standard", cases)
}

func equalValuesAreOneKey(d database) {
	night := time.Date(2031, 5, 2, 0, 30, 0, 0, time.FixedZone("", 7200))
	d.sql("create table texts (k text primary key, v text); create table numbers (k numeric primary key, v text)")
	d.write(postgres.Bolt{Table: "texts", Key: []string{"k"}}, "k v", []any{1.5, 0}, []any{decimal("1.50"), decimal("1.50")}, []any{night.UTC(), 0}, []any{night, night})
	d.want("select * from texts order by k", "1.5|1.50 2031-05-01T22:30:00Z|2031-05-02T00:30:00+02:00")
	d.write(postgres.Bolt{Table: "numbers", Key: []string{"k"}}, "k v", []any{decimal("1.50"), "old"}, []any{1.5, "new"})
	d.want("select * from numbers", "1.50|new")

	d.sql("create table t (n int primary key, price numeric, prices jsonb, cash money)")
	for _, price := range []any{1.5, decimal("1.50")} {
		d.wantDead(d.write(postgres.Bolt{Table: "t"}, "n price prices cash", []any{1, price, []any{price}, 2.5e-7}), "")
	}
}

// releasedBatch is what 215fff7 stores for 1.0, 19.99, a time, RFC 3339 text and milliseconds.
const releasedBatch = "\x01\x00\x47" + `{"source":"rows","stream":"default","fields":["n","p","at","iso","ms"]}` +
	"\x3b\xcb\x3f\xf0\x00\x00\x00\x00\x00\x00\xcb\x40\x33\xfd\x70\xa3\xd7\x0a\x3d\xd6\xff\x00\x00\x00\x3c\xb92031-05-02T00:30:00+02:00\xcf\x00\x00\x01\xc2\xa1\xb3\xd9\x1c"

func aReleasedBatchIsWritten(d database) {
	d.sql("create table t (n int, p numeric, at timestamptz, iso timestamp, ms timestamp)")
	c, batch := d.prepare([]string{"n", "p", "at", "iso", "ms"}, nil)
	batch.Data = []byte(releasedBatch)
	if err := c.Commit(d.Context(), batch); err != nil {
		d.Fatal(err)
	}
	d.want("select * from t", "1|19.99|1970-01-01 00:01:00+00|2031-05-01 22:30:00|2031-05-02 00:30:01.5")
}
