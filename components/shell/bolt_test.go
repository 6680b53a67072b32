package shell_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/galestream/gale/components/shell"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/value"
)

var exactValues = []any{
	"", "é漢\U0001F600\u2028\ufffd", "a\x00b\x7f", "\nend\n", "\r\n\"\\", strings.Repeat("é", 1<<20),
	int64(math.MinInt64), int64(math.MaxInt64), uint64(math.MaxUint64), int64(1<<53 + 1), 1.0, 0.1, 5e-324, 1e300,
	nil, true, []any{int64(1), []any{}}, map[string]any{"ключ": map[string]any{"": nil}},
}

func TestValuesCrossExactlyInAnyLocale(t *testing.T) {
	t.Parallel()
	for name, command := range map[string]func(*testing.T, string) []string{
		"pystorm": pystorm, "ours": func(_ *testing.T, component string) []string { return ours(component) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.env["LC_ALL"], r.env["PYTHONUTF8"], r.env["PYTHONCOERCECLOCALE"] = "C", "0", "0"
			wantClean(t, r.values(exactValues...).through(shell.Bolt{Command: command(t, "Echo")}).run())
			if got := r.collected(); !reflect.DeepEqual(got, exactValues) {
				t.Errorf("got %.60q", got)
			}
		})
	}
}

func TestAKeyFromPythonMeetsTheSameKeyFromGo(t *testing.T) {
	t.Parallel()
	r := newRig(t).values(append([]any{int8(3), uint16(300), float32(0.5), struct{ B, A int }{1, 2}}, exactValues...)...)
	r.through(shell.Bolt{Command: ours("Echo")})
	var mu sync.Mutex
	meetings := map[string]int{}
	r.Bolt("meet", func(task topology.Task) (topology.Bolt, error) {
		return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
			mu.Lock()
			defer mu.Unlock()
			meetings[fmt.Sprintf("%.40q at task %d", in.At(0).AppendKey(nil), task.ID())]++
			return nil
		}), nil
	}).Parallelism(16).ByFields("source", "n").ByFields("child", "n")
	wantClean(t, r.run())
	for meeting, n := range meetings {
		if n != 2 {
			t.Errorf("%s came %d times", meeting, n)
		}
	}
	if len(meetings) != 4+len(exactValues) {
		t.Errorf("the keys are %v", meetings)
	}
}

// printed runs a bolt on decimals, and returns what it emits, in sorted order.
func printed(t *testing.T, command []string, decimals ...string) (texts []string) {
	t.Helper()
	var values []any
	for _, text := range decimals {
		d, err := value.ParseDecimal(text)
		if err != nil {
			t.Fatal(err)
		}
		values = append(values, d)
	}
	r := newRig(t).values(values...)
	r.UseBolt("child", shell.Bolt{Command: command, Fields: []string{"n"}, Env: r.env}).Shuffle("source")
	r.BoltFunc("print", func(in topology.Tuple, _ topology.Output) error {
		texts = append(texts, fmt.Sprint(in.At(0).Exact()))
		return nil
	}).Global("child")
	wantClean(t, r.run())
	slices.Sort(texts)
	return texts
}

func TestOurModulePassesDecimalsOnWithAllTheirDigits(t *testing.T) {
	t.Parallel()
	want := []string{
		"1.0", "19.90", "5", "9007199254740993.01",
		"[1.0 map[1:[1.0 <nil>]] 3.0 1.0 true]",
		"[19.90 map[1:[19.90 <nil>]] 59.70 19.9 true]",
		"[5 map[1:[5 <nil>]] 15 5.0 true]",
		"[9007199254740993.01 map[1:[9007199254740993.01 <nil>]] 27021597764222979.03 9007199254740994.0 true]",
	}
	if got := printed(t, ours("Digits"), want[:4]...); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestEachTupleOfABatchKeepsItsSourceAndDigits(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var left, right []any
	want := map[any]int{}
	for n := range int64(3000) {
		left, right = append(left, value.NewDecimal(n, 2)), append(right, n)
		want[fmt.Sprint("source n ", left[n])]++
		want[fmt.Sprint("other m ", n)]++
	}
	r.values(left...)
	r.Spout("other", emitting(right)).Fields("m")
	r.UseBolt("child", shell.Bolt{Command: ours("Origins"), Fields: []string{"n"}, Env: r.env}).Shuffle("source").Shuffle("other")
	r.BoltFunc("sink", r.collect).Shuffle("child")
	wantClean(t, r.run())
	got := map[any]int{}
	for _, v := range r.collected() {
		got[v]++
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %.500s", fmt.Sprint(got))
	}
}

func TestOurModuleKeepsToThePlainProtocolUnlessOfferedMore(t *testing.T) {
	t.Parallel()
	cmd := exec.Command("python3", "-B", "testdata/components.py", "Echo")
	cmd.Env = append(os.Environ(), "PYTHONPATH=python")
	cmd.Stdin = strings.NewReader(`{"conf":{},"context":{"source->stream->fields":{"a":{"default":["n"]}}}}` + "\nend\n" +
		`{"id":"7","comp":"a","stream":"default","task":1,"tuple":[1.50]}` + "\nend\n")
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	wantText(t, string(out), `"anchors":["7"],"tuple":[1.50]}`, `{"command":"ack","id":"7"}`)
}

func TestOurModuleLeavesABoltItsOwnNames(t *testing.T) {
	t.Parallel()
	r := newRig(t).values("a b")
	r.UseBolt("child", shell.Bolt{Command: ours("Compacts"), Fields: []string{"n"}, Env: r.env}).Shuffle("source")
	r.BoltFunc("sink", r.collect).Shuffle("child")
	wantClean(t, r.run())
	if got := r.collected(); !slices.Equal(got, []any{"ab"}) {
		t.Errorf("got %v", got)
	}
}

func TestAPickledTupleDoesNotGiveItsDigitsToAnotherNumber(t *testing.T) {
	t.Parallel()
	if got := printed(t, ours("Pickles"), "19.90"); !slices.Equal(got, []string{"true"}) {
		t.Errorf("got %q", got)
	}
}

func TestFractionsFromAChildAreDecimals(t *testing.T) {
	t.Parallel()
	need(t, "node", findNode)
	if got := printed(t, []string{"node", "double.js"}, "0.10", "1e20", "2.50"); !slices.Equal(got, []string{"0.2", "200000000000000000000", "5"}) {
		t.Errorf("got %q", got)
	}
}

func TestWhatCannotCrossFailsItsTupleAlone(t *testing.T) {
	t.Parallel()
	r := newRig(t).values(0, 1, 2, 3, []byte{1}, "\xff", math.NaN(), 7).through(shell.Bolt{Command: ours("Unfit")})
	result := r.run()
	var reasons strings.Builder
	for _, letter := range result.DeadLetters {
		reasons.WriteString(letter.Error + "\n")
	}
	wantText(t, reasons.String(), "340282366920938463463374607431768211456: it has more than 38", `\ud800`, "more than 64 levels", "the limit is 8388608",
		`field "n" from source cannot be sent to the child: it holds bytes`, "is not UTF-8", "holds NaN")
	if got := r.collected(); result.Dead != 7 || !slices.Equal(got, []any{int64(7)}) || strings.Count(r.logged(), "printed at import: é") != 1 {
		t.Errorf("got %v and %d dead letters, or the child was restarted", got, result.Dead)
	}
}

func TestAFaultyChildIsReplacedAndItsTuplesReplay(t *testing.T) {
	t.Parallel()
	for mischief, c := range map[string]struct {
		timeout float64
		want    []string
	}{
		"exit":   {30, []string{"`python3 components.py Echo` ended with exit status 3", "my last words"}},
		"garble": {30, []string{`wrote "{'command': 'sync'}" to stdout`}},
		"sleep":  {1, []string{"silent and idle past its timeout of 1s"}},
		"raise":  {30, []string{"ZeroDivisionError"}},
	} {
		t.Run(mischief, func(t *testing.T) {
			t.Parallel()
			r := newRig(t).numbers(200)
			result := r.through(shell.Bolt{Command: ours("Echo"), Conf: map[string]any{"mischief": mischief}, Timeout: seconds(c.timeout)}).run()
			r.wantNumbers(200)
			wantText(t, strings.Join(result.Errors, "\n"), c.want...)
		})
	}
}

func TestAForkOfOurBoltRepeatsNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t).numbers(200)
	wantClean(t, r.through(shell.Bolt{Command: ours("Echo"), Conf: map[string]any{"mischief": "fork", "always": []int{5, 100, 150}}}).run())
	if got := len(r.collected()); got != 200 {
		t.Errorf("got %d tuples", got)
	}
}

func TestAChildThatIsBusyOrSlowToStartIsLeftAlone(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		conf  map[string]any
		count int64
	}{
		"busy":          {map[string]any{"mischief": "work"}, 12},
		"slow to start": {map[string]any{"start": 2.5}, 500},
		"slow":          {map[string]any{"pause": 0.06}, 80},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t).numbers(c.count)
			r.Config.MessageTimeout = seconds(1.5)
			wantClean(t, r.through(shell.Bolt{Command: ours("Echo"), Conf: c.conf, Timeout: seconds(1.5)}).run())
			r.wantNumbers(c.count)
		})
	}
}

func TestAChildThatAcksRarelyGetsNoFloodAndNoTimeouts(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ spouts, most int }{"one spout": {1, 10}, "more than it is sent ahead": {3, 30}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.Config.MessageTimeout = seconds(1)
			var emitted atomic.Int64
			r.Spout("source", func(topology.Task) (topology.Spout, error) {
				return topology.SpoutFunc(func(out topology.Output) error {
					if len(r.collected()) >= 6 {
						return topology.ErrEnd
					}
					out.Emit(emitted.Add(1) - 1)
					return nil
				}), nil
			}).Fields("n").Parallelism(c.spouts)
			r.through(shell.Bolt{Command: ours("Echo"), Conf: map[string]any{"pause": 0.3}})
			wait := r.start()
			r.await("some acks", func() bool { return len(r.collected()) >= 6 })
			// Each ack makes room for one more.
			if n := int(emitted.Load()); n > c.most+6 {
				t.Fatalf("the spouts were let emit %d tuples", n)
			}
			wantClean(t, wait())
			r.wantNumbers(emitted.Load())
		})
	}
}

func TestABatchingChildGetsMoreThanTheSpoutsFirstLimit(t *testing.T) {
	t.Parallel()
	r := newRig(t).numbers(600)
	wantClean(t, r.through(shell.Bolt{Command: pystorm(t, "Full"), Conf: map[string]any{"size": 300}}).run())
	if got := r.collected(); !slices.Equal(got, []any{int64(300), int64(300)}) {
		t.Errorf("the batches had %v tuples", got)
	}
}

func TestTenMegabytesOnStderrBlockNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t).numbers(20)
	wantClean(t, r.through(shell.Bolt{Command: ours("Echo"), Conf: map[string]any{"mischief": "chatter"}}).run())
	r.wantNumbers(20)
	wantText(t, r.logged(), strings.Repeat("x", 99)+" component=child")
}

func TestOnlyTheRecordsThatKillTheChildBecomeDeadLetters(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		command func(*testing.T) []string
		poison  []int64
		reason  string
	}{
		"exit":    {func(*testing.T) []string { return ours("Echo") }, []int64{300, 302}, "exit status 3"},
		"pystorm": {func(t *testing.T) []string { return pystorm(t, "Echo") }, []int64{300}, "ValueError: cannot stomach it"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t).numbers(600)
			r.Config.MaxAttempts = 2
			result := r.through(shell.Bolt{Command: c.command(t), Conf: map[string]any{"mischief": "exit", "always": c.poison, "poison": c.poison[0]}}).run()
			r.wantNumbers(600, c.poison...)
			if result.Dead != len(c.poison) {
				t.Fatalf("the dead letters are %v", result.DeadLetters)
			}
			wantText(t, result.DeadLetters[0].Error, c.reason)
		})
	}
}

func TestAChildsErrorIsShownOnceWhetherOrNotAFailFollows(t *testing.T) {
	t.Parallel()
	r := newRig(t).numbers(1)
	r.through(shell.Bolt{Command: pystorm(t, "Grumbler")}).run()
	r.wantNumbers(1)
	for _, text := range []string{"ValueError: with a fail", "with an ack"} {
		if n := len(regexp.MustCompile(`level=ERROR msg="(Python.*)?`+text).FindAllString(r.logged(), -1)); n != 1 {
			t.Errorf("%q was logged %d times", text, n)
		}
	}
}

func TestAForgottenTupleIsReplayed(t *testing.T) {
	t.Parallel()
	r := newRig(t).numbers(10)
	r.Config.MessageTimeout = seconds(1)
	result := r.through(shell.Bolt{Command: ours("Forgetful")}).run()
	r.wantNumbers(10)
	wantText(t, strings.Join(result.Errors, "\n"), "neither acked nor failed a tuple within 1s")
}

func TestABatchingBoltIsNotCutOff(t *testing.T) {
	t.Parallel()
	for name, bolt := range map[string]func(*testing.T) shell.Bolt{
		"pystorm": func(t *testing.T) shell.Bolt { return shell.Bolt{Command: pystorm(t, "Sum"), Tick: seconds(0.05)} },
		"flushed": func(*testing.T) shell.Bolt { return shell.Bolt{Command: ours("Sum")} },
		"totals":  func(*testing.T) shell.Bolt { return shell.Bolt{Command: ours("Total"), Tick: seconds(3600)} },
	} {
		for _, ackers := range []int{0, 1} {
			t.Run(fmt.Sprintf("%s with %d ackers", name, ackers), func(t *testing.T) {
				t.Parallel()
				const count = 3000
				r := newRig(t).numbers(count)
				r.Config.Ackers = &ackers
				wantClean(t, r.through(bolt(t)).run())
				if sum := r.sum(); sum != count*(count-1)/2 {
					t.Errorf("the batches sum to %d", sum)
				}
			})
		}
	}
}

func TestTuplesThatWaitForATickOutlastTheMessageTimeout(t *testing.T) {
	t.Parallel()
	r := newRig(t).numbers(5)
	r.Config.MessageTimeout = seconds(1)
	wantClean(t, r.through(shell.Bolt{Command: ours("Sum"), Tick: seconds(1), Conf: map[string]any{"ticks": 2}}).run())
	if sum := r.sum(); sum != 10 {
		t.Errorf("the sum is %d", sum)
	}
}

func TestNodeBoltThatWaitsForTaskIDsAndAnchorsItsEmits(t *testing.T) {
	t.Parallel()
	need(t, "node", findNode)
	r := newRig(t).numbers(2000)
	r.UseBolt("child", shell.Bolt{Command: []string{"node", "double.js"}, Fields: []string{"n"}}).Shuffle("source")
	refused := false
	r.BoltFunc("sink", func(in topology.Tuple, out topology.Output) error {
		if in.Int("n") == 100 && !refused {
			refused = true
			return errors.New("not now")
		}
		return r.collect(in, out)
	}).Shuffle("child")
	if result := r.run(); r.sum() != 2000*1999 || result.Counts["source"].Failed != 1 {
		t.Errorf("the sum is %d, and the counts are %+v", r.sum(), result.Counts)
	}
}

func TestAChildKnowsItsPlaceAndNoCredentials(t *testing.T) {
	t.Setenv("GALE_SECRET", "hush-secret")
	t.Setenv("GALE_TOKEN", "hush-token")
	r := newRig(t).numbers(1)
	r.Config.Params = map[string]string{"city": "Zürich", "both": "param"}
	r.UseBolt("child", shell.Bolt{
		Command: ours("Introspect"), Fields: []string{"facts"}, Streams: map[string][]string{"side": {"n"}, "aimed": {"n"}},
		Env: map[string]string{"PATH": "/more", "COLOUR": "red"}, Conf: map[string]any{"both": []int{1}},
	}).Tick(time.Hour).ByFields("source", "n")
	r.BoltFunc("sink", r.collect).Global("child")
	ignore := func(topology.Tuple, topology.Output) error { return nil }
	r.BoltFunc("side", ignore).Read(topology.Input{From: "child", Stream: "side"})
	r.BoltFunc("aimed", ignore).Read(topology.Input{From: "child", Stream: "aimed", Grouping: topology.Direct})
	result := r.run()
	wantClean(t, result)
	if c := result.Counts["child"]; c.Counters["seen"] != 2 || c.Gauges["level"] != 7 || result.Counts["aimed"].Executed != 1 {
		t.Errorf("the counts are %+v", result.Counts)
	}
	var facts strings.Builder
	encoder := json.NewEncoder(&facts)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(r.collected()); err != nil || strings.Contains(facts.String(), "hush-") {
		t.Fatalf("the child has a credential, or %v", err)
	}
	wantText(t, facts.String(), `"both":[1],"city":"Zürich"`, `"topology.name":"rig"`, `"topology.tick.tuple.freq.secs":3600`,
		`"topology.message.timeout.secs":30,`, `"COLOUR":"red"`, `:/more"`, `"tasks":[4]`, `"componentid":"child"`, `"taskid":2`,
		`"task->component":{"1":"source","2":"child","3":"sink","4":"side","5":"aimed","6":"__acker"}`,
		`"source->stream->fields":{"source":{"default":["n"]}}`, `"streams":["default","aimed","side"]`,
		`"source->stream->grouping":{"source":{"default":{"fields":["n"],"type":"FIELDS"}}}`,
		`"aimed":{"aimed":{"type":"DIRECT"}},"default":{"sink":{"fields":[],"type":"FIELDS"}}`)
}

func TestBadSettingsAreRefused(t *testing.T) {
	for want, bolt := range map[string]shell.Bolt{
		"with.command: a shell component needs a program": {},
		"with.timeout: -1s is out of range":               {Command: []string{"x"}, Timeout: seconds(-1)},
		`with.env: "A=B" cannot be set`:                   {Command: []string{"x"}, Env: map[string]string{"A=B": ""}},
		"with.env: GALE_TOKEN is never given":             {Command: []string{"x"}, Env: map[string]string{"GALE_TOKEN": "t"}},
		"with.conf: it has no form in JSON":               {Command: []string{"x"}, Conf: map[string]any{"f": math.NaN()}},
		`declares stream "default" twice`:                 {Command: []string{"x"}, Fields: []string{"a"}, Streams: map[string][]string{"default": {"a"}}},
	} {
		r := newRig(t).numbers(1)
		r.UseBolt("child", bolt).Shuffle("source")
		_, err := r.Build()
		wantText(t, fmt.Sprint(err), want)
	}
}
