package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAReleasesFloatAndTimeKeysMatchDecimalsAndOffsets(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	archive, err := filepath.Abs(releasedDir + "/keys/215fff7.tar.gz")
	check(t, err)
	sh.startProgram("tar", "-xzf", archive).exits(0)
	check(t, build(releasedDir+"/keys", sh.path("job")))

	// Each order comes again, for the other side of the join, and with its day at another offset.
	stored, err := os.ReadFile(sh.path("keys/orders.jsonl"))
	check(t, err)
	again := strings.NewReplacer("000}", "001}", "00:00:00+02:00", "03:45:00+05:45", "19.99", "19.990").Replace(string(stored))
	sh.write("keys/orders.jsonl", string(stored)+again)
	sh.with("RELEASED_DIR="+sh.path("keys"), "GALE_STATE_DIR=state").startProgram(sh.path("job"), "keys").exits(0)

	var got, want []string
	for _, r := range records[struct{ Row string }](t, sh.path("keys/out")) {
		got = append(got, r.Row)
	}
	results := func(field string, key any, orders int, sum float64) {
		want = append(want,
			fmt.Sprintf("count-%s %v %d.00", field, key, orders), fmt.Sprintf("count-%s %v %d.00", field, key, 2*orders),
			fmt.Sprintf("window-%s %v %d.00 %.2f", field, key, 2*orders, 2*sum), fmt.Sprintf("own-%s %v %.2f", field, key, 2*sum))
	}
	prices, total := []float64{1.5, 19.99, 0.1, 2, -7.25, 1e-7, 1234567.891}, 0.0
	for _, price := range prices {
		results("price", price, 1, price)
		want = append(want, fmt.Sprint("join ", price))
		total += price
	}
	results("day", "2026-06-30 22:00:00 +0000 UTC", len(prices), total)
	wantSame(t, "the results", got, want)
}
