// Command scalesim runs Kubernetes scale tests on fake nodes. It is also each
// component of the embedded cluster, when it runs itself as a child.
package main

import (
	"os"

	"github.com/scalesim/scalesim/internal/cli"
	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/controlplane/headroom"
	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/controlplane/server"
)

func main() {
	if len(os.Args) > 1 && os.Args[1] == proc.Subcommand {
		os.Exit(server.Main(os.Args[2:]))
	}
	controlplane.Check = server.Check
	headroom.SpareCollections(16, 100)
	os.Exit(cli.Main(os.Args[1:], cli.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}))
}
