package window

import (
	"testing"

	"github.com/galestream/gale/topology/value"
)

func FuzzTextThatIsATimeIsRankedAsOne(f *testing.F) {
	for _, seed := range []string{
		"2025-03-01", " 2025/3/1 9:00", "20250301T090000Z", "2025-03-01T09:00:00.123456789+01:00[America/Argentina/Buenos_Aires]",
		"01/Mar/2025:09:00:00 -0700", "01 Mar 25 09:00 GMT", "Sat Mar  1 09:00:00 2025", "Saturday, 01-Mar-25 09:00:00 UTC", "1,234.50", "",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, word string) {
		misleading(word)
		text := value.OfText([]byte(word))
		_, isNumber := text.Number()
		_, err := new(value.TimeParser).Parse(text)
		if isTime := err == nil && !isNumber; len(word) <= maxShortText && isTime != (meaningOf(text).Kind() == value.KindTime) {
			t.Errorf("%q is ranked as %s, but parses with the error %v", word, meaningOf(text).Kind(), err)
		}
	})
}
