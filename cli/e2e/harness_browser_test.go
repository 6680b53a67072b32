package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
)

// browser is a tab of a headless Chromium.
type browser struct {
	t   *testing.T
	ctx context.Context
}

// newBrowser skips the test unless TEST_ALL is 1. The test fails if a page throws, or does what its policy forbids.
func newBrowser(t *testing.T) browser {
	t.Helper()
	if os.Getenv("TEST_ALL") != "1" {
		t.Skip("this needs Chromium; run `make test-all`")
	}
	path, err := exec.LookPath("chromium")
	check(t, err)
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WindowSize(1440, 1000), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(allocator)
	done := make(chan struct{})
	t.Cleanup(func() {
		closeTab()
		stop()
		<-done
	})
	messages := chromedp.Console(ctx)
	go func() {
		defer close(done)
		for m, err := range messages {
			if err != nil {
				return
			}
			if m.IsException() || strings.Contains(m.Text, "Content Security Policy") {
				t.Errorf("in the browser: %v (%s:%d)", m, m.URL, m.Line+1)
			}
		}
	}()
	check(t, chromedp.Do(ctx))
	return browser{t, ctx}
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, waitLimit)
	defer cancel()
	check(b.t, chromedp.Do(ctx, steps...))
}

func tryScript[T any](b browser, script string) (T, error) {
	ctx, cancel := context.WithTimeout(b.ctx, waitLimit)
	defer cancel()
	return chromedp.Run(ctx, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise))
}

// evaluate returns the value of a script in the page, or that of its promise.
func evaluate[T any](b browser, script string) T {
	b.t.Helper()
	value, err := tryScript[T](b, script)
	check(b.t, err)
	return value
}

// visit goes to an address, which may differ from the last only in its fragment.
func (b browser) visit(url string) {
	b.t.Helper()
	evaluate[bool](b, fmt.Sprintf("location.assign(%q), true", url))
}

// until waits for an expression to be true.
func (b browser) until(condition string) {
	b.t.Helper()
	var err error
	if !poll(func() (met bool) {
		met, err = tryScript[bool](b, "Boolean("+condition+")")
		return met
	}) {
		b.t.Fatalf("gave up waiting for %s (error %v); the page says:\n%s", condition, err, evaluate[string](b, "document.body.innerText"))
	}
}

// finding is an expression for the first visible element that matches a selector and whose text matches a pattern.
func finding(selector, pattern string) string {
	return fmt.Sprintf("[...document.querySelectorAll(%q)].find(e => e.checkVisibility() && new RegExp(%q, 's').test(e.textContent))", selector, pattern)
}

func (b browser) shows(selector, pattern string) {
	b.t.Helper()
	b.until(finding(selector, pattern))
}

func (b browser) lacks(selector, pattern string) {
	b.t.Helper()
	b.until("!" + finding(selector, pattern))
}

// press focuses an element and hits Enter, so it fails on what a keyboard cannot use.
func (b browser) press(selector, pattern string) {
	b.t.Helper()
	b.until("(e => e && (e.focus(), e === document.activeElement))(" + finding(selector, pattern) + ")")
	b.do(chromedp.KeyEvent("\r"))
}

// fill replaces the text of a field.
func (b browser) fill(selector, text string) {
	b.t.Helper()
	b.until(fmt.Sprintf("(e => e && (e.focus(), e.select(), document.execCommand('insertText', false, %q)))(%s)", text, finding(selector, "")))
}
