package scenario

import (
	"cmp"
	"slices"

	"github.com/google/cel-go/common/types"

	"github.com/scalesim/scalesim/internal/scenario/input"
)

// PortsCommand is a step's command, whose templates may use the ports of a process.
type PortsCommand struct {
	// Process is empty if there is none to use.
	Process string
	Expand  func(ports map[string]int) (Command, error)
}

// CommandWithPorts reads a command that sees process.ports, of the process that
// w names or else of the only one. rehearsed is the command with made-up ports.
func (d *Draft) CommandWithPorts(w Written, process string, args, env *input.Node, dir string) (rehearsed Command, later PortsCommand) {
	b, names := d.builder, d.processNames()
	if len(names) == 1 {
		process = cmp.Or(process, names[0])
	}
	i := slices.Index(names, process)
	if i < 0 {
		if process != "" {
			b.Problem(w.At("process"), "no process is named %.70q%s", process, input.Suggest(process, names))
		}
		missing := types.NewErr("set the process key of exec to the process whose ports are meant")
		return b.with("process", missing).Command(args, env, dir), PortsCommand{}
	}
	madeUp := map[string]int{}
	for n, name := range b.processes[i].Ports {
		madeUp[name] = 20000 + n
	}
	expand := func(b *builder, ports map[string]int) Command {
		return b.with("process", map[string]any{"ports": ports}).Command(args, env, dir)
	}
	return expand(b, madeUp), PortsCommand{process, func(ports map[string]int) (Command, error) {
		fresh := b.fresh()
		command := expand(fresh, ports)
		return command, fresh.problems.Err()
	}}
}
