package e2e

import (
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// uiWatchedSpec has markup in its tuples, a key that one task gets all of, and a line that cannot be parsed.
const uiWatchedSpec = `
workers: 2
config: {max_attempts: 1}
spouts:
  - {id: numbers, type: sequence, with: {rate: 100}}
  - {id: lines, type: file, with: {path: lines.txt}}
bolts:
  - {id: tag, type: map, with: {fields: [{name: text, expr: '"` + markup + `"'}]}, inputs: [{from: numbers}]}
  - {id: count, type: count, parallelism: 3, inputs: [{from: tag, grouping: fields, fields: [text]}]}
  - {id: print, type: log, inputs: [{from: count}]}
  - {id: parse, type: map, with: {fields: [{name: n, expr: int(line)}]}, inputs: [{from: lines}]}
`

func TestUIShowsATopologyAtWork(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	c := sharedCluster(t)
	c.write("lines.txt", strings.Repeat("1\n", 50)+markup+"\n"+strings.Repeat("2\n", 50))
	j, text := c.submit(uiWatchedSpec), regexp.QuoteMeta(markup)
	showsAsText := func(selector, pattern string) {
		t.Helper()
		b.shows(selector, pattern)
		b.until("!window.injected")
	}

	b.visit(linkFor(c))
	b.shows("[aria-label=Topologies] tr", j.name+`active[1-9][\d.]*/s`)
	b.shows(".timeline li", j.name)
	b.press("td a", j.name)
	b.shows("[data-link='tag count'] .rate", `^[1-9][\d.]*/s`)
	b.shows("[data-component=count]", `\d+% (idle|busy|blocked)`)
	b.shows("[aria-label=Diagnosis]", "count has a hot key.*"+text)
	for _, chart := range []string{"Throughput", "Latency", "Checkpoints"} {
		b.until(`document.querySelector("[aria-label=` + chart + `] .line").getAttribute("d").includes("L")`)
	}

	b.press("[data-component=count]", "")
	b.until(`document.querySelectorAll("[aria-label=Tasks] tbody tr").length === 3`)
	b.shows("[aria-label=Tasks] tr", "100%skew")
	b.press("[data-component=tag]", "")
	b.press("[role=tab]", "Tasks")
	b.do(chromedp.KeyEvent(kb.ArrowRight))
	b.until(finding("[aria-label=Tuples]", "") + " || " + finding("button", "Sample again") + ".click()")
	showsAsText("[aria-label=Tuples] td", "text.*"+text)

	b.press("[data-component=parse]", "")
	b.press("[role=tab]", "Errors")
	showsAsText("[aria-label=Errors] tr", "parse.*"+text)
	b.press("[data-component=print]", "")
	b.shows("#panel", "No errors")
	b.press("[role=tab]", "Logs")
	showsAsText(".log .entry", text)

	b.do(chromedp.Reload())
	b.shows("[aria-selected=true]", "Logs")
	b.press("[role=tab]", "Dead letters")
	showsAsText("[aria-label='Dead letters'] td", "line.*"+text)
	b.press("button", "Discard all")
	b.press("dialog button", "Discard")
	b.shows("#panel", "No dead letters")

	const background = "getComputedStyle(document.body).backgroundColor"
	before := evaluate[string](b, background)
	b.press("#theme", "")
	b.until(background + " !== '" + before + "'")

	halted := c.submit(strings.Replace(uiWatchedSpec, "max_attempts: 1", "max_attempts: 1, on_failure: halt", 1))
	b.press("nav a", "Cluster")
	showsAsText("[aria-label=Topologies] tr", halted.name+"failed.*"+text)

	uiCheckLayout(t, b)
}
