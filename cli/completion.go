package cli

import (
	"context"
	"embed"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/galestream/gale/api/client"
	"github.com/urfave/cli/v2"
)

//go:embed completion
var completionScripts embed.FS

const (
	// completeWord is how the scripts call gale: with the words after its name, up to the one that is being typed.
	completeWord = "__complete"
	// completeLimit is how long a Tab waits for the cluster.
	completeLimit = 2 * time.Second
)

func completionCommand() *cli.Command {
	return &cli.Command{
		Name: "completion", Usage: "print a script that completes commands, flags and names in a shell", ArgsUsage: "bash|zsh|fish", Before: expect("the shell"),
		Description: "Example:\n   eval \"$(gale completion bash)\"    # in ~/.bashrc\n" +
			"   eval \"$(gale completion zsh)\"     # in ~/.zshrc, after compinit\n" +
			"   gale completion fish > ~/.config/fish/completions/gale.fish",
		Action: func(c *cli.Context) error {
			script, err := completionScripts.ReadFile("completion/gale." + c.Args().First())
			if err != nil {
				return misusef(c, "%q is not bash, zsh or fish", c.Args().First())
			}
			_, err = c.App.Writer.Write(script)
			return err
		},
	}
}

// complete prints what the last of the words may become, a line each. Given nothing, the shells offer files.
func complete(w io.Writer, app *cli.App, words []string) {
	if len(words) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), completeLimit)
	defer cancel()
	before, typed := words[:len(words)-1], words[len(words)-1]
	for _, choice := range choices(ctx, app, before, typed) {
		if strings.HasPrefix(choice, typed) {
			say(w, "%s", printable(choice))
		}
	}
}

func choices(ctx context.Context, app *cli.App, before []string, typed string) []string {
	if len(before) == 0 || len(before) == 1 && before[0] == "help" {
		return each(app.VisibleCommands(), func(c *cli.Command) string { return c.Name })
	}
	command := app.Command(before[0])
	if command == nil || slices.Contains(before, "--") {
		return nil
	}
	var arguments []string
	for i, valued := 1, valuedFlags(command); i < len(before); i++ {
		switch name := strings.TrimLeft(before[i], "-"); {
		case !isFlag(before[i]):
			arguments = append(arguments, before[i])
		case valued[name] && i+1 < len(before):
			i++
		case name == "component":
			return fromCluster(ctx, "COMPONENT", arguments)
		case valued[name]:
			return nil
		}
	}
	if strings.HasPrefix(typed, "-") {
		return append(each(command.VisibleFlags(), func(f cli.Flag) string { return "--" + f.Names()[0] }), "--help")
	}
	return argumentChoices(ctx, command, arguments)
}

// argumentChoices goes by the word that the command's usage has in the next place.
func argumentChoices(ctx context.Context, command *cli.Command, arguments []string) []string {
	usage := strings.Fields(strings.NewReplacer("[", "", "]", "").Replace(command.ArgsUsage))
	if len(usage) == 0 || len(arguments) >= len(usage) && !strings.HasSuffix(usage[len(usage)-1], "...") {
		return nil
	}
	switch place := strings.TrimSuffix(usage[min(len(arguments), len(usage)-1)], "..."); {
	case place == "--":
		return nil
	case place == strings.ToLower(place):
		return strings.Split(place, "|")
	case place == "TYPE":
		var names []string
		for _, manual := range catalog().Manuals() {
			names = append(names, manual.Type)
		}
		return slices.Compact(slices.Sorted(slices.Values(names)))
	default:
		return fromCluster(ctx, place, arguments)
	}
}

// fromCluster asks for the names that fit a place. A component is one of the topology that the last argument names.
// Errors are dropped, since they would land in the middle of the user's line.
func fromCluster(ctx context.Context, place string, arguments []string) (names []string) {
	cluster, err := client.FromEnvironment()
	if err != nil {
		return nil
	}
	defer cluster.Close()
	switch {
	case place == "NAME":
		list, _ := cluster.List(ctx)
		for _, t := range list.Topologies {
			names = append(names, t.Name)
		}
	case place == "NODE":
		view, _ := cluster.Cluster(ctx)
		for _, n := range view.Nodes {
			names = append(names, n.Name)
		}
	case place == "SCHEDULER":
		settings, _ := cluster.Settings(ctx)
		names = settings.Schedulers
	case (place == "COMPONENT" || place == "BOLT") && len(arguments) > 0:
		status, _ := cluster.Status(ctx, arguments[len(arguments)-1])
		for _, c := range status.Components {
			if place == "COMPONENT" || !c.Spout {
				names = append(names, c.ID)
			}
		}
	}
	return names
}

func each[T any](items []T, name func(T) string) []string {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = name(item)
	}
	return names
}
