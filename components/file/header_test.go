package file_test

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/galestream/gale/components/file"
	"github.com/galestream/gale/components/internal/spouttest"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

func columns(path string, fields ...string) file.Spout {
	return file.Spout{Path: topology.Glob(path), Format: file.CSV, Fields: fields}
}

func TestAHeaderMetAgain(t *testing.T) {
	for name, second := range map[string]string{
		"same":              "\nid,name,note\n2,b,y",
		"marked and quoted": "\n\ufeff\"id\",\"name\",\"note\"\r\n2,b,y",
		"case and spaces":   "\nID, Name ,NOTE\n2,b,y",
		"reordered":         "\nname,note,id\nb,y,2",
		"wider":             "\n,name,q1,id,note\n0,b,z,2,y",
		"narrower":          "\nname,id\nb,2",
		"others renamed":    "\nname,q1,q2,q3,id\nb,,,,2",
		"glued":             "name,id,note\nb,2,y",
		"glued and marked":  "\ufeff\"name\",\"id\",\"note\"\nb,2,y",
	} {
		t.Run(name, func(t *testing.T) {
			readAll(t, columns(write(t, t.TempDir(), "a", "id,name,note\n1,a,x"+second), "id", "name"), 2).want(t, "[[1 a] [2 b]]")
		})
	}
	readAll(t, columns(write(t, t.TempDir(), "a", "id,n\n1,a\nrow,id,n\n0,2,b\n"), "id", "n"), 1).want(t, "[[1 a] [2 b]]")
	readAll(t, columns(write(t, t.TempDir(), "a", ",n\n0,a\n,n\n0,b\n"), "n"), 1).want(t, "[[a] [b]]")
}

func TestARowWithNamesAmongItsValuesIsData(t *testing.T) {
	path := write(t, t.TempDir(), "a", "id,name,mail\nx,name,y\n7,mail,name\nname,name,name\n")
	readAll(t, columns(path, "name", "mail"), 1).want(t, "[[name y] [mail name] [name name]]")
	readAll(t, columns(path, "name"), 1).want(t, "[[name] [mail] [name]]")

	// Numbers show no header, even where they are names.
	readAll(t, columns(write(t, t.TempDir(), "a", "id,1,2,3\n7,2,1,3\n8,4,5,6\n2,id,1,3\n4,9,5,6\n"), "1", "2"), 1).want(t, "[[2 1] [4 5] [5 4]]")
	readAll(t, columns(write(t, t.TempDir(), "a", ",0,1\n5,1,0\n6,7,8\n"), "0", "1"), 1).want(t, "[[1 0] [7 8]]")
	readAll(t, columns(write(t, t.TempDir(), "a", ",from,to\n0,to,from\n1,a,b\n"), "from", "to"), 1).want(t, "[[to from] [a b]]")
}

func TestARowThatMayBeAHeaderIsADeadLetter(t *testing.T) {
	dir := t.TempDir()
	readAll(t, columns(write(t, dir, "a", "id,name,sum\nid,name,total\n1,a,2\n"), "id", "sum"), 1).want(t, "[[1 2]]", "line 2: it may be a row, or the header again")
	readAll(t, columns(write(t, dir, "a", "word\na\nword\n\ufeffword\n\"word\"\nWord\n"), "word"), 1).want(t, "[[a] [word] [Word]]", "line 3: it may be a value, or the header again")
	readAll(t, columns(write(t, dir, "a", "0,1\n0,1\n1,0\n"), "0"), 1).want(t, "[[1]]", "line 2: it may be a value, or the header again")
	readAll(t, columns(write(t, dir, "a", "id,a,b,c\nid,b,a,x\n1,2,3,4\n"), "id"), 1).want(t, "[[1]]", "line 2: it may be a row, or the header again")
}

func TestARowThatMayMoveTheFieldsIsFatal(t *testing.T) {
	for _, rows := range []string{"a,b,c\ntype,name,what it is\nd,e,f\n", "a,b,ctype,name,remark\nd,e,f\n"} {
		path := write(t, t.TempDir(), "a", "name,type,note\n"+rows)
		emits, err := spouttest.Open(t, columns(path, "name", "type"), jobtest.NewRun(), 1)[0].Drain()
		wantFatal(t, err, "it may be a row, or a header")
		if got := fmt.Sprint(jobtest.Values(emits)); got != "[[a b]]" {
			t.Errorf("%q gave %s", rows, got)
		}
	}
}

func TestALaterHeaderThatLacksAFieldIsFatal(t *testing.T) {
	path := write(t, t.TempDir(), "a", "id,name,sum\n1,a,2\nname,id\nb,3\n")
	_, err := spouttest.Open(t, columns(path, "id", "sum"), jobtest.NewRun(), 1)[0].Drain()
	wantFatal(t, err, `a, line 3: another header starts here, and it has no column "sum"`)
}

func TestJoinedExportsKeepTheirColumnsThroughRestarts(t *testing.T) {
	t.Parallel()
	checkInFolders(t, func(t *rapid.T, dir string) {
		var text string
		var want []string
		for range rapid.IntRange(1, 5).Draw(t, "exports") {
			order := rapid.Permutation([]int{0, 1, 2}).Draw(t, "order")
			form := rapid.SampledFrom([]string{"%s,%s,%s", `"%s","%s","%s"`}).Draw(t, "form")
			row := func(values ...string) string {
				return fmt.Sprintf(form, values[order[0]], values[order[1]], values[order[2]])
			}
			text += rapid.SampledFrom([]string{"", "\ufeff"}).Draw(t, "mark") + row("id", "paid", "note")
			for range rapid.IntRange(1, 6).Draw(t, "rows") {
				want = append(want, fmt.Sprint(len(want)))
				note := "x"
				if form[0] == '"' {
					note = rapid.SampledFrom([]string{"", "x\n-\nnote,id,paid\ny"}).Draw(t, "note")
				}
				text += "\n" + row(want[len(want)-1], "7", note)
			}
			text += rapid.SampledFrom([]string{"\n", "\r\n", ""}).Draw(t, "ending")
		}
		spout := columns(write(t, dir, rapid.SampledFrom([]string{"a", "a.gz"}).Draw(t, "name"), text), "id")
		wantThroughRestarts(t, spout, want)
		wantAsItGrows(t, dir, spout, text+"\n", want)
	})
}

func TestALaterRunKeepsTheLastHeader(t *testing.T) {
	dir := t.TempDir()
	b := newBatches(t, columns(dir+"/a", "id"))
	extend(t, dir, "a", "id,n\na,1\nn,id\n2,b\n")
	b.want("a", "b")
	extend(t, dir, "a", "3,c\n")
	b.want("c")
}

func TestTheLastHeaderGoesWithARotatedFile(t *testing.T) {
	l := newTail(t, t.TempDir(), "a", columns("", "id"))
	l.append("a", "id,n\na,1\nn,id\n2,b\n")
	l.want(0, "a", "b")
	l.save()
	l.append("a", "3,c\n")
	l.copy("a", "a.1.gz")
	check(t, os.Remove(l.dir+"/a"))
	l.append("a", "id,n\nd,4\n")
	l.restart()
	l.want(time.Minute, "c", "d")
}

func TestARestartDoesNotScanAFileWithOneHeader(t *testing.T) {
	l := newTail(t, t.TempDir(), "a", columns("", "id"))
	long := strings.Repeat("x", 5000)
	l.append("a", "id,n\na,"+long+"\nb,xx\nc,"+long+"\n")
	l.want(0, "a", "b", "c")
	l.save()
	// A scan would meet this header.
	write(t, l.dir, "a", "id,n\na,"+long+"\nn,id\nc,"+long+"\nd,1\n")
	l.restart()
	l.want(0, "d")
}

func TestARestartCutsRowsWhereTheyWereCut(t *testing.T) {
	spout := columns("", "id")
	spout.LastLineAfter = topology.Duration(time.Minute)
	l := newTail(t, t.TempDir(), "a", spout)
	l.append("a", "id,n\na,\"open\nb,1\n")
	l.want(time.Minute, "b")
	for i, more := range []string{"c,5\"\n", "d,\"two\nlines\"", "\ne,1\n"} {
		l.save()
		l.append("a", more)
		l.restart()
		l.want(time.Minute, "cde"[i:i+1])
	}
}

func TestWhatAnUnclosedQuoteCosts(t *testing.T) {
	read := func(rows string) outcome {
		return readAll(t, columns(write(t, t.TempDir(), "a", "id,a,b\n"+rows), "id"), 1)
	}
	// A later quote that ends a value closes it. In another column that shows, since the row has the wrong width.
	read("1,\"x,y\n2,x,y\n3,x,5\"\n4,x,y\n").want(t, "[[2] [3] [4]]", "line 2: a quote is opened")
	read("1,x,\"y\n2,x,y\n3,5\",y\n4,x,y\n").want(t, "[[2] [3] [4]]", "line 2: a quote is opened")
	// In the same column it makes a valid row.
	read("1,\"x,y\n2,x,y\n3,5\",y\n4,x,y\n").want(t, "[[1] [4]]")
	// The lines of a value in a row that is too short are not rows.
	read("\"x\ny,z,w\"\n4,x,y\n").want(t, "[[4]]", "line 2: the row should have 3 values")

	got := read(strings.Repeat("a\",\"b\n", 2*10_000))
	if len(got.values) != 0 || len(got.causes) != 2*10_000 {
		t.Errorf("got %d rows and %d dead letters", len(got.values), len(got.causes))
	}
}

// FuzzJoinedCSV checks that a restart after any record changes nothing.
func FuzzJoinedCSV(f *testing.F) {
	f.Add("1,\"a\nb\"b,a\n\ufeff\"b\",c,a\n\"1,2\n3,4,5\"", 2)
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, text string, calls int) {
		spout := columns(write(t, dir, "a", "a,b\n"+text), "a", "b")
		read := func(stops ...int) string {
			var o outcome
			run := jobtest.NewRun()
			for _, stop := range stops {
				task := spouttest.Open(t, spout, run, 1)[0]
				for stop > 0 && task.Next() == nil {
					stop--
				}
				_, err := task.SavePositions()
				check(t, errors.Join(err, task.AckAll()))
				o.add(task, task.Take())
			}
			return fmt.Sprintf("%q", o)
		}
		if whole, resumed := read(math.MaxInt), read(calls%8, math.MaxInt); whole != resumed {
			t.Errorf("got %s, and with a restart %s", whole, resumed)
		}
	})
}
