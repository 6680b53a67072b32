package cli

import "github.com/urfave/cli/v2"

func tapCommand() *cli.Command { return &cli.Command{Name: "tap", Hidden: true} }
