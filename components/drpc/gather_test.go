package drpc

import (
	"bytes"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
	"pgregory.net/rapid"
)

type tally struct{ n int }

func (c *tally) Execute(topology.Tuple, Output) error { c.n++; return nil }
func (c *tally) Finish(out Output) error              { out.Emit(c.n); return nil }

// Whatever is lost, and however the senders interleave, a result is right and nothing is remembered for good.
func TestAResultIsWholeOrThereIsNone(t *testing.T) {
	type message struct {
		request int
		done    bool
		sent    int
	}
	rapid.Check(t, func(t *rapid.T) {
		last := &stage{Step: Step{ID: "last", Gather: func(topology.Task) Batch { return new(tally) }}, previous: &Step{ID: "spread"}}
		d, err := jobtest.UseBolt(last, jobtest.From("spread", "n", ReturnInfo),
			jobtest.Read(topology.Input{From: "spread", Stream: doneStream}, sentField, ReturnInfo))
		if err != nil {
			t.Fatal(err)
		}
		defer d.Close()
		queues := make([][]message, rapid.IntRange(1, 3).Draw(t, "senders"))
		d.Instance().(*gatherer).senders = len(queues)

		const requests = 3
		var tuples [requests]int
		var spoiled [requests]bool
		for sender := range queues {
			for request := range requests {
				n := rapid.IntRange(0, 3).Draw(t, "tuples")
				queues[sender] = append(queues[sender], slices.Repeat([]message{{request: request}}, n)...)
				tuples[request] += n
				if rapid.IntRange(0, 9).Draw(t, "fate") == 9 {
					n, spoiled[request] = abandoned, true
				}
				queues[sender] = append(queues[sender], message{request, true, n})
			}
		}
		id := func(request int) string { return requestID(1, "x", uint64(request)) }
		for len(queues) > 0 {
			sender := rapid.IntRange(0, len(queues)-1).Draw(t, "sender")
			switch m := queues[sender][0]; {
			case rapid.IntRange(0, 19).Draw(t, "loss") == 19:
				spoiled[m.request] = true
			case m.done:
				d.FeedFrom("spread", doneStream, m.sent, id(m.request))
			default:
				d.Feed(1, id(m.request))
			}
			queues[sender] = queues[sender][1:]
			if len(queues[sender]) == 0 {
				queues = slices.Delete(queues, sender, sender+1)
			}
		}

		for request := range requests {
			var got, want []string
			for _, m := range d.Sent() {
				if r, _ := decodeReply(m.Body); r.id == id(request) && !r.failed {
					got = append(got, string(r.text))
				}
			}
			if !spoiled[request] {
				want = []string{strconv.Itoa(tuples[request])}
			}
			if !slices.Equal(got, want) {
				t.Errorf("request %d has the results %q, not %q", request, got, want)
			}
		}
		if err := d.Advance(time.Duration(d.Task().Spec().Config.MessageTimeout) + sweepEvery); err != nil {
			t.Fatal(err)
		}
		if open := d.Instance().(*gatherer).open; len(open) > 0 {
			t.Errorf("%d requests are remembered after the timeout", len(open))
		}
	})
}

func FuzzReply(f *testing.F) {
	f.Add(requestID(3, "ABC", 1), true, []byte("a b"))
	f.Add("1-a b-2", false, []byte{})
	f.Fuzz(func(t *testing.T, id string, failed bool, text []byte) {
		if r, ok := decodeReply(text); ok && !bytes.Equal(r.encode(), text) {
			t.Errorf("%q was read as %+v", text, r)
		}
		if _, valid := spoutOf(id); !valid {
			return
		}
		if r, ok := decodeReply(reply{id, failed, text}.encode()); !ok || r.id != id || r.failed != failed || !bytes.Equal(r.text, text) {
			t.Errorf("it came back as %+v", r)
		}
	})
}
