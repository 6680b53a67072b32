package placeholder

import (
	"net/url"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestEverySpellingIsFoundWhereverItIsNotOrdinary(t *testing.T) {
	ordinary := map[Kind]string{Key: "{day} {.day} {yyyy-MM-dd} {año}", Template: "{day} {.day} {yyyy-MM-dd} {año} {{day}}", URL: "$day", Header: "$day <day>"}
	for _, written := range []string{
		"{day}", "{.day}", "{año}", "{yyyy-MM-dd}", "${day}", "${ENV}", "${params.day}", "${DAY:-today}", "${{ env.DAY }}", "{{day}}", "{{ .day }}", "{{.Day}}",
		"{{ ds }}", "%{day}", "%{+YYYY.MM.dd}", "%{[host][name]}", "$(date +%F)", "$HOME", "$day", "%Y", "%m", "%d", "%H", "%-d", "%F", "%s",
		"%(day)s", "%DATE%", "%USERPROFILE%", "<day>",
	} {
		for _, kind := range []Kind{Path, Glob, Name, Key, Template, URL, Header} {
			want := written
			if strings.Contains(" "+ordinary[kind]+" ", " "+written+" ") {
				want = ""
			}
			for _, text := range []string{written, "out/" + written, "events_" + written + ".log", written + "/x"} {
				if _, got := find(kind, text); (got == "") != (want == "") || !strings.Contains(want, got) {
					t.Errorf("%s %q: found %q, want %q", kind, text, got, want)
				}
			}
		}
	}
}

func TestWhatIsFound(t *testing.T) {
	for _, c := range []struct {
		kind       Kind
		text, want string
	}{
		{Path, "~", "~"},
		{Path, "~/out", "~"},
		{Glob, "~ann/*.csv", "~ann"},
		{Glob, "in/*.{csv,tsv}", "{csv,tsv}"},
		{Path, "out/%Y%m%d", "%Y"},
		{Path, "out/{}", "{}"},
		{Path, "./~/out", ""},
		{Path, "/mnt/PROGRA~1/~$book.xlsx", "$book"},
		{Path, "/mnt/c$/100%done/50% off/My%20Files/caf%C3%A9", ""},
		{Path, "/data/{3F2504E0-4F89-11D3-9A0C-0305E82C3301}/day=2026-07-01", ""},
		{Glob, `in/\{raw\}/[{]a[}]/[$%]*.csv`, ""},
		{Name, "orders$archive", ""},
		{Name, "$ConnectionString", ""},
		{Name, "$Default", ""},
		{Name, "$DefaultTopic", "$DefaultTopic"},
		{Name, "[fe80::1%eth0]:9092", ""},
		{Key, "{shop:1}:orders", ""},
		{Path, "out/#{day}", "{day}"},
		{Template, "USER#{id}", ""},
		{Template, "{{{user}}}:{{cart}}:{id}", ""},
		{URL, `https://h/a%20b/%E2%82%AC?q={"a":{"b":1}}&m=up{job="x"}&t=cs.{a,b}&$filter=x&e=%d0%b4`, ""},
		{URL, "https://h/~ann/$metadata", ""},
		{URL, "postgres://ann:p{a}$SS%Y@h/db?password=${x}y", ""},
		{URL, "postgres://ann:${PGPASSWORD}@h/db", "${PGPASSWORD}"},
		{URL, `host=h password=x!$AB-{q} sslpassword = 'a\' {b}' dbname=d`, ""},
		{URL, "password='${PGPASSWORD}' host=h", "${PGPASSWORD}"},
		{URL, "password=x host=${HOST}", "${HOST}"},
		{URL, "postgres://${USER}:pw@h/db", "${USER}"},
		{URL, "http://h:8080/{day}?to=a@b", "{day}"},
		{Header, `{"source":"gale"}`, ""},
		{Header, "$2a$10$AB.cd", ""},
		{Header, "Bearer $TOKEN", "$TOKEN"},
		{Password, "{day}${x}%Y$HOME{{a}}", ""},
		{Password, "${DB_PASSWORD}", "${DB_PASSWORD}"},
		{Password, "${params.password}", "${params.password}"},
		{"", "{day}", ""},
	} {
		if _, got := find(c.kind, c.text); got != c.want {
			t.Errorf("%s %q: found %q, want %q", c.kind, c.text, got, c.want)
		}
	}
}

func TestAPercentEncodedURLHoldsNoPlaceholder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		encoded := url.QueryEscape(rapid.String().Draw(t, "text"))
		for _, text := range []string{encoded, strings.ToLower(encoded)} {
			if _, found := find(URL, "https://h/"+text+"?q="+text); found != "" {
				t.Errorf("found %q in %q", found, text)
			}
		}
	})
}
