package expression

import (
	"strings"
	"testing"
	"time"

	"github.com/galestream/gale/topology/value"
)

var mixed = over(map[string]any{
	"code": "200", "n": int64(200), "price": "19.90", "flag": "TRUE", "ts": "2031-07-01 22:30:00+02", "ms": int64(1940704200000), "none": nil,
	"at": time.Date(2031, 7, 1, 20, 30, 0, 0, time.UTC), "d": 90 * time.Second, "spans": []any{map[string]any{"d": time.Second}},
})

func TestAComparisonThatOnlyItsKindsWouldDecideIsAnError(t *testing.T) {
	for _, text := range []string{
		`code == 200`, `200 != code`, `n == "200"`, `n == code`, `price == 19.9`, `code in [200, 201]`, `n not in ["200"]`, `code in 200..299`, `any([code], # == n)`,
		`flag == true`, `at == ts`, `ts in [at]`, `at != "2031-07-01T20:30:00Z"`, `at == ms`, `d == "1m30s"`, `at.Weekday() in ["Tuesday"]`, `at.Month() == "July"`,
		`code == "" || code == 200`, `code == 200 && price != "200"`, `b"200" == n`, `code > 1`, `at > "2031-01-01"`,
	} {
		wantErrors(t, mixed, map[string]string{text: "give the field a type with types"})
	}
	wantValues(t, mixed, map[string]string{
		`[code == 404, code in [404], code in 400..499, n == "", n != "NA", at == "", at == "2020-01-01", flag == false, none == 0, code == "200.0"]`: `[false,false,false,false,true,false,false,false,false,false]`,
		`[code in [200, "200"], code == 200 || code == "200", n != "200" && n != 200, flag == true || flag == "true", decimal(code) == 200]`:          `[true,true,false,false,true]`,
	})
}

func TestADurationThatTheExpressionMadeIsNotComparedWithANumber(t *testing.T) {
	wantErrors(t, mixed, map[string]string{`at - date("2031-07-01") > 3600`: "has no unit", `n < duration("1s")`: "has no unit"})
	wantValues(t, mixed, map[string]string{`at - at >= 0`: `true`, `d * 2 > 1e9`: `true`, `d > duration("1s")`: `true`, `all(spans, .d == 1000000000)`: `true`})
}

func TestAComparisonOfKnownKindsIsRefusedAtOnce(t *testing.T) {
	types := map[string]value.Type{"code": value.TypeText, "n": value.TypeInt, "price": value.TypeDecimal, "at": value.TypeTime}
	for text, want := range map[string]string{
		`code == 200`: "text and a number", `1.5 < code`: "a number and text", `code not in [1, 2]`: "text and a number", `code in 1..2`: "text and a number",
		`code == true`: "text and a boolean", `at >= "2031-01-01"`: "a time and text", `n != code`: "a number and text",
		`n == price && n in 1..2 && code != nil && other == 1 && code in [1, "1"] && code in [] && code in other`: "",
		`code == 1 || code == "1" || int(code) > 1 || at > date("2031-01-01")`:                                    "",
	} {
		e, err := Compile(text, []string{"code", "n", "price", "at", "other"})
		if err != nil {
			t.Fatal(err)
		}
		if err := e.CheckTypes(types); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v; want %q", text, err, want)
		}
	}
}
