package cli

import "github.com/urfave/cli/v2"

func eventsCommand() *cli.Command { return &cli.Command{Name: "events", Hidden: true} }
