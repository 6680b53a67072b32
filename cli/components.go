package cli

import (
	"io"
	"slices"
	"strings"

	"github.com/galestream/gale/components"
	"github.com/galestream/gale/topology/specfile"
	"github.com/urfave/cli/v2"
)

func componentsCommand() *cli.Command {
	return &cli.Command{
		Name: "components", Usage: "list the ready-made spouts and bolts, with their settings", ArgsUsage: "[TYPE...]",
		Description: "It needs no cluster.\n\nExample:\n   gale components kafka",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "json", Usage: "print JSON"},
			&cli.BoolFlag{Name: "markdown", Usage: "print the reference page"},
		},
		Action: func(c *cli.Context) error {
			manuals, err := chooseManuals(c)
			switch {
			case err != nil:
				return err
			case c.Bool("json"):
				return printJSON(c.App.Writer, manuals)
			case c.Bool("markdown"):
				printReference(c.App.Writer, manuals)
			default:
				printManuals(c.App.Writer, manuals)
			}
			return nil
		},
	}
}

// typeNames lists each type once, though some are both a spout and a bolt.
func typeNames(manuals []specfile.Manual) []string {
	return slices.Compact(slices.Sorted(slices.Values(each(manuals, func(m specfile.Manual) string { return m.Type }))))
}

func chooseManuals(c *cli.Context) ([]specfile.Manual, error) {
	manuals, wanted := components.Catalog().Manuals(), c.Args().Slice()
	known := typeNames(manuals)
	for _, name := range wanted {
		if !slices.Contains(known, name) {
			return nil, misusef(c, "unknown type %q; the types are %s", name, strings.Join(known, ", "))
		}
	}
	return slices.DeleteFunc(manuals, func(m specfile.Manual) bool { return len(wanted) > 0 && !slices.Contains(wanted, m.Type) }), nil
}

func printManuals(w io.Writer, manuals []specfile.Manual) {
	for i, m := range manuals {
		if i > 0 {
			say(w, "")
		}
		say(w, "%s %s\n  %s", m.Type, m.Kind, m.About)
		var rows [][]any
		for _, s := range m.Settings {
			rows = append(rows, []any{"    " + s.Key, s.Type, s.Doc})
		}
		table(w, rows)
	}
}

const referenceOpening = "# Components\n\n" +
	"The ready-made spouts and bolts, and the keys that each takes under `with`. `gale components --markdown` writes\n" +
	"this page from the definitions that check a spec. In Go, each is a struct in a package under `components/`.\n\n" +
	"A duration is written as `30s` or [`7d`](values.md#durations), and a size as `64MiB`. A secret is [`{env: NAME}`, `{file: PATH}` or text](spec.md#secrets).\n\n" +
	"How they behave: [files](files.md), [Kafka](kafka.md), [HTTP](http.md), [PostgreSQL](postgres.md), [Redis](redis.md),\n" +
	"[transforms](transforms.md), [windows and joins](windows.md), [shell components](shell.md), [DRPC](drpc.md)."

var markdownEscaper = strings.NewReplacer(`\`, `\\`, "|", `\|`, "*", `\*`, "<", `\<`)

func printReference(w io.Writer, manuals []specfile.Manual) {
	say(w, "%s", referenceOpening)
	for _, m := range manuals {
		say(w, "\n## `%s` %s\n\n%s", m.Type, m.Kind, markdownEscaper.Replace(m.About))
		if len(m.Settings) > 0 {
			say(w, "\n| Key | Type | Meaning |\n|---|---|---|")
		}
		for _, s := range m.Settings {
			say(w, "| `%s` | %s | %s |", s.Key, s.Type, markdownEscaper.Replace(s.Doc))
		}
	}
}
