package main

import (
	"bufio"
	"fmt"
	"io"
	"iter"
	"strconv"
	"strings"
	"sync"
)

const (
	fields = "[id, ts, meter, site, watts, price, note]"
	// sampled is the site of one record in a hundred.
	sampled = "s7"
	// firstTime, in milliseconds, starts a minute.
	firstTime = 1_767_225_600_000
)

// record is a meter's reading.
type record struct {
	ID    int64  `json:"id"`
	TS    int64  `json:"ts"`
	Meter string `json:"meter"`
	Site  string `json:"site"`
	Watts int64  `json:"watts"`
	Price string `json:"price"`
	Note  string `json:"note"`
}

var (
	meters, sites, prices = numbered("m-%05d", 10_000), numbered("s%d", 100), numbered("0.%04d", 3000)

	notes = []string{"steady load since the last reading", "Zähler neu geeicht", "peak on phase two of three", "température élevée au compteur"}
)

func numbered(format string, n int) (texts []string) {
	for i := range n {
		texts = append(texts, fmt.Sprintf(format, i))
	}
	return texts
}

// recordAt makes a record from its number. There are 10,000 in a second of event time, at even milliseconds.
func recordAt(i int) record {
	h := uint64(i+1) * 0x9e3779b97f4a7c15
	h = (h ^ h>>29) * 0xbf58476d1ce4e5b9 >> 8
	return record{
		ID: int64(i), TS: firstTime + int64(i)/20*2, Meter: meters[h%10_000], Site: sites[h%100], Watts: int64(h >> 16 % 5000),
		Price: prices[h>>28%3000], Note: notes[h>>44%4],
	}
}

// layout is a format, as the texts before, between and after a record's fields.
type layout [8]string

var (
	jsonLayout = layout{`{"id":`, `,"ts":`, `,"meter":"`, `","site":"`, `","watts":`, `,"price":`, `,"note":"`, `"}`}
	csvLayout  = layout{"", ",", ",", ",", ",", ",", ",", ""}
	logLayout  = layout{"#", " [", "] ", "@", " watts=", " price=", ` "`, `"`}
)

func (l *layout) append(dst []byte, r *record) []byte {
	dst = strconv.AppendInt(append(dst, l[0]...), r.ID, 10)
	dst = strconv.AppendInt(append(dst, l[1]...), r.TS, 10)
	dst = append(append(dst, l[2]...), r.Meter...)
	dst = append(append(dst, l[3]...), r.Site...)
	dst = strconv.AppendInt(append(dst, l[4]...), r.Watts, 10)
	dst = append(append(dst, l[5]...), r.Price...)
	dst = append(append(dst, l[6]...), r.Note...)
	return append(dst, l[7]...)
}

// lines yields the records with some numbers.
func (l *layout) lines(from, to int) iter.Seq[string] {
	return func(yield func(string) bool) {
		var line []byte
		for i := from; i < to; i++ {
			line = l.append(line[:0], new(recordAt(i)))
			if !yield(string(line)) {
				return
			}
		}
	}
}

// parse knows the order of the fields, and checks nothing. It ignores a text that is too short to be a record.
func (l *layout) parse(text string, yield func(*record), r *record) {
	if len(text) < 40 {
		return
	}
	var values [7]string
	text = text[strings.Index(text, l[0])+len(l[0]):]
	for i := range 6 {
		end := strings.IndexByte(text, l[i+1][0])
		values[i], text = text[:end], text[end+len(l[i+1]):]
	}
	values[6] = text[:strings.LastIndex(text, l[7])]
	*r = record{atoi(values[0]), atoi(values[1]), values[2], values[3], atoi(values[4]), values[5], values[6]}
	yield(r)
}

// scan parses each line.
func (l *layout) scan(in io.Reader, yield func(*record)) error {
	r := new(record)
	return eachLine(in, func(line string) { l.parse(line, yield, r) })
}

func eachLine(in io.Reader, use func(string)) error {
	lines := bufio.NewScanner(in)
	for lines.Scan() {
		use(lines.Text())
	}
	return lines.Err()
}

// atoi reads the first digits in a text.
func atoi(text string) (n int64) {
	for started := false; text != ""; text = text[1:] {
		if digit := text[0] - '0'; digit <= 9 {
			n, started = 10*n+int64(digit), true
		} else if started {
			break
		}
	}
	return n
}

// tally is what results are compared by: the number of rows, and the sum of their watts.
type tally struct{ rows, watts int64 }

func (t *tally) add(watts int64) { *t = tally{t.rows + 1, t.watts + watts} }

// addText adds a row for each time that a text has the field watts, in any format.
func (t *tally) addText(text string) {
	for _, rest, found := strings.Cut(text, "watts"); found; _, rest, found = strings.Cut(rest, "watts") {
		t.add(atoi(rest))
	}
}

type sharedTally struct {
	sync.Mutex
	tally
}

func (t *sharedTally) addText(text string) {
	t.Lock()
	defer t.Unlock()
	t.tally.addText(text)
}

// take returns the tally, and starts a new one.
func (t *sharedTally) take() (taken tally) {
	t.Lock()
	defer t.Unlock()
	taken, t.tally = t.tally, tally{}
	return taken
}
