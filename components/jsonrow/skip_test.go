package jsonrow

import (
	"encoding/json"
	"strings"
	"testing"
)

const everyForm = ` {"a" : [1, -0, 2.50, -3e+7, 4E2, true, false, null, {}, [ ], {"k":"é\u00Ef\n\\\"/"}], "a longer key":"and a longer text","":0 }` + "\r\n"

func checkSkip(t *testing.T, data []byte) {
	t.Helper()
	skipped := skipSpace(data, skipValue(data, skipSpace(data, 0), 0)) == len(data)
	tooDeep := strings.Count(string(data), "[")+strings.Count(string(data), "{") > maxSkipDepth
	if valid := json.Valid(data); skipped != valid && (skipped || !tooDeep) {
		t.Fatalf("%q: skipped is %v, and valid is %v", data, skipped, valid)
	}
}

func TestSkippingTakesExactlyWhatIsValid(t *testing.T) {
	for i := range len(everyForm) {
		checkSkip(t, []byte(everyForm[:i]))
		checkSkip(t, []byte(everyForm[:i]+everyForm[i+1:]))
		for c := range 256 {
			data := []byte(everyForm)
			data[i] = byte(c)
			checkSkip(t, data)
		}
	}
}

func TestAFieldIsFoundBesideOneThatNestsDeeply(t *testing.T) {
	deep := strings.Repeat("[", 2*maxSkipDepth) + strings.Repeat("]", 2*maxSkipDepth)
	if got, err := decode(t, `{"a":1,"z":`+deep+`,"b":2}`, "a", "b"); err != nil || got[0] != int64(1) || got[1] != int64(2) {
		t.Errorf("got %v, %v", got, err)
	}
}

func FuzzSkip(f *testing.F) {
	f.Add([]byte(everyForm))
	f.Fuzz(checkSkip)
}
