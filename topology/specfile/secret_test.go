package specfile_test

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/specfile"
)

type guarded struct {
	source   `json:"-"`
	Password topology.Secret            `json:"password" doc:"Opens it"`
	Headers  map[string]topology.Secret `json:"headers"`
	Retries  []struct {
		After *topology.Duration `json:"after" doc:"A wait"`
	} `json:"retries"`
}

func (guarded) About() string { return "Guards." }

var guardedCatalog = specfile.Catalog{Spouts: map[string]func() topology.SpoutType{"source": func() topology.SpoutType { return new(guarded) }}}

func TestASecretIsReadFromWhereItIsAndSealedIfInline(t *testing.T) {
	file := filepath.Join(t.TempDir(), "password")
	if err := os.WriteFile(file, []byte("\ufeff007 \r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PASSWORD", "007")
	for _, c := range []struct {
		written, want string
		sealed        bool
	}{{"007", "007", true}, {"1e3", "1e3", true}, {`"{env: X}"`, "{env: X}", true}, {`{literal: "${PW}"}`, "${PW}", true}, {"{env: PASSWORD}", "007", false}, {fmt.Sprintf("{file: %q}", file), "007 ", false}, {"", "", false}} {
		top, err := guardedCatalog.Load(parse(t, withSource("{password: "+c.written+"}")).Spec)
		if err != nil {
			t.Fatal(err)
		}
		settings := top.Code.Spouts["in"].(*guarded)
		if got, err := settings.Password.Reveal(); got != c.want || err != nil {
			t.Errorf("%s gave %q, %v", c.written, got, err)
		}
		if shown := fmt.Sprintf("%v %+[1]v %#[1]v", settings); c.sealed && strings.Contains(shown, c.want) {
			t.Errorf("%s is printed: %s", c.written, shown)
		}
		err = guardedCatalog.Seal(top.Spec, func([]byte) []byte { return []byte("sealed") })
		if in := top.Spec.Spouts[0]; err != nil || (in.Sealed != nil) != c.sealed || (in.With == nil) != c.sealed {
			t.Errorf("%s is stored as %q and %q, %v", c.written, in.With, in.Sealed, err)
		}
	}
}

func TestAMisplacedSecretIsRefusedAndNotQuoted(t *testing.T) {
	for with, want := range map[string]string{
		"{password: {hunter2}}":              "expected {env: NAME}",
		"{password: [hunter2]}":              "expected {env: NAME}",
		"{password: {text: hunter2}}":        "expected {env: NAME}",
		"{password:hunter2}":                 `after "password" needs a space`,
		"{headers: {Authorization: }}":       "has no value",
		"{headers: {Authorization:hunter2}}": "has no value",
		"{password: {env: A, file: /a}}":     "not both",
		"{password: {file: a}}":              "must be absolute",
		`{headers: "Authorization hunter2"}`: "expected keys and values",
	} {
		if _, err := guardedCatalog.Load(parse(t, withSource(with)).Spec); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gave %v", with, err)
		}
	}
	if _, err := specfile.Parse([]byte(withSource("{}\n  sealed: [1]"))); err == nil || !strings.Contains(err.Error(), "unknown key") {
		t.Errorf("sealed settings in a file gave %v", err)
	}
	if _, err := (topology.Secret{Env: "NOT_SET_ANYWHERE"}).Reveal(); err == nil || !strings.Contains(err.Error(), "NOT_SET_ANYWHERE") {
		t.Errorf("a missing variable gave %v", err)
	}
}

func TestAManualIsReadFromTheSettings(t *testing.T) {
	want := specfile.Manual{Type: "source", Kind: "spout", About: "Guards.", Settings: []specfile.Setting{
		{Key: "password", Type: "secret", Doc: "Opens it"}, {Key: "headers", Type: "secret by name"},
		{Key: "retries", Type: "list of keys"}, {Key: "retries[].after", Type: "duration", Doc: "A wait"},
	}}
	if got := guardedCatalog.Manuals(); !reflect.DeepEqual(got, []specfile.Manual{want}) {
		t.Errorf("got %+v", got)
	}
}
