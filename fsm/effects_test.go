package fsm

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"testing"
)

// The file has random logs, with an empty line after each. Before each entry is the start of the hash of the
// snapshot that the release which wrote format 1 made after it. Only that release may make more. Between them the logs
// record every kind of event that it had, so the test fails if events.Format1 lacks a sentence that was reworded.
func TestFormat1EntriesHaveTheEffectThatTheyHadWhenReleased(t *testing.T) {
	f, err := os.Open("testdata/format1-effects.gz")
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	unzipped, err := gzip.NewReader(f)
	if err != nil {
		t.Fatal(err)
	}
	logs, err := io.ReadAll(unzipped)
	if err != nil {
		t.Fatal(err)
	}
	for log := range bytes.SplitSeq(logs, []byte("\n\n")) {
		m := NewMachine()
		for line := range bytes.Lines(log) {
			want, entry, _ := bytes.Cut(line, []byte(" "))
			m.Apply(m.Index()+1, entry)
			snapshot := persist(m.State())
			if fmt.Sprintf("%.4x", sha256.Sum256([]byte(snapshot))) != string(want) {
				t.Errorf("a node of the first release would disagree about %s\nHere it gives %s", entry, snapshot)
				break
			}
		}
	}
}
