package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"
)

// This file works out the results of testdata/released/job with plain loops.

const releasedEvents = 600

type releasedEvent struct {
	n, ts int64
	key   string
}

func releasedEventAt(n int64) releasedEvent {
	return releasedEvent{n: n, key: fmt.Sprint("k", (n*n+n/7)%4), ts: 1_700_000_000_000 + n*1000 + n/90*60_000}
}

// What the job made dead letters of, while the fixtures were made.
func failedByPicky(n int64) bool   { return n < 100 && n%10 == 3 }
func refusedByLedger(n int64) bool { return n < 100 && n%20 == 5 }

// releasedRows has each result as its bolt's id and its values in JSON.
type releasedRows []string

func (r *releasedRows) add(bolt string, values ...any) {
	text, _ := json.Marshal(values) // numbers and strings always encode
	*r = append(*r, bolt+" "+string(text))
}

// windowsOf lists the starts of the windows that hold a time.
func windowsOf(ts int64, size, slide time.Duration) (starts []int64) {
	for start := ts - ts%slide.Milliseconds(); start+size.Milliseconds() > ts; start -= slide.Milliseconds() {
		starts = append(starts, start)
	}
	return starts
}

func inWindows(events []releasedEvent, size, slide time.Duration, each func(start, end int64, in []releasedEvent)) {
	windows := map[int64][]releasedEvent{}
	for _, e := range events {
		for _, start := range windowsOf(e.ts, size, slide) {
			windows[start] = append(windows[start], e)
		}
	}
	for start, in := range windows {
		each(start, start+size.Milliseconds(), in)
	}
}

func sumOf(events []releasedEvent) (sum int64) {
	for _, e := range events {
		sum += e.n
	}
	return sum
}

// releasedResults has only the last of each key's running counts.
func releasedResults(replayed bool) (rows releasedRows) {
	byKey := map[string][]releasedEvent{}
	for n := range int64(releasedEvents) {
		e := releasedEventAt(n)
		byKey[e.key] = append(byKey[e.key], e)
		if replayed || !failedByPicky(n) {
			rows.add("picky", n)
		}
		if n%7 == 0 {
			rows.add("holder", n)
		}
		rows.addJoins(e)
	}
	for key, events := range byKey {
		rows.add("count", key, len(events))
		rows.addWindows(key, events)
		rows.addCustom(key, events)
	}
	return rows
}

func (r *releasedRows) addJoins(e releasedEvent) {
	echo := releasedEventAt(e.n + 40)
	paired := func(start int64, size time.Duration) bool {
		return e.n%3 == 0 && echo.n < releasedEvents && echo.ts < start+size.Milliseconds()
	}
	for _, start := range windowsOf(e.ts, 7*time.Minute, 7*time.Minute) {
		if paired(start, 7*time.Minute) {
			r.add("inner", e.n, start, start+7*60_000, e.key, e.ts, echo.ts)
		}
	}
	for _, start := range windowsOf(e.ts, 4*time.Minute, 2*time.Minute) {
		var right any
		if paired(start, 4*time.Minute) {
			right = echo.ts
		}
		r.add("left", e.n, start, start+4*60_000, e.key, e.ts, right)
	}
}

func (r *releasedRows) addWindows(key string, events []releasedEvent) {
	type object = map[string]any
	inWindows(events, 7*time.Minute, 7*time.Minute, func(start, end int64, in []releasedEvent) {
		var largest []object
		for _, e := range slices.Backward(in[max(0, len(in)-2):]) {
			largest = append(largest, object{"n": e.n})
		}
		mean := float64(sumOf(in)) / float64(len(in))
		r.add("tumbling", key, start, end, len(in), sumOf(in), in[0].n, in[len(in)-1].n, mean, []object{{"key": key, "count": len(in)}}, largest)
	})
	inWindows(events, 3*time.Minute, time.Minute, func(start, end int64, in []releasedEvent) { r.add("sliding", key, start, end, sumOf(in)) })
	inWindows(events, 4*time.Minute, 2*time.Minute, func(start, end int64, in []releasedEvent) {
		var squares int64
		for _, e := range in {
			squares += e.n * e.n
		}
		r.add("fold", key, start, end, squares)
	})
	r.add("clock", key, 0, (100 * 365 * 24 * time.Hour).Milliseconds(), sumOf(events))
	for first := 0; first < len(events); first += 10 {
		in := events[first:min(first+25, len(events))]
		r.add("counted", key, in[0].ts, in[len(in)-1].ts+1, sumOf(in))
	}
	const gap = 20_000
	first := 0
	for i, e := range events {
		if i+1 == len(events) || events[i+1].ts >= e.ts+gap {
			r.add("session", key, events[first].ts, e.ts+gap, sumOf(events[first:i+1]))
			first = i + 1
		}
	}
}

func (r *releasedRows) addCustom(key string, events []releasedEvent) {
	var seen []int64
	digits, parities := map[int64]int{}, map[string]int64{}
	for _, e := range events {
		if e.n%20 == 0 {
			seen = append(seen, e.n)
			r.add("custom", key, "reminder", e.ts+5*60_000)
		}
		digits[e.n%10]++
		parities[[]string{"even", "odd"}[e.n%2]] += e.n
	}
	r.add("custom", key, "profile", []any{len(events), float64(sumOf(events)) / 2, key, seen, events[len(events)-1].ts, sumOf(events)})
	for digit, n := range digits {
		r.add("custom", key, "digit", []any{digit, n})
	}
	for parity, sum := range parities {
		r.add("custom", key, parity, sum)
	}
}
