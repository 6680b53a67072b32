package cli

import (
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"
	"pgregory.net/rapid"
)

// parse runs a command line as far as its action, and returns what that would be given.
func parse(line ...string) (parsed *cli.Context, err error) {
	app := newApp(Config{})
	app.Writer = io.Discard
	for _, command := range app.Commands {
		command.Action = func(c *cli.Context) error {
			parsed = c
			return nil
		}
	}
	args, err := arrange(app, append([]string{"gale"}, line...))
	if err == nil {
		err = app.Run(args)
	}
	return parsed, err
}

func TestFlagsMeanTheSameAnywhereOnTheLine(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// A value may look like anything but the separator.
		name := rapid.SampledFrom([]string{"plain", "-dashed", "--wait", "--name", "-h", "--help", "a=b", "-", ""}).Draw(t, "name")
		path := rapid.SampledFrom([]string{"job.yaml", "-", "name", "help", "two words"}).Draw(t, "job")
		parts := [][]string{{path}, rapid.SampledFrom([][]string{{"--name", name}, {"-name", name}, {"--name=" + name}}).Draw(t, "spelling")}
		wait := rapid.Bool().Draw(t, "wait")
		if wait {
			parts = append(parts, []string{"--wait"})
		}
		line := slices.Concat(rapid.Permutation(parts).Draw(t, "order")...)
		passed := rapid.SliceOf(rapid.SampledFrom([]string{"x", "--", "--wait", "--name", "-h"})).Draw(t, "passed")
		if len(passed) > 0 {
			line = slices.Concat(line, []string{"--"}, passed)
		}
		c, err := parse(append([]string{"submit"}, line...)...)
		if err != nil || c == nil {
			t.Fatalf("%q did not run: %v", line, err)
		}
		if c.Args().First() != path || c.String("name") != name || c.Bool("wait") != wait || !slices.Equal(programArgs(c), passed) {
			t.Fatalf("%q gave %q, the name %q, wait %v and %q", line, c.Args().Slice(), c.String("name"), c.Bool("wait"), programArgs(c))
		}
	})
}

func TestANameMayStartWithADashAfterTheSeparator(t *testing.T) {
	c, err := parse("kill", "-w", "3", "--", "-odd")
	if err != nil || c.Args().First() != "-odd" || c.String("wait") != "3" {
		t.Fatal(c, err)
	}
}

func TestHelpWinsOverArguments(t *testing.T) {
	for _, line := range []string{"status job --help", "status -h job", "submit --wait -h", "kill a b -w 1 --help"} {
		if c, err := parse(strings.Fields(line)...); c != nil || err != nil {
			t.Errorf("%q should only show help; it ran: %v, with the error %v", line, c != nil, err)
		}
	}
}

func TestEveryCommandHasHelpWithAnExampleThatParses(t *testing.T) {
	for _, command := range newApp(Config{}).Commands {
		_, examples, _ := strings.Cut(command.Description, "Example")
		lines := regexp.MustCompile(`gale (`+command.Name+`\b[^\n#|&>)<]*)`).FindAllStringSubmatch(examples, -1)
		if command.Hidden || command.Usage == "" || len(lines) == 0 {
			t.Errorf("%s lacks a usage, or an example that calls it", command.Name)
		}
		for _, line := range lines {
			if _, err := parse(regexp.MustCompile(`'[^']*'|"[^"]*"|\S+`).FindAllString(line[1], -1)...); err != nil {
				t.Errorf("gale %s: %v", line[1], err)
			}
		}
	}
}

func TestCompletionOfCommandsFlagsAndFixedWords(t *testing.T) {
	for line, want := range map[string]string{
		"de": "demo dev deactivate dead-letters", "help sub": "submit", "submit --wa": "--wait", "kill a --": "--wait --help",
		"links ": "tls plain", "links tls ": "", "state ": "get", "completion z": "zsh", "components file sp": "split",
		"submit --name --wa": "", "submit --name x --wa": "--wait", "submit job -- --wa": "", "submit job ": "", "nosuch ": "",
	} {
		var got strings.Builder
		complete(&got, newApp(Config{}), strings.Split(line, " "))
		if strings.Join(strings.Fields(got.String()), " ") != want {
			t.Errorf("%q completes to %q, want %q", line, got.String(), want)
		}
	}
}
