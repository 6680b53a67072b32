package log_test

import (
	"fmt"
	"log/slog"
	"math"
	"os"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/galestream/gale/components/internal/bolttest"
	"github.com/galestream/gale/components/log"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology/value"
)

func TestEveryValueIsOneInertLine(t *testing.T) {
	const hostile = "\x1b[2J\r\n\x7f\u009b\u202e\xff"
	var output strings.Builder
	d := bolttest.Open(t, log.Bolt{}, jobtest.From("in", "v\x1b"), jobtest.Logger(slog.New(slog.NewTextHandler(&output, nil))))
	for _, value := range []any{hostile, "\x7f", []byte(hostile), map[string]any{hostile: []any{hostile}}, math.NaN(), strings.Repeat("é", 1<<20)} {
		output.Reset()
		err := d.Feed(value).Err()
		line, ok := strings.CutSuffix(output.String(), "\n")
		if err != nil || !ok || len(line) > 17<<10 || strings.ContainsFunc(line, func(r rune) bool { return !unicode.IsPrint(r) }) {
			t.Errorf("printed %.200q, with the error %v", line, err)
		}
	}
}

func TestDecimalsAndTimesArePrintedAsTheyAre(t *testing.T) {
	var output strings.Builder
	d := bolttest.Open(t, log.Bolt{}, jobtest.From("in", "price", "at", "list"), jobtest.Logger(slog.New(slog.NewTextHandler(&output, nil))))
	price := value.NewDecimal(9007199254740993010, 3)
	d.Feed(price, time.Unix(0, 0).In(value.FixedZone(-3600)), []any{price, math.NaN()})
	const want = `in.price=9007199254740993.010 in.at=1969-12-31T23:00:00-01:00 in.list="[9007199254740993.010 NaN]"`
	if !strings.Contains(output.String(), want) {
		t.Errorf("printed %s", &output)
	}
}

func ExampleBolt() {
	fieldsOnly := &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if !strings.HasPrefix(a.Key, "orders.") {
			return slog.Attr{}
		}
		return a
	}}
	d, err := jobtest.UseBolt(log.Bolt{}, jobtest.From("orders", "id", "note", "sizes"), jobtest.Logger(slog.New(slog.NewTextHandler(os.Stdout, fieldsOnly))))
	if err != nil {
		fmt.Println(err)
		return
	}
	defer d.Close()
	d.Feed(7, "two\nlines", []int{1, 2})
	// Output: orders.id=7 orders.note="two\nlines" orders.sizes=[1,2]
}
