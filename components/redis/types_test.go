package redis_test

import (
	"strings"
	"testing"

	"github.com/galestream/gale/components/redis"
)

func TestEntriesTakeTheirDeclaredTypes(t *testing.T) {
	for format, entries := range map[string][][]any{
		"text": {{"n", "many"}, {"n", "007", "at", "2030-01-31 12:00:00", "code", "007"}, {"n", ""}},
		"json": {{"data", `{"n":"many"}`}, {"data", `{"n":7.0,"at":1896091200000,"code":"007"}`}, {"data", `{}`}},
	} {
		t.Run(format, func(t *testing.T) {
			s := newStore(t)
			for i, entry := range entries {
				s.do(append([]any{"xadd", "in", i + 1}, entry...)...)
			}
			d := s.spout(redis.Spout{Format: format, Fields: []string{"n", "at", "code"}, Types: map[string]string{"n": "int", "at": "time"}})
			s.wantEmits(d, "7 2030-01-31 12:00:00 +0000 UTC 007", "<nil> <nil> <nil>")
			s.same(len(d.Rejected()), 1)
			s.same(d.Rejected()[0].Raw, `{"n":"many"}`)
			s.same(d.Rejected()[0].Cause.Error(), `entry 1-0 of the stream in: field "n": "many" is not a number`)
		})
	}
}

func TestTypesAreCheckedAtSubmit(t *testing.T) {
	for _, format := range []string{"text", "json"} {
		s := redis.Spout{Stream: "in", Format: format, Fields: []string{"n"}, Types: map[string]string{"m": "int"}}
		s.URL.Text = "redis://127.0.0.1"
		if _, err := s.Declare(nil); err == nil || !strings.HasPrefix(err.Error(), `with.types: "m" is not among`) {
			t.Errorf("the format %s gave %v", format, err)
		}
	}
}
