package e2e

import (
	"regexp"
	"strings"
	"testing"
	"time"
)

// waitLimit bounds every wait. It is far longer than anything should take, as no test judges speed.
const waitLimit = time.Minute

// poll reports whether done came true in time.
func poll(done func() bool) bool {
	deadline := time.Now().Add(waitLimit)
	for pause := 10 * time.Millisecond; !done(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	if !poll(done) {
		t.Fatalf("gave up waiting for %s", what)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantText checks that text has every part.
func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

// wantLines checks that text has a whole line for each pattern, in order. A space stands for any number of them.
func wantLines(t *testing.T, text string, patterns ...string) {
	t.Helper()
	rest := text
	for _, pattern := range patterns {
		at := regexp.MustCompile(`(?m)^ *` + strings.ReplaceAll(pattern, " ", " +") + ` *$`).FindStringIndex(rest)
		if at == nil {
			t.Errorf("no line like %q, in its turn, in:\n%.4000s", pattern, text)
			return
		}
		rest = rest[at[1]:]
	}
}
