package e2e

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/galestream/gale/api/types"
)

const (
	widePrice = "12345678901234567890.1234567890"
	nepalNoon = "2026-07-01T12:00:00+05:45"
	// pricesSpec fails every record at picky, until an update takes out the call of int.
	pricesSpec = `
workers: 2
config: {max_attempts: 1, checkpoint_interval: 100ms}
spouts:
  - {id: orders, type: file, with: {path: orders.jsonl, format: jsonl, fields: [price, fee, at, note], types: {at: time}, follow: true}}
bolts:
  - {id: count, type: count, parallelism: 2, inputs: [{from: orders, grouping: fields, fields: [price, fee, at]}]}
  - {id: counts, type: file, with: {dir: counts}, inputs: [{from: count}]}
  - {id: picky, type: filter, with: {where: int(note) != nil}, inputs: [{from: orders}]}
  - {id: out, type: file, with: {dir: out}, inputs: [{from: picky}]}
`
	priceFields = `"price":` + widePrice + `,"fee":1.50,"at":"` + nepalNoon + `"`
	priceOrder  = "{" + priceFields + `,"note":"x"}` + "\n"
)

func (c cluster) submitPrices() job {
	c.write("orders.jsonl", priceOrder)
	j := c.submit(pricesSpec)
	j.await("a dead letter", func(s types.Topology) bool { return s.DeadLetters == 1 })
	return j
}

func TestDigitsAndOffsetsLastThroughLettersStateAndARescale(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	j := c.submitPrices()
	wantIn := func(text string, wanted ...string) {
		t.Helper()
		for _, want := range wanted {
			if !strings.Contains(text, want) {
				t.Errorf("there is no %s in %s", want, text)
			}
		}
	}
	wantIn(c.ok("dead-letters", j.name, "--json"), widePrice, "1.50", nepalNoon)
	wantIn(c.ok("dead-letters", j.name), widePrice, "1.50", nepalNoon)
	wantIn(c.ok("state", "get", j.name, "count", widePrice+"00", "1.5", "2026-07-01 06:15:00", "--json"), `"live": true`)

	// The key comes again in another spelling, at another task.
	c.ok("update", j.name, c.write("fixed.yaml", strings.NewReplacer("int(note)", "note", "parallelism: 2", "parallelism: 3").Replace("name: "+j.name+pricesSpec)))
	c.ok("dead-letters", j.name, "--replay")
	appendToFile(t, c.path("orders.jsonl"), strings.NewReplacer("1.50", "1.5", nepalNoon, "2026-07-01T06:15:00Z").Replace(priceOrder))
	j.await("the second count", func(types.Topology) bool { return strings.Contains(published(c.path("counts")), `"count":2`) })
	c.ok("kill", j.name)
	j.awaitStatus(types.Killed)
	wantIn(published(c.path("counts")), "{"+priceFields+`,"count":1}`, "{"+priceFields+`,"count":2}`)
	wantIn(published(c.path("out")), priceOrder)
	wantIn(c.ok("state", "get", j.name, "count", widePrice, "1.50", nepalNoon), "2")
}

func TestUIShowsEveryDigitOfALetter(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	c := sharedCluster(t)
	j := c.submitPrices()
	b.visit(linkFor(c))
	b.press("td a", j.name)
	b.press("[role=tab]", "Dead letters")
	b.shows("[aria-label='Dead letters'] td", regexp.QuoteMeta(nepalNoon)+`.*fee 1\.50.*price `+regexp.QuoteMeta(widePrice))
}

// published returns the text of the files that a file bolt has put in a folder.
func published(dir string) (text string) {
	paths, _ := filepath.Glob(dir + "/*.jsonl")
	for _, path := range paths {
		text += contents(path)
	}
	return text
}
