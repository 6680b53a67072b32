package snapshot

import (
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/galestream/gale/dataplane/internal/epoch"
	"github.com/galestream/gale/dataplane/internal/system"
	"github.com/galestream/gale/internal/scratch"
	"github.com/galestream/gale/internal/segment"
	"github.com/galestream/gale/internal/state"
)

// Every task of a bolt with broadcast state reads the other workers' segments.
func TestTasksThatNeedOneSegmentFetchItOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &Snapshotter{
			epoch: &epoch.Epoch{Worker: &epoch.Worker{System: system.Real{}}, Ctx: t.Context()},
			spool: segment.NewSpool(scratch.In(t.TempDir()), 1<<20, func(error) {}),
		}
		var fetches atomic.Int32
		arrived := make(chan struct{})
		segments := s.newSegments(func(string) ([]byte, error) {
			fetches.Add(1)
			<-arrived
			return segment.Share{}.With("c", state.Groups{To: 1}).Segment(""), nil
		})
		for range 8 {
			go func() {
				if index, err := segments.index("blob"); index == nil {
					t.Error(err)
				}
			}()
		}
		synctest.Wait()
		close(arrived)
		synctest.Wait()
		if n := fetches.Load(); n != 1 {
			t.Errorf("it was fetched %d times", n)
		}
	})
}
