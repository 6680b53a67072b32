package sink_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/galestream/gale/components/internal/sink"
)

func TestAWriteTimesOutOnlyWithoutProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, progressed, cancel := sink.WithProgress(t.Context(), time.Minute)
		defer cancel()
		for range 100 {
			time.Sleep(59 * time.Second)
			progressed()
		}
		last := time.Now()
		<-ctx.Done()
		if cause := context.Cause(ctx); time.Since(last) != time.Minute || !errors.Is(cause, context.DeadlineExceeded) {
			t.Errorf("it ended %v after the last progress: %v", time.Since(last), cause)
		}
	})
}
