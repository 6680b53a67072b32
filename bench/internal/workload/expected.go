package workload

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	windowSize = 10_000
	slide      = 2000
)

// Expected has a plain loop for each job of bench/peers/jobs. It returns the job's rows as Gale writes them, in any order.
var Expected = map[string]func(Shape) []string{
	"filter": filtered, "regexp": extracted, "tumbling-csv": tumbling, "tumbling-json": tumbling,
	"sliding": sliding, "join": joined,
	"sessions":      func(s Shape) []string { return sessions(s, 3000) },
	"long-sessions": func(s Shape) []string { return sessions(s, 10_000) },
}

func filtered(s Shape) (rows []string) {
	for e := range s.all {
		if e.kind != "scroll" && e.amount > 2000 {
			rows = append(rows, fmt.Sprintf(`{"id":"%016x","user":"user-%07d","kind":"%s","total":%d}`, e.id, e.user, strings.ToUpper(e.kind), 3*e.amount))
		}
	}
	return rows
}

func extracted(s Shape) (rows []string) {
	for e := range s.logged().all {
		if e.status() >= 400 {
			rows = append(rows, fmt.Sprintf(`{"ip":"%s","path":"/item/%04d","status":%d,"size":%d}`, e.address(), e.page, e.status(), e.amount))
		}
	}
	return rows
}

// Bounds returns the fields of a row that name its window.
func Bounds(start, end int64) string {
	text := func(ms int64) string { return time.UnixMilli(ms).UTC().Format(time.RFC3339Nano) }
	return `"start":"` + text(start) + `","end":"` + text(end) + `"`
}

type totals struct{ count, sum int }

func (t totals) plus(e event) totals { return totals{t.count + 1, t.sum + e.amount} }

func (t totals) row(key string, start, end int64) string {
	return fmt.Sprintf(`{%s,%s,"count":%d,"sum_amount":%d}`, key, Bounds(start, end), t.count, t.sum)
}

const pageField, userField = `"page":"/item/%04d"`, `"user":"user-%07d"`

func tumbling(s Shape) []string {
	return windowed(s, windowSize, pageField, func(e event) int { return e.page })
}

func sliding(s Shape) []string {
	return windowed(s, slide, userField, func(e event) int { return e.user })
}

func windowed(s Shape, step int64, field string, key func(event) int) (rows []string) {
	windows := map[int64]map[int]totals{}
	for e := range s.all {
		for start := e.ts - e.ts%step; start > e.ts-windowSize; start -= step {
			if windows[start] == nil {
				windows[start] = map[int]totals{}
			}
			windows[start][key(e)] = windows[start][key(e)].plus(e)
		}
	}
	for start, window := range windows {
		for k, t := range window {
			rows = append(rows, t.row(fmt.Sprintf(field, k), start, start+windowSize))
		}
	}
	return rows
}

func sessions(s Shape, gap int64) (rows []string) {
	type visit struct {
		ts     int64
		amount int
	}
	users := map[int][]visit{}
	for e := range s.all {
		users[e.user] = append(users[e.user], visit{e.ts, e.amount})
	}
	for user, visits := range users {
		slices.SortFunc(visits, func(a, b visit) int { return int(a.ts - b.ts) })
		var t totals
		for i, v := range visits {
			t = t.plus(event{amount: v.amount})
			if i+1 == len(visits) || visits[i+1].ts >= v.ts+gap {
				rows = append(rows, t.row(fmt.Sprintf(userField, user), visits[i+1-t.count].ts, v.ts+gap))
				t = totals{}
			}
		}
	}
	return rows
}

func joined(s Shape) (rows []string) {
	type view struct {
		ts   int64
		user int
	}
	left := map[uint64]view{}
	for e := range s.half(0) {
		left[e.id] = view{e.ts, e.user}
	}
	for e := range s.half(1) {
		start := e.ts - e.ts%windowSize
		if l, ok := left[e.id]; ok && l.ts-l.ts%windowSize == start {
			rows = append(rows, fmt.Sprintf(`{"id":"%016x",%s,"left_ts":%d,`+userField+`,"right_ts":%d,"amount":%d}`,
				e.id, Bounds(start, start+windowSize), l.ts, l.user, e.ts, e.amount))
		}
	}
	return rows
}
