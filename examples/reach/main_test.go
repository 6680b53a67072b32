package main

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"testing"

	"github.com/galestream/gale/job/clustertest"
	"github.com/galestream/gale/job/local"
)

func plainReach(url string) int {
	reached := map[int64]bool{}
	for _, sharer := range sharersOf(url) {
		for _, follower := range followersOf(sharer) {
			reached[follower] = true
		}
	}
	return len(reached)
}

// wantReaches makes its calls at once, and one of them is for a URL that nobody shared.
func wantReaches(t *testing.T, call func(ctx context.Context, function, argument string) (string, error)) {
	var urls []string
	for i := 0; len(urls) < 5; i++ {
		if url := fmt.Sprintf("https://example.org/%d", i); len(urls) > 0 || len(sharersOf(url)) == 0 {
			urls = append(urls, url)
		}
	}
	var wg sync.WaitGroup
	for _, url := range urls {
		wg.Go(func() {
			if got, err := call(t.Context(), "reach", url); got != strconv.Itoa(plainReach(url)) {
				t.Errorf("the reach of %s is %q (error %v), not %d", url, got, err, plainReach(url))
			}
		})
	}
	wg.Wait()
}

func TestInOneProcess(t *testing.T) {
	top, err := build().Build()
	if err != nil {
		t.Fatal(err)
	}
	run := local.Start(t.Context(), top, local.Options{})
	wantReaches(t, run.Call)
	if _, err := run.Stop(); err != nil {
		t.Error(err)
	}
}

func TestOnACluster(t *testing.T) {
	c := clustertest.New(t, clustertest.Config{})
	if _, err := c.Submit(t.Context(), build()); err != nil {
		t.Fatal(err)
	}
	wantReaches(t, c.Call)
}
