// Command gale is a distributed stream processor: one binary for the nodes, their workers and the client.
package main

import (
	"embed"
	"os"

	"github.com/galestream/gale/cli"
)

// library is the source that `gale new` gives a module to build against.
//
//go:embed go.mod go.sum ack api cli/*.go cli/demo.txt cli/completion cli/internal cli/loopback cluster components dataplane fsm internal job sched topology
var library embed.FS

func main() { os.Exit(cli.Main(os.Args, cli.Config{Library: library})) }
