package main

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/galestream/gale/components/count"
	"github.com/galestream/gale/components/file"
	"github.com/galestream/gale/components/join"
	"github.com/galestream/gale/components/sequence"
	"github.com/galestream/gale/components/window"
	"github.com/galestream/gale/topology"
)

const century = 100 * 365 * 24 * time.Hour

// acked is at least once, so its dead letters are its spout's.
func acked() *topology.Builder {
	b := topology.New("acked")
	b.UseSpout("numbers", halting{sequence.Spout{Count: new(int64(600)), Rate: rate()}, "acked"})
	b.BoltFunc("picky", picky).Shuffle("numbers").Fields("n")
	b.BoltFunc("marks", marks("acked")).Shuffle("numbers")
	b.UseBolt("out", file.Bolt{Dir: "/proc/self/cwd/acked"}).Shuffle("picky")
	return b
}

func exact() *topology.Builder {
	b := topology.New("exact")
	b.Workers = 2
	b.Config.CheckpointInterval = topology.Duration(200 * time.Millisecond)
	events := file.Spout{Path: "/proc/self/cwd/events.jsonl", Format: file.JSONL, Fields: []string{"n", "key", "ts"}, Rate: rate()}
	b.UseSpout("events", halting{events, "exact"}).EventTime(topology.EventTime{Field: "ts", Lag: topology.Duration(2 * time.Second)})
	b.BoltFunc("marks", marks("exact")).Shuffle("events")
	b.BoltFunc("picky", picky).Shuffle("events").Fields("n")
	b.Bolt("holder", openHolder).Shuffle("events").Fields("n")
	b.Bolt("custom", openCustom).ByFields("events", "key").Fields("key", "what", "value").Parallelism(2).Stateful()
	results := []string{"picky", "holder", "custom"}
	keyed := func(id string, bolt topology.BoltType) {
		b.UseBolt(id, bolt).ByFields("events", "key").Parallelism(2)
		results = append(results, id)
	}
	sum := []window.Aggregate{{Op: window.Sum, Field: "n"}}
	keyed("count", count.Bolt{})
	keyed("tumbling", window.Bolt{Span: window.Tumbling(7 * time.Minute).By("ts"), Aggregates: []window.Aggregate{
		{Op: window.Count}, sum[0], {Op: window.Min, Field: "n"}, {Op: window.Max, Field: "n"}, {Op: window.Mean, Field: "n"},
		{Op: window.Top, Field: "key", N: 1}, {Op: window.Top, By: "n", N: 2, As: "largest"},
	}})
	keyed("sliding", window.Bolt{Span: window.Sliding(3*time.Minute, time.Minute).By("ts"), Aggregates: sum})
	keyed("session", window.Bolt{Span: window.Session(20 * time.Second).By("ts"), Aggregates: sum})
	keyed("counted", window.Bolt{Span: window.Counted(25, 10).By("ts"), Aggregates: sum})
	keyed("clock", window.Bolt{Span: window.Tumbling(century), Aggregates: sum})
	keyed("fold", window.Fold[squares]{
		Span: window.Sliding(4*time.Minute, 2*time.Minute).By("ts"), Fields: []string{"squares"},
		Add: func(s *squares, in topology.Tuple) error {
			s.Sum += in.Int("n") * in.Int("n")
			return nil
		},
		Merge:  func(s *squares, later squares) { s.Sum += later.Sum },
		Result: func(s squares) []any { return []any{s.Sum} },
	})
	b.BoltFunc("echoes", echo).Shuffle("events").Fields("of", "ts")
	joined := func(id string, bolt join.Bolt) {
		b.UseBolt(id, bolt).ByFields("events", "n").ByFields("echoes", "of").Parallelism(2)
		results = append(results, id)
	}
	joined("inner", join.Bolt{Size: topology.Duration(7 * time.Minute), Time: "ts"})
	joined("left", join.Bolt{Kind: join.Left, Size: topology.Duration(4 * time.Minute), Slide: topology.Duration(2 * time.Minute), Time: "ts"})
	rows := b.BoltFunc("rows", row).Fields("from", "values")
	for _, id := range results {
		rows.Shuffle(id)
	}
	b.UseBolt("out", stalling{file.Bolt{Dir: "/proc/self/cwd/exact"}}).Shuffle("rows").Parallelism(2)
	b.UseBolt("ledger", stalling{ledgerType{}}).Shuffle("events")
	return b
}

type squares struct{ Sum int64 }

// picky makes dead letters of 3, 13, 23 and so on up to 93.
func picky(in topology.Tuple, out topology.Output) error {
	if n := in.Int("n"); n < 100 && n%10 == 3 && exists("making") {
		return topology.BadRecord(errors.New("not while the fixture is made"))
	}
	out.Emit(in.Int("n"))
	return nil
}

// echo answers every third event, at the time of the one 40 later.
func echo(in topology.Tuple, out topology.Output) error {
	if n := in.Int("n") - 40; n >= 0 && n%3 == 0 {
		out.Emit(n, in.Int("ts"))
	}
	return nil
}

// row gives the results of all bolts one shape, with times as milliseconds.
func row(in topology.Tuple, out topology.Output) error {
	values := in.Values()
	for i, v := range values {
		if t, ok := v.(time.Time); ok {
			values[i] = t.UnixMilli()
		}
	}
	text, err := json.Marshal(values)
	if err == nil {
		out.Emit(in.Source(), string(text))
	}
	return err
}

// openHolder passes on the multiples of 7, which it holds for as long as the fixture is being made.
func openHolder(topology.Task) (topology.Bolt, error) {
	return topology.BoltFunc(func(in topology.Tuple, out topology.Output) error {
		switch {
		case in.Int("n")%7 != 0:
		case exists("making"):
			in.Hold()
		default:
			out.Emit(in.Int("n"))
		}
		return nil
	}), nil
}

type profile struct {
	Count  int
	Halves float64
	First  []byte
	Seen   []int64
	Last   time.Time
}

// openCustom uses each kind of managed state, and reports it when its timers fire.
func openCustom(task topology.Task) (topology.Bolt, error) {
	profiles := topology.NewState[profile](task, "profiles")
	sums := topology.NewState[int64](task, "sums", topology.TTL(century))
	digits := topology.NewTable[int64, int](task, "digits")
	parities := topology.NewTable[string, int64](task, "parities", topology.TTL(century))
	reminders := topology.NewTimers(task, "reminders", topology.Watermarks, func(key topology.Tuple, at time.Time, out topology.Output) error {
		out.Emit(key.String("key"), "reminder", at.UnixMilli())
		return nil
	})
	end := topology.NewTimers(task, "end", topology.ProcessingTime, func(key topology.Tuple, _ time.Time, out topology.Output) error {
		p, _ := profiles.Get(key)
		sum, _ := sums.Get(key)
		out.Emit(key.String("key"), "profile", []any{p.Count, p.Halves, string(p.First), p.Seen, p.Last.UnixMilli(), sum})
		for digit, n := range digits.All(key) {
			out.Emit(key.String("key"), "digit", []any{digit, n})
		}
		for parity, sum := range parities.All(key) {
			out.Emit(key.String("key"), parity, sum)
		}
		return nil
	})
	return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
		n, p := in.Int("n"), profiles.At(in)
		if p.Count == 0 {
			p.First = []byte(in.String("key"))
			end.Set(in, time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC))
		}
		p.Count++
		p.Halves += float64(n) / 2
		p.Last = in.Time("ts")
		if n%20 == 0 {
			p.Seen = append(p.Seen, n)
			reminders.Set(in, in.Time("ts").Add(5*time.Minute))
		}
		*sums.At(in) += n
		*digits.At(in, n%10)++
		*parities.At(in, []string{"even", "odd"}[n%2]) += n
		return nil
	}), nil
}
