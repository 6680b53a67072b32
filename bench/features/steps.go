package main

import (
	"fmt"
	"strings"
)

func stateless(each func(r *record, emit func(*record)), bolts ...string) step {
	return step{bolts: bolts, plain: func(emit func(*record)) (func(*record), func()) {
		return func(r *record) { each(r, emit) }, nil
	}}
}

func keeping(keep func(*record) bool, bolts ...string) step {
	return stateless(func(r *record, emit func(*record)) {
		if keep(r) {
			emit(r)
		}
	}, bolts...)
}

// passing is bolts that change nothing that a plain loop has to do.
func passing(bolts ...string) step { return keeping(func(*record) bool { return true }, bolts...) }

func isSampled(r *record) bool { return r.Site == sampled }

func filter(where string) string { return "type: filter, with: {where: '" + where + "'}" }

func by(key string) string { return "inputs: [{FROM, grouping: fields, fields: [" + key + "]}]" }

var (
	// The samples end a row that is not about its sink.
	sample     = keeping(isSampled, filter(`site == "`+sampled+`"`))
	sampleText = keeping(isSampled, filter(`line contains "@`+sampled+` "`))

	filtered = keeping(func(r *record) bool { return r.Watts > 1000 && !strings.Contains(r.Note, "phase") }, filter(`watts > 1000 && not (note contains "phase")`))
	mapped   = stateless(func(r *record, emit func(*record)) {
		r.Watts, r.Meter = 2*r.Watts+1, strings.ToUpper(r.Meter)
		emit(r)
	}, "type: map, with: {keep: true, fields: [{name: watts, expr: 2 * watts + 1}, {name: meter, expr: upper(meter)}, {name: price, expr: price * 1.25}]}")
	routed = keeping(func(r *record) bool { return r.Watts >= 100 && r.Watts <= 4000 },
		"type: route, with: {routes: [{stream: low, when: watts < 100}, {stream: high, when: watts > 4000}]}")
	parsed    = passing("type: json, with: {fields: " + fields + "}")
	extracted = passing(`type: extract, with: {pattern: '^#(?P<id>\d+) \[(?P<ts>\d+)\] (?P<meter>[^@]+)@(?P<site>\S+) watts=(?P<watts>\d+) price=(?P<price>\S+) "(?P<note>.*)"$', ` + typed + "}")
	split     = stateless(func(r *record, emit func(*record)) {
		for word := range strings.FieldsSeq(r.Note) {
			if word == "neu" {
				emit(&record{Watts: 1})
			}
		}
	}, "type: split, with: {field: note}", filter(`word == "neu"`), "type: map, with: {fields: [{name: watts, expr: '1'}]}")
	python = passing(fmt.Sprintf("type: shell, with: {command: [python3, -c, %q], fields: %s}",
		"import gale\nclass Echo(gale.Bolt):\n    def process(self, tup): self.emit(*tup)\nEcho().run()", fields))

	// counted has a key for each record.
	counted = step{bolts: []string{"type: count, " + by("id, site, watts")}, plain: func(emit func(*record)) (func(*record), func()) {
		type key struct {
			id, watts int64
			site      string
		}
		counts := map[key]int{}
		return func(r *record) { counts[key{r.ID, r.Watts, r.Site}]++ }, func() {
			for k := range counts {
				emit(&record{ID: k.id, Site: k.site, Watts: k.watts})
			}
		}
	}}
	// joined pairs each record with its own id.
	joined = step{timed: true, bolts: []string{
		"type: map, with: {fields: [{name: id}, {name: at, expr: ts}]}",
		"type: join, with: {size: 10s, time: ts, right_time: at}, inputs: [{from: c0, grouping: fields, fields: [id]}, {FROM, grouping: fields, fields: [id]}]",
	}, plain: joinPlainly}

	tumbling = windows("size: 1m, time: ts", "", sliding(60_000, 60_000))
	ranking  = windows("size: 1m, time: ts", ", {op: mean, field: price}, {op: max, field: note}, {op: top, field: id, by: price, n: 3}", sliding(60_000, 60_000))
	hopping  = windows("size: 1m, slide: 20s, time: ts", "", sliding(60_000, 20_000))
	sessions = windows("gap: 3001ms, time: ts", "", func(m *meter, r *record, add func(window int64)) {
		if r.TS-m.last > 3001 {
			m.window++
		}
		m.last = r.TS
		add(m.window)
	})
	hundreds = windows("tuples: 100", "", func(m *meter, _ *record, add func(window int64)) {
		add(m.seen / 100)
		m.seen++
	})
)

func joinPlainly(emit func(*record)) (func(*record), func()) {
	left, right, window := map[int64]record{}, map[int64]int64{}, int64(0)
	end := func() {
		r := new(record)
		for id := range right {
			*r = left[id]
			emit(r)
		}
		clear(left)
		clear(right)
	}
	return func(r *record) {
		if r.TS/10_000 != window {
			end()
			window = r.TS / 10_000
		}
		left[r.ID], right[r.ID] = *r, r.TS
	}, end
}

// meter is a key's sums by window, and what it takes to choose the next window.
type meter struct {
	sums               map[int64]int64
	window, last, seen int64
}

// assigner calls add with a number for each window that a record is in.
type assigner func(m *meter, r *record, add func(window int64))

func sliding(size, slide int64) assigner {
	return func(_ *meter, r *record, add func(int64)) {
		for i := range size / slide {
			add(r.TS/slide - i)
		}
	}
}

// windows sums each meter's watts. The plain loop leaves out the further aggregates.
func windows(with, further string, assign assigner) step {
	bolt := fmt.Sprintf("type: window, with: {%s, aggregates: [{op: sum, field: watts, as: watts}%s]}, %s", with, further, by("meter"))
	return step{bolts: []string{bolt}, timed: strings.Contains(with, "time:"), plain: func(emit func(*record)) (func(*record), func()) {
		meters := map[string]*meter{}
		var m *meter
		var watts int64
		add := func(window int64) { m.sums[window] += watts }
		each := func(r *record) {
			m, watts = meters[r.Meter], r.Watts
			if m == nil {
				m = &meter{sums: map[int64]int64{}}
				meters[r.Meter] = m
			}
			assign(m, r, add)
		}
		return each, func() {
			for name, m := range meters {
				for _, sum := range m.sums {
					emit(&record{Meter: name, Watts: sum})
				}
			}
		}
	}}
}
