// Command gale is a distributed stream processor: one binary for the nodes, their workers and the client.
package main

import (
	"os"

	"github.com/galestream/gale/cli"
)

func main() { os.Exit(cli.Main(os.Args)) }
