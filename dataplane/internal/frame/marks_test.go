package frame

import (
	"bytes"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/galestream/gale/dataplane/internal/watermark"
)

func TestMarksAndSamplesRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		marks := rapid.Make[watermark.Marks]().Draw(t, "marks")
		got, err := ReadMarks(AppendMarks(nil, &marks))
		if err != nil || got.Mark != marks.Mark || !slices.Equal(got.Feeds, marks.Feeds) {
			t.Fatalf("got %+v: %v", got, err)
		}
		for spout, round := range marks.Rounds {
			if got.Round(spout) != round {
				t.Fatalf("got the rounds %v", got.Rounds)
			}
		}
		samples := rapid.Make[[]SplitSample]().Draw(t, "samples")
		if got, err := ReadSamples(AppendSamples(nil, samples)); err != nil || !slices.Equal(got, samples) {
			t.Fatalf("got %+v: %v", got, err)
		}
	})
}

func TestAMarkerWithOnlyAWatermarkIsAsInTheFirstRelease(t *testing.T) {
	body := AppendMarks(nil, &watermark.Marks{Mark: watermark.Mark{Time: 258, Idle: true}, Rounds: []uint64{0, 0}})
	if !bytes.Equal(body, []byte{6: 1, 2, 1, 0}) {
		t.Fatalf("got %x", body)
	}
}

func FuzzMarks(f *testing.F) {
	f.Add(AppendMarks(nil, &watermark.Marks{Feeds: []watermark.Progress{{Behind: "a.log"}}, Rounds: []uint64{0, 300}}))
	f.Add(AppendSamples(nil, make([]SplitSample, 2)))
	f.Fuzz(func(t *testing.T, body []byte) {
		if marks, err := ReadMarks(body); err == nil {
			again, err := ReadMarks(AppendMarks(nil, marks))
			if err != nil || !reflect.DeepEqual(again.Feeds, marks.Feeds) {
				t.Fatalf("%+v became %+v: %v", marks, again, err)
			}
		}
		if pace, err := ReadPace(body); err == nil && !bytes.Equal(AppendPace(nil, pace), body) {
			t.Fatalf("%x was read as %+v", body, pace)
		}
		if samples, err := ReadSamples(body); err == nil && !bytes.Equal(AppendSamples(nil, samples), body) {
			t.Fatalf("%x was read as %+v", body, samples)
		}
	})
}
