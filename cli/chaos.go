package cli

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/galestream/gale/internal/chaos"
	"github.com/galestream/gale/topology"
	"github.com/urfave/cli/v2"
)

func chaosCommand() *cli.Command {
	return &cli.Command{
		Name: "chaos", Usage: "inject faults into a temporary cluster, and check that it loses nothing", Before: expect(), Action: runChaos,
		Description: "It runs numbered records through three nodes on this machine, injects faults while clients submit and kill\n" +
			"topologies, and prints a timeline and a verdict. If a record is lost or another check fails, it exits 1 and keeps the logs.\n\n" +
			"Example:\n   gale chaos --faults leader,worker --duration 30s\n   gale chaos --guarantee exactly-once",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "guarantee", Value: string(topology.AtLeastOnce), Usage: "the `GUARANTEE` to check: at-least-once or exactly-once"},
			&cli.StringFlag{
				Name: "faults", DefaultText: "all but daemons, or with exactly-once all",
				Usage: "the `KINDS` to inject, out of " + strings.Join(chaos.Kinds(), ", ") + ", and with exactly-once " + strings.Join(chaos.ExactKinds(), ", "),
			},
			durationFlag(cli.GenericFlag{Name: "duration", Usage: "keep injecting faults for this `TIME`, and until there has been one of each kind"}, time.Minute),
			&cli.UintFlag{Name: "count", Usage: "inject `N` faults, however long that takes", DefaultText: "as many as fit"},
			&cli.Uint64Flag{Name: "seed", Usage: "choose the faults by this `NUMBER`", DefaultText: "random"},
			&cli.Int64Flag{Name: "rate", Value: 5000, Usage: "run `N` records a second", Action: between[int64]("rate", 100, 100_000)},
			durationFlag(cli.GenericFlag{Name: "patience", Usage: "the `TIME` that any one recovery may take"}, 25*time.Second),
			&cli.Int64Flag{Name: "drop-every", Usage: "make the topology drop one record in `N`, to see the check fail", DefaultText: "none"},
			&cli.Int64Flag{Name: "repeat-every", Usage: "make an exactly-once topology duplicate one record in `N`, to see the check fail", DefaultText: "none"},
		},
	}
}

func chaosConfig(c *cli.Context) (chaos.Config, error) {
	config := chaos.Config{
		Count: int(c.Uint("count")), Duration: c.Duration("duration"), Seed: c.Uint64("seed"),
		Rate: c.Int64("rate"), Patience: c.Duration("patience"), DropEvery: c.Int64("drop-every"), RepeatEvery: c.Int64("repeat-every"),
	}
	if !c.IsSet("seed") {
		config.Seed = rand.Uint64N(1e9)
	}
	known, asked := chaos.Kinds(), strings.Split(c.String("faults"), ",")
	if !c.IsSet("faults") {
		asked = slices.DeleteFunc(chaos.Kinds(), func(kind string) bool { return kind == "daemons" })
	}
	switch guarantee := topology.Guarantee(c.String("guarantee")); guarantee {
	case topology.AtLeastOnce:
	case topology.ExactlyOnce:
		config.ExactlyOnce = true
		known = append(known, chaos.ExactKinds()...)
		if !c.IsSet("faults") {
			asked = known
		}
	default:
		return config, misusef(c, "--guarantee must be %s or %s, not %q", topology.AtLeastOnce, topology.ExactlyOnce, guarantee)
	}
	for _, kind := range asked {
		kind = strings.TrimSpace(kind)
		switch {
		case slices.Contains(known, kind):
		case slices.Contains(chaos.ExactKinds(), kind):
			return config, misusef(c, "the fault %q needs --guarantee exactly-once", kind)
		default:
			return config, misusef(c, "unknown fault %q; there are %s", kind, strings.Join(known, ", "))
		}
		config.Kinds = append(config.Kinds, kind)
	}
	switch {
	case config.Duration <= 0 || config.Patience <= 0 || config.DropEvery < 0 || config.RepeatEvery < 0:
		return config, misusef(c, "--duration, --patience, --drop-every and --repeat-every must be above 0")
	case config.RepeatEvery > 0 && !config.ExactlyOnce:
		return config, misusef(c, "--repeat-every needs --guarantee exactly-once")
	}
	return config, nil
}

func runChaos(c *cli.Context) error {
	config, err := chaosConfig(c)
	if err != nil {
		return err
	}
	ctx, stop := untilSignal(c)
	defer stop()
	config.Dir, err = os.MkdirTemp("", "gale-chaos-")
	if err == nil {
		config.Dir, err = filepath.Abs(config.Dir)
	}
	if err != nil {
		return err
	}
	timeline, err := os.Create(filepath.Join(config.Dir, "timeline.txt"))
	if err != nil {
		return err
	}
	defer timeline.Close()
	out := io.MultiWriter(timeline, c.App.Writer)
	config.Timeline = func(elapsed time.Duration, event string) {
		if ctx.Err() == nil {
			say(out, "%7.2fs  %s", elapsed.Seconds(), event)
		}
	}
	say(out, "seed %d, faults %s", config.Seed, strings.Join(config.Kinds, ","))
	verdict, err := chaos.Run(ctx, config)
	if ctx.Err() != nil {
		return errors.Join(errInterrupted, os.RemoveAll(config.Dir))
	}
	if err == nil {
		showVerdict(out, verdict)
		if verdict.Passed() {
			return os.RemoveAll(config.Dir)
		}
		err = errors.New("the cluster failed the test")
	}
	return fmt.Errorf("%w; the logs are in %s, and the seed was %d", err, config.Dir, config.Seed)
}

func showVerdict(w io.Writer, v chaos.Verdict) {
	rows := [][]any{{"FAULT", "COUNT", "RECORDS: MEDIAN", "WORST", "WRITES: MEDIAN", "WORST"}}
	faults := 0
	for _, label := range slices.Sorted(maps.Keys(v.Recoveries)) {
		var records, writes []time.Duration
		for _, r := range v.Recoveries[label] {
			records = append(records, r.Records)
			writes = append(writes, r.Writes)
		}
		row := []any{label, len(records)}
		for _, times := range [][]time.Duration{records, writes} {
			slices.Sort(times)
			n := len(times)
			row = append(row, fmt.Sprintf("%.2fs", (times[(n-1)/2]+times[n/2]).Seconds()/2), fmt.Sprintf("%.2fs", times[n-1].Seconds()))
		}
		rows = append(rows, row)
		faults += len(records)
	}
	say(w, "")
	if faults > 0 {
		table(w, rows)
		say(w, "")
	}
	say(w, "%s, %s: %s lost, %s duplicated", counted(faults, "fault"), counted(uint64(v.Records), "record"), grouped(v.Lost), grouped(v.Duplicated))
	kept := "nothing was lost"
	if v.Totals > 0 {
		kept = "every total is exact, the sink has no gap and no duplicate, no published output disappeared"
		say(w, "%s checked, after %s, %s and %s", counted(v.Totals, "total"), counted(v.Checkpoints, "checkpoint"), counted(v.Rollbacks, "rollback"), counted(v.Retried, "retried tuple"))
	}
	for _, broken := range v.Broken {
		say(w, "broken: %s", broken)
	}
	if v.Passed() {
		say(w, "PASS: %s, no healthy worker was replaced, and the history of %s is linearizable", kept, counted(v.Calls, "API call"))
	} else {
		say(w, "FAIL")
	}
}
