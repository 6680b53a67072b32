package blob

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// A worker takes checkpoints of any length, none of which is ever committed, beside one endless compaction.
func TestUploadsKeepWhatIsUnderWayAndLittleElse(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		u, now := uploads{}, time.Unix(0, 0)
		var compaction []string
		type attempt struct {
			blobs []string
			ended time.Time
		}
		var past []attempt
		serial := 0
		store := func(layer string) string {
			serial++
			name := fmt.Sprint(serial)
			u.add(name, Upload{Topology: "job", Layer: layer}, now)
			return name
		}
		for id := range rapid.IntRange(1, 30).Draw(t, "checkpoints") {
			var open []string
			for range rapid.IntRange(1, 8).Draw(t, "steps") {
				compaction = append(compaction, store("compaction"))
				switch rapid.SampledFrom([]string{"segment", "letters", "wait"}).Draw(t, "step") {
				case "segment":
					open = append(open, store(fmt.Sprint("layer", id)))
				case "letters":
					open = append(open, store(""))
				}
				now = now.Add(time.Duration(rapid.Int64Range(0, int64(transientFor)).Draw(t, "pause")))
				pending := u.pending(now)
				for _, name := range append(open, compaction...) {
					if !pending[name] {
						t.Fatalf("blob %s is still needed", name)
					}
				}
				for i := 0; i+1 < len(past); i++ {
					old := past[i]
					abandoned := now.Sub(old.ended) > transientFor && past[len(past)-2].ended.Sub(old.ended) > outcomeLag
					for _, name := range old.blobs {
						if abandoned && pending[name] {
							t.Fatalf("blob %s of checkpoint %d is still kept", name, i)
						}
					}
				}
			}
			u.checkpointEnded("job", now)
			past = append(past, attempt{open, now})
		}
		if left := u.pending(now.Add(unusedFor + time.Second)); len(left)+len(u) > 0 {
			t.Fatalf("%d blobs are kept for ever", len(left))
		}
	})
}
