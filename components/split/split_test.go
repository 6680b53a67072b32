package split_test

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/galestream/gale/components/split"
	"github.com/galestream/gale/job/jobtest"
)

func TestWordsAreThoseOfStringsFields(t *testing.T) {
	bolt, err := jobtest.UseBolt(split.Bolt{}, jobtest.From("lines", "line", "other"))
	if err != nil {
		t.Fatal(err)
	}
	defer bolt.Close()
	parts := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{
		" ", "\t", "\n", "\v", "\f", "\r", "\x1c", "\u0085", "\u00a0", "\u2003", "\u200b", "\u2028", "\u3000", "\x85", "\xa0", "\xe2\x80",
	}))
	rapid.Check(t, func(t *rapid.T) {
		line := strings.Join(rapid.SliceOf(parts).Draw(t, "parts"), "")
		err := bolt.Feed(line, 0).Wait()
		var words []string
		for _, e := range bolt.Take() {
			words = append(words, e.Values[0].(string))
		}
		if want := strings.Fields(line); err != nil || !slices.Equal(words, want) {
			t.Fatalf("got %q, %v; want %q", words, err, want)
		}
	})
}

func TestField(t *testing.T) {
	bolt, err := jobtest.UseBolt(split.Bolt{Field: "text"}, jobtest.From("a", "id", "text"), jobtest.From("b", "text"))
	if err != nil {
		t.Fatal(err)
	}
	defer bolt.Close()
	bolt.Feed("x", "one two")
	bolt.FeedFrom("b", "default", "three")
	if got := bolt.Take(); len(got) != 3 || got[0].Values[0] != "one" || got[2].Values[0] != "three" {
		t.Errorf("got %v", jobtest.Values(got))
	}
	if err := bolt.Feed("x", 7).Err(); err == nil || !strings.Contains(err.Error(), `field "text" holds an integer`) {
		t.Errorf("got %v", err)
	}
}

func TestRefusals(t *testing.T) {
	for want, input := range map[string]jobtest.Option{
		`with.field: unknown field "txt"; a emits ["text"]`: jobtest.From("a", "text"),
		"a emits no field": jobtest.From("a"),
	} {
		if _, err := jobtest.UseBolt(split.Bolt{Field: "txt"}, input); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
