package cli

import "github.com/urfave/cli/v2"

func logLevelCommand() *cli.Command { return &cli.Command{Name: "log-level", Hidden: true} }
