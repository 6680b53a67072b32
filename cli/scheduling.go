package cli

import (
	"encoding/json"
	"io"
	"os"
	"strings"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
	"github.com/urfave/cli/v2"
	"go.yaml.in/yaml/v3"
)

func schedulerCommand() *cli.Command {
	return &cli.Command{
		Name: "scheduler", Usage: "show the cluster's scheduler, or choose another", ArgsUsage: "[SCHEDULER]", Before: atMostOne,
		Description: "Choosing one replaces the previous one's settings, and may move running workers.\n\n" +
			"Example:\n   gale scheduler multitenant --config '{quotas: {ads: 2, search: 1}}'",
		Flags: []cli.Flag{&cli.StringFlag{Name: "config", Usage: "its settings, as `YAML` or JSON"}, jsonFlag()},
		Action: func(c *cli.Context) error {
			change, err := schedulerChange(c)
			if err != nil {
				return err
			}
			return settingsAction(change, showScheduler)(c)
		},
	}
}

func schedulerChange(c *cli.Context) (change types.SettingsChange, err error) {
	if !c.Args().Present() {
		if c.IsSet("config") {
			err = misusef(c, "--config needs the NAME of the scheduler that it is for")
		}
		return change, err
	}
	change.Scheduler = &types.Scheduler{Name: c.Args().First()}
	var config map[string]any
	err = yaml.Unmarshal([]byte(c.String("config")), &config)
	if err == nil && len(config) > 0 {
		change.Scheduler.Config, err = json.Marshal(config)
	}
	if err != nil {
		return change, misusef(c, "--config should be like '{settle: 30s}', with keys that are text: %w", err)
	}
	return change, nil
}

// settingsAction makes a change, unless it is empty, and shows the settings.
func settingsAction(change types.SettingsChange, show func(io.Writer, types.Settings)) cli.ActionFunc {
	return view(func(c *cli.Context, api *client.Client) (types.Settings, error) {
		if change == (types.SettingsChange{}) {
			return api.Settings(c.Context)
		}
		return api.Configure(c.Context, change)
	}, show)
}

func showScheduler(w io.Writer, s types.Settings) {
	say(w, "%s", strings.TrimSpace("scheduler: "+s.Scheduler.Name+" "+string(s.Scheduler.Config)))
	say(w, "available: %s", strings.Join(s.Schedulers, ", "))
	if s.SchedulerError != "" {
		say(w, "no worker can be scheduled or moved: %s", s.SchedulerError)
	}
}

func linksCommand() *cli.Command {
	return &cli.Command{
		Name: "links", Usage: "show or choose whether tuples between machines are encrypted with TLS", ArgsUsage: "[tls|plain]", Before: atMostOne,
		Description: "With plain links, workers still authenticate each other, but anyone on the network can read and alter\n" +
			"their tuples. A choice applies to the workers that start after it.\n\nExample:\n   gale links plain",
		Flags: []cli.Flag{jsonFlag()},
		Action: func(c *cli.Context) error {
			var change types.SettingsChange
			if mode := c.Args().First(); mode == "tls" || mode == "plain" {
				change.PlainLinks = new(mode == "plain")
			} else if c.Args().Present() {
				return misusef(c, "%q is neither tls nor plain", mode)
			}
			return settingsAction(change, func(w io.Writer, s types.Settings) {
				say(w, "%s", map[bool]string{false: "tls", true: "plain"}[s.PlainLinks])
			})(c)
		},
	}
}

func planCommand() *cli.Command {
	return &cli.Command{
		Name: "plan", Usage: "show where a job would run, without submitting it", ArgsUsage: jobUsage, Before: expect("JOB"),
		Description: "Example:\n   gale plan examples/wordcount.yaml",
		Flags:       jobFlags(nameFlag(), jsonFlag()),
		Action: view(func(c *cli.Context, api *client.Client) (types.Plan, error) {
			spec, err := specFor(c, api)
			if err != nil {
				return types.Plan{}, err
			}
			return api.Plan(c.Context, spec)
		}, showPlan),
	}
}

func showPlan(w io.Writer, plan types.Plan) {
	say(w, "%s would have %s under the %s scheduler", plan.Name, counted(len(plan.Workers), "worker"), plan.Scheduler)
	if plan.Reason != "" {
		say(w, "%s", plan.Reason)
	}
	rows := [][]any{{"WORKER ON", "CPU", "MEMORY", "EXECUTORS"}}
	for _, worker := range plan.Workers {
		rows = append(rows, []any{worker.Node, worker.Needs.CPU, worker.Needs.Memory, executorList(worker.Executors)})
	}
	if len(rows) > 1 {
		say(w, "")
		table(w, rows)
	}
	for _, d := range plan.Disturbs {
		if d.Evicted {
			say(w, "it would evict %s", d.Name)
		} else {
			say(w, "it would move %s of %s", counted(d.Executors, "executor"), d.Name)
		}
	}
	if plan.Replaces {
		say(os.Stderr, "note: a topology called %s is running; this is the plan for when it has gone", plan.Name)
	}
}
