package cli

import "github.com/urfave/cli/v2"

func logsCommand() *cli.Command { return &cli.Command{Name: "logs", Hidden: true} }
