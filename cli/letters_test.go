package cli

import (
	"strings"
	"testing"
)

func TestALettersValuesAreNotCutInsideANumber(t *testing.T) {
	start := `{"a":"` + strings.Repeat("é", 85) + `","n":`
	for whole, want := range map[string]string{
		`{"n":1.50}`:                     `{"n":1.50}`,
		start + `1234567.890}`:           start + `1234567.890}`,
		start + `1234567.890,"z":false}`: start + `1234567.890…`,
	} {
		if got := shortened(whole); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
