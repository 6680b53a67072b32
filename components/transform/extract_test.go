package transform_test

import (
	"testing"
	"time"

	"github.com/galestream/gale/components/internal/bolttest"
	"github.com/galestream/gale/components/transform"
	"github.com/galestream/gale/job/jobtest"
)

func TestExtractReadsValuesAsOtherReadersDo(t *testing.T) {
	d := bolttest.Open(t, transform.Extract{
		Pattern: `(?P<price>.*);(?P<n>.*);(?P<at>.*)`,
		Types:   map[string]transform.Type{"price": transform.Decimal, "n": transform.Int, "at": transform.Time},
	}, jobtest.From("a", "line"))
	wantEmit(t, d, d.Feed("19.99; 1.0 ;2030-01-31 12:00:00+0000"), "default", 19.99, int64(1), time.Date(2030, 1, 31, 12, 0, 0, 0, time.UTC))
	wantEmit(t, d, d.Feed(" ;;"), "default", nil, nil, nil)
	wantBad(t, d, d.Feed("0.1000000000000000055511151231257827021181583404541015625;;"), "is no decimal")
	wantBad(t, d, d.Feed("1;1.5;"), `group "n": "1.5" is not a whole number`)
	wantBad(t, d, d.Feed("1;1;1896091200"), "set unit: s")
}
