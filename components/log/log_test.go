package log_test

import (
	"fmt"
	"log/slog"
	"math"
	"os"
	"strings"
	"testing"
	"unicode"

	"github.com/galestream/gale/components/internal/bolttest"
	"github.com/galestream/gale/components/log"
	"github.com/galestream/gale/job/jobtest"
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
