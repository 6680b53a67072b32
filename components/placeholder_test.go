package components_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/galestream/gale/components"
	"github.com/galestream/gale/components/file"
	"github.com/galestream/gale/components/kafka"
	"github.com/galestream/gale/components/sequence"
	"github.com/galestream/gale/components/tlsconfig"
	"github.com/galestream/gale/components/web"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/specfile"
)

// acceptOne accepts a spec with one component of a type. A bolt reads the field n.
func acceptOne(t *testing.T, kind, name, with string) error {
	t.Helper()
	text := fmt.Sprintf("name: a\nspouts:\n- {id: it, type: %s, with: %s}", name, with)
	if kind == "bolt" {
		text = fmt.Sprintf("name: a\nspouts: [{id: in, type: sequence}]\nbolts:\n- {id: it, type: %s, with: %s, inputs: [{from: in, grouping: global}]}", name, with)
	}
	f, err := specfile.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	_, err = components.Catalog().Accept(f)
	return err
}

// placeKey matches the keys of the settings that name a place. If a new one fails the test, give it a place tag.
var placeKey = regexp.MustCompile(`^(?:\w+\.)?(?:url|endpoint|brokers|server_name|user|topics?|group|tables?|schema|stream|hash|bucket|name|function|headers)$`)

func TestEverySettingThatNamesAPlaceRefusesAPlaceholder(t *testing.T) {
	for _, m := range components.Catalog().Manuals() {
		for _, s := range m.Settings {
			if !strings.Contains(s.Type, "path") && !placeKey.MatchString(s.Key) {
				continue
			}
			for _, written := range []string{"${day}", "${params.day}", "{{ .day }}", "%{day}", "%Y/%m", "$HOME"} {
				with := fmt.Sprintf(`"/a/%s"`, written)
				if strings.HasPrefix(s.Type, "list of") {
					with = "[" + with + "]"
				} else if strings.HasSuffix(s.Type, "by name") {
					with = "{X-Day: " + with + "}"
				}
				with = "{" + strings.ReplaceAll(s.Key, ".", ": {") + ": " + with + strings.Repeat("}", 1+strings.Count(s.Key, "."))
				err := acceptOne(t, m.Kind, m.Type, with)
				if got := fmt.Sprint(err); !strings.Contains(got, "with."+s.Key) || !strings.Contains(got, "does not expand") || specfile.LineOf(err) == 0 {
					t.Errorf("%s %s with %s: got %v", m.Type, m.Kind, with, err)
				}
			}
		}
	}
}

func TestBracesStayOrdinaryWhereTheyWere(t *testing.T) {
	for _, c := range [][3]string{
		{"bolt", "redis", `{url: "redis://h", hash: "user:{n}"}`},
		{"bolt", "redis", `{url: "redis://h", stream: "{{shop}}:{{{n}}}"}`},
		{"bolt", "redis", `{url: "redis://h", hash: {literal: "price:${n}"}}`},
		{"spout", "redis", `{url: "redis://h", password: "${a}{b}%Y", stream: "{shop}:orders", fields: [a]}`},
		{"bolt", "extract", `{pattern: '^(?P<year>\d{4})\${day}%Y$'}`},
		{"bolt", "filter", `{where: 'string(n) != "${day}{day}%Y"'}`},
		{"bolt", "shell", `{command: [sh, -c, 'cd ~/$X; awk "{print}" ${HOME}/%Y'], env: {FORMAT: "%Y {message}"}, conf: {to: "out/{day}"}}`},
		{"bolt", "webhook", `{url: "http://h/a%20b/%C3%A9?$top=1", headers: {X-Meta: '{"a":1}', X-Raw: {literal: "{day}"}}}`},
		{"bolt", "postgres", `{url: "postgres://u:p%7Ba%7D$X@h/db", table: orders$2026}`},
		{"spout", "http", `{name: in, token: "s3{cr}et$HOME"}`},
		{"bolt", "file", `{dir: {literal: "/out/{day}"}}`},
	} {
		if err := acceptOne(t, c[0], c[1], c[2]); err != nil {
			t.Errorf("%q: %v", c, err)
		}
	}
}

func TestTheMessageSaysWhatToDoAndKeepsSecrets(t *testing.T) {
	for _, c := range [][3]string{
		{"file", `{dir: "out/{day}"}`, `line 4: bolts[0].with.dir: "out/{day}" has the placeholder "{day}", which this setting does not expand; write the path in full. If the text is meant as it is, write {literal: 'TEXT'}`},
		{"file", `{dir: ~/out}`, `has the placeholder "~"`},
		{"redis", `{url: "redis://h", hash: "user:${n}"}`, "write {field} for a field's value"},
		{"webhook", `{url: "http://h/hunter2/{hunter2}"}`, "with.url: it has a placeholder like {NAME}"},
		{"webhook", `{url: "http://h", headers: {Authorization: "hunter2 ${TOKEN}"}}`, "{env: NAME}"},
		{"webhook", `{url: {env: $hunter2}}`, "with.url.env: it has a placeholder like $NAME"},
		{"webhook", `{url: {file: "/run/${ENV}/url"}}`, "with.url.file"},
		{"postgres", `{url: "postgres://h/db", table: t, password: "${DB_PASSWORD}"}`, "with.password"},
	} {
		if got := fmt.Sprint(acceptOne(t, "bolt", c[0], c[1])); !strings.Contains(got, c[2]) || strings.Contains(got, "hunter2") {
			t.Errorf("%s: got %s, want %s", c[1], got, c[2])
		}
	}
}

func TestTheBuilderRefusesAPlaceholderUnlessItIsLiteral(t *testing.T) {
	build := func(bolt topology.BoltType, literal ...string) error {
		b := topology.New("a")
		b.UseSpout("in", sequence.Spout{})
		b.UseBolt("out", bolt).Shuffle("in").Literal(literal...)
		_, err := b.Build()
		return err
	}
	for key, bolt := range map[string]topology.BoltType{
		"dir":           file.Bolt{Dir: "out/{day}"},
		"brokers[1]":    &kafka.Bolt{Brokers: []string{"a:9092", "${HOST}:9092"}, Topic: "t"},
		"tls.ca":        kafka.Bolt{Brokers: []string{"a:9092"}, Topic: "t", TLS: &tlsconfig.Settings{CA: "~/ca.pem"}},
		"headers.X-Day": web.Webhook{URL: topology.Secret{Text: "http://h"}, Headers: map[string]topology.Secret{"X-Day": {Text: "{{day}}"}}},
	} {
		got := fmt.Sprint(build(bolt))
		if !strings.HasPrefix(got, `bolt "out".with.`+key+":") || !strings.Contains(got, fmt.Sprintf("call Literal(%q)", key)) {
			t.Errorf("%s: got %s", key, got)
		}
		if err := build(bolt, key); err != nil {
			t.Errorf("%s: %v", key, err)
		}
	}

	b := topology.New("a")
	b.UseSpout("in", file.Spout{Path: "in/%Y/*.csv"})
	if _, err := b.Build(); !strings.HasPrefix(fmt.Sprint(err), `spout "in".with.path:`) {
		t.Errorf("got %v", err)
	}

	workDir := filepath.Join(t.TempDir(), "{work}")
	if err := os.Mkdir(workDir, 0o755); err != nil {
		t.Fatal(err)
	}
	t.Chdir(workDir)
	if err := build(file.Bolt{Dir: topology.Path(workDir + "/out")}); err != nil {
		t.Errorf("the working directory counted: %v", err)
	}
	if build(file.Bolt{Dir: topology.Path(workDir + "/{day}")}) == nil {
		t.Error("a placeholder under the working directory was accepted")
	}
}
