package blob

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"
)

func TestASlowTransferGoesOnAndASilentOneEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		ctx, guard := unlessStalled(t.Context(), stallLimit)
		defer guard.stop()
		content, sender := io.Pipe()
		context.AfterFunc(ctx, func() { sender.CloseWithError(context.Cause(ctx)) })
		go func() {
			for range 10 {
				time.Sleep(stallLimit / 2)
				_, _ = sender.Write([]byte{0})
			}
		}()
		data, err := io.ReadAll(guard.watch(content))
		if len(data) != 10 || !errors.Is(err, errStalled) || time.Since(began) != 6*stallLimit {
			t.Errorf("got %d bytes and %v after %v", len(data), err, time.Since(began))
		}
	})
}
