package cli

import (
	"context"
	"embed"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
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

// complete prints the completions of the last word, one to a line. If it prints none, the shells offer file names.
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

// argumentChoices finds the next argument's placeholder in the command's usage, such as NAME, and returns what fits it.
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
		return typeNames(catalog().Manuals())
	default:
		return fromCluster(ctx, place, arguments)
	}
}

// fromCluster asks the cluster for the names that fit a placeholder. A component is one of the topology that the last argument names.
// Errors are dropped, since they would land in the middle of the user's line.
func fromCluster(ctx context.Context, place string, arguments []string) []string {
	cluster, err := client.FromEnvironment()
	if err != nil {
		return nil
	}
	defer cluster.Close()
	switch {
	case place == "NAME":
		list, _ := cluster.List(ctx)
		return each(list.Topologies, func(t types.Summary) string { return t.Name })
	case place == "NODE":
		view, _ := cluster.Cluster(ctx)
		return each(view.Nodes, func(n types.Node) string { return n.Name })
	case place == "SCHEDULER":
		settings, _ := cluster.Settings(ctx)
		return settings.Schedulers
	case (place == "COMPONENT" || place == "BOLT") && len(arguments) > 0:
		status, _ := cluster.Status(ctx, arguments[len(arguments)-1])
		fitting := slices.DeleteFunc(status.Components, func(c types.Component) bool { return place == "BOLT" && c.Spout })
		return each(fitting, func(c types.Component) string { return c.ID })
	}
	return nil
}
