package cli

import "github.com/urfave/cli/v2"

func topCommand() *cli.Command { return &cli.Command{Name: "top", Hidden: true} }
