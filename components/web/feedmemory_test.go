package web

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

type storedPositions map[string]string

func (s storedPositions) get(split string) (string, bool) {
	position, ok := s[split]
	return position, ok
}

var justModified = http.Header{"Date": {"Tue, 01 Jan 2030 00:00:01 GMT"}, "Last-Modified": {"Tue, 01 Jan 2030 00:00:00 GMT"}}

// fetchLines gives a document some lines, and then an error. It returns the new ones, and stores the position of each.
// They are of a file that has just been modified.
func fetchLines(d *document, stored storedPositions, lines []string, end error) (emitted []string, err error) {
	_, err = d.readNew(justModified, func() (event, error) {
		if len(lines) == 0 {
			return event{}, end
		}
		e := event{data: []byte(lines[0]), kind: unnamedType}
		lines = lines[1:]
		return e, nil
	}, func(e event) error {
		emitted = append(emitted, string(e.data))
		maps.Copy(stored, e.memory.positions())
		return nil
	})
	return emitted, err
}

func TestEachVersionOfADocumentGivesWhatIsNewThroughBreaksAndRestarts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var d document
		var last []string
		stored := storedPositions{}
		for _, version := range rapid.SliceOf(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c", "d"}), 0, 8)).Draw(t, "versions") {
			var got []string
			for _, cut := range rapid.SliceOfN(rapid.IntRange(0, len(version)), 0, 3).Draw(t, "breaks") {
				emitted, _ := fetchLines(&d, stored, version[:cut], io.ErrUnexpectedEOF)
				got = append(got, emitted...)
				if rapid.Bool().Draw(t, "restart") {
					memory, err := restoreMemory(stored.get)
					if err != nil {
						t.Fatal(err)
					}
					d = document{memory: memory}
				}
			}
			for range 2 {
				emitted, _ := fetchLines(&d, stored, version, io.EOF)
				got = append(got, emitted...)
			}
			maps.Copy(stored, d.memory.positions())
			var want []string
			for _, line := range version {
				if i := slices.Index(last, line); i >= 0 {
					last = slices.Delete(last, i, i+1)
				} else {
					want = append(want, line)
				}
			}
			if !slices.Equal(got, want) {
				t.Fatalf("%v gave %v, want %v", version, got, want)
			}
			last = slices.Clone(version)
		}
	})
}

func TestAFileThatIsCaughtHalfWrittenRepeatsNothing(t *testing.T) {
	var d document
	var got []string
	for _, version := range []string{"a b c", "a", "a b c d", "", "a b c d"} {
		emitted, _ := fetchLines(&d, storedPositions{}, strings.Fields(version), io.EOF)
		got = append(got, emitted...)
	}
	if fmt.Sprint(got) != "[a b c d]" {
		t.Error(got)
	}
}

func TestADocumentWithTooManyRecordsToStoreMayStillGrow(t *testing.T) {
	for _, count := range []int{maxStoredDigests, maxStoredDigests + 1, maxDigests + 2} {
		var memory documentMemory
		for range count {
			memory.add(7, memory.with(7))
		}
		stored := storedPositions(memory.positions())
		memory, err := restoreMemory(stored.get)
		if size := len(fmt.Sprint(stored)); err != nil || size > 3<<19 {
			t.Fatalf("%d records take %d bytes: %v", count, size, err)
		}
		grown, rewritten, shorter := compareWith(memory), compareWith(memory), compareWith(memory)
		_, _ = rewritten.add(8) // the first of many is no error
		for i := range count + 1 {
			if isNew, err := grown.add(7); err != nil || isNew != (i == count) {
				t.Fatalf("record %d of %d: %v, %v", i, count, isNew, err)
			}
			if err == nil {
				_, err = rewritten.add(7)
			}
		}
		for _, err := range []error{err, shorter.end()} {
			if errors.Is(err, errRewritten) != (count > maxStoredDigests) {
				t.Errorf("with %d records: %v", count, err)
			}
		}
	}
}

func TestALastLineThatIsStillBeingWrittenWaitsForTheNextFetch(t *testing.T) {
	var d document
	var got []string
	for _, text := range []string{"a\nb", "a\nbc", "a\nbcd\n{}", "a\nbcd\n{}\ne", "a\nbcd\n{}\ne"} {
		var f feedClient
		f.begin(strings.NewReader(text))
		_, err := d.readNew(justModified, f.reader.nextLine, func(e event) error { got = append(got, string(e.data)); return nil })
		if err != nil || len(d.conditions) > 0 {
			t.Fatal(err, d.conditions)
		}
	}
	if fmt.Sprint(got) != "[a bcd {} e]" {
		t.Error(got)
	}
}

func TestADocumentIsPolledLessOftenThanAStreamIsJoined(t *testing.T) {
	for _, c := range []struct {
		last           fetch
		failures       int
		interval, want time.Duration
	}{
		{fetch{}, 0, time.Hour, firstReconnect},
		{fetch{document: true}, 0, 0, firstPoll},
		{fetch{document: true}, 9, 0, longestPoll},
		{fetch{document: true, held: time.Minute}, 9, 0, firstReconnect},
		{fetch{document: true}, 0, time.Hour, time.Hour},
	} {
		if got := (&feedClient{pollInterval: c.interval}).pause(c.last, c.failures); got < c.want || got > c.want*5/4 {
			t.Errorf("%+v: %v", c, got)
		}
	}
}

func TestAStoredDocumentKeepsItsForm(t *testing.T) {
	stored := storedPositions{"document": "1 2 0 2 false", "document.0": "ypeBEsobvco+I+gWADlZSg=="}
	memory, err := restoreMemory(stored.get)
	emitted, _ := fetchLines(&document{memory: memory}, stored, []string{"b", "c", "a"}, io.EOF)
	if err != nil || fmt.Sprint(emitted) != "[c]" {
		t.Error(emitted, err)
	}
	stored["document"] = "2 0 0 0 false"
	if _, err := restoreMemory(stored.get); err == nil {
		t.Error("a newer form was read")
	}
}

func FuzzStoredDocument(f *testing.F) {
	f.Add("1 2 0 2 true", "ypeBEsobvco+I+gWADlZSg==")
	f.Fuzz(func(t *testing.T, head, digests string) {
		first, err := restoreMemory(storedPositions{"document": head, "document.0": digests}.get)
		if err != nil {
			return
		}
		second, err := restoreMemory(storedPositions(first.positions()).get)
		if err != nil || fmt.Sprint(first) != fmt.Sprint(second) {
			t.Fatal(first, second, err)
		}
	})
}

func TestOneRecordThatComesAgainIsARepeatOnlyIfItComesAtOnce(t *testing.T) {
	for _, prompt := range []bool{true, false} {
		var f feedClient
		f.warnOfDoubt.Do(func() {})
		var got []string
		for _, status := range []string{"up", "up", "down", "up", "up"} {
			f.repeats([]byte(status), false, prompt)
			emitted, _ := fetchLines(&f.document, storedPositions{}, []string{status}, io.EOF)
			got = append(got, emitted...)
		}
		if want := map[bool]string{true: "[up down up]", false: "[up up down up up]"}[prompt]; fmt.Sprint(got) != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}
