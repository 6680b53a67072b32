// Package workload generates the benchmarks' input files from a seed, works out the rows that each job must give, and
// compares an engine's rows with them.
package workload

import (
	"bufio"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"
)

const (
	// epoch is the earliest time, 2025-03-01T09:00:00Z. Times are in milliseconds.
	epoch = 1_740_819_600_000
	// disorder is how far an event may be behind an earlier one of its file. The jobs allow a second.
	disorder = 200
	// timeStep divides the time between any two events of a user, but not a session's gap. Gale and Flink differ on whether
	// an event exactly one gap after the last starts a new session.
	timeStep = 7
	pages    = 2000
)

var (
	kinds     = []string{"view", "click", "scroll", "purchase"}
	countries = []string{"US", "DE", "FR", "BR", "IN", "JP", "GB", "NO"}
	agents    = []string{"Mozilla/5.0 (X11; Linux x86_64)", "Mozilla/5.0 (Windows NT 10.0)", "Mozilla/5.0 (iPhone; iOS 17_4)"}
)

// Shape describes a set of events. Equal shapes give equal events.
type Shape struct {
	Events, Keys int
	// Rate is the number of events in a second of event time.
	Rate int
	// Skew is the exponent, above 1, of a Zipf distribution of the users and pages. With 0 they are uniform.
	Skew float64
	Seed uint64
}

// Validate refuses a shape that cannot be generated.
func (s Shape) Validate() error {
	if s.Events < 8 || s.Keys < 1 || s.Rate < 1 || s.Skew != 0 && s.Skew <= 1 {
		return errors.New("there must be at least 8 events, 1 key and 1 event a second, and the skew must be 0 or above 1")
	}
	return nil
}

func (s Shape) String() string {
	return fmt.Sprintf("%d events at %d a second, %d keys, skew %g", s.Events, s.Rate, s.Keys, s.Skew)
}

type event struct {
	id                   uint64
	ts                   int64
	user, page, amount   int
	kind, country, agent string
}

// scatter maps different numbers to different ones, in no order.
func scatter(n uint64) uint64 {
	n *= 0x9e3779b97f4a7c15
	return n ^ n>>32
}

// half yields the events of file 0 or 1. The files cover the same time. Ids are unique within a file, and a fifth of those in
// file 1 are also in file 0, at about the same time.
func (s Shape) half(file int) iter.Seq[event] {
	return func(yield func(event) bool) {
		random := rand.New(rand.NewPCG(s.Seed, uint64(file)))
		user, page := s.picker(random, s.Keys), s.picker(random, pages)
		for i := range s.Events / 2 {
			e := event{
				id: scatter(uint64(2*i + file)), user: user(), page: page(), amount: 1 + random.IntN(10_000),
				kind: kinds[random.IntN(len(kinds))], country: countries[random.IntN(len(countries))], agent: agents[random.IntN(len(agents))],
			}
			if random.IntN(5) == 0 {
				e.id = scatter(uint64(2 * i))
			}
			e.ts = epoch + int64(i)*2000/int64(s.Rate) + random.Int64N(disorder)
			e.ts += timeStep - (e.ts+int64(e.user))%timeStep
			if !yield(e) {
				return
			}
		}
	}
}

func (s Shape) picker(random *rand.Rand, n int) func() int {
	if s.Skew == 0 {
		return func() int { return random.IntN(n) }
	}
	zipf := rand.NewZipf(random, s.Skew, 1, uint64(n-1))
	return func() int { return int(zipf.Uint64()) }
}

func (s Shape) all(yield func(event) bool) {
	for file := range 2 {
		for e := range s.half(file) {
			if !yield(e) {
				return
			}
		}
	}
}

// logged is the shape of the web log, which has a line for each of the first quarter of the events.
func (s Shape) logged() Shape {
	s.Events /= 4
	return s
}

func (e event) json() string {
	return fmt.Sprintf(`{"id":"%016x","ts":%d,"user":"user-%07d","page":"/item/%04d","kind":"%s","amount":%d,"country":"%s","agent":"%s"}`,
		e.id, e.ts, e.user, e.page, e.kind, e.amount, e.country, e.agent)
}

func (e event) csv() string { return fmt.Sprintf("%d,/item/%04d,%d", e.ts, e.page, e.amount) }

func (e event) address() string {
	return fmt.Sprintf("10.%d.%d.%d", byte(e.user>>16), byte(e.user>>8), byte(e.user))
}

func (e event) status() int {
	return []int{200, 200, 200, 200, 200, 200, 304, 304, 404, 500}[e.amount%10]
}

func (e event) logLine() string {
	return fmt.Sprintf(`%s - - [%s] "GET /item/%04d HTTP/1.1" %d %d "-" "%s"`,
		e.address(), time.UnixMilli(e.ts).UTC().Format("02/Jan/2006:15:04:05 -0700"), e.page, e.status(), e.amount, e.agent)
}

// Write puts the files 0 and 1 in each of the folders json, csv and log of dir.
func (s Shape) Write(dir string) (err error) {
	for file := range 2 {
		name := fmt.Sprint(file)
		err = errors.Join(err,
			WriteLines(filepath.Join(dir, "json", name), mapped(s.half(file), event.json)),
			WriteLines(filepath.Join(dir, "csv", name), mapped(s.half(file), event.csv)),
			WriteLines(filepath.Join(dir, "log", name), mapped(s.logged().half(file), event.logLine)))
	}
	return err
}

func mapped(events iter.Seq[event], line func(event) string) iter.Seq[string] {
	return func(yield func(string) bool) {
		events(func(e event) bool { return yield(line(e)) })
	}
}

// WriteLines creates a file, and its folder. It syncs the file, so that the disk is quiet when a job is timed.
func WriteLines(path string, lines iter.Seq[string]) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	w := bufio.NewWriterSize(f, 1<<20)
	for line := range lines {
		_, _ = w.WriteString(line) // Flush returns the error
		_ = w.WriteByte('\n')
	}
	return errors.Join(w.Flush(), f.Sync(), f.Close())
}
