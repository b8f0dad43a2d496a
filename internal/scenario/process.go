package scenario

import (
	"cmp"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/google/cel-go/common/types"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/text/redact"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

const defaultStartTimeout = time.Minute

var (
	// reservedProcess matches the names under which results list other things.
	reservedProcess = regexp.MustCompile(`^(etcd|kube-.*|kwok.*|scalesim|` + result.AllClients + `)$`)
	pprofProfiles   = []string{"allocs", "block", "cpu", "goroutine", "heap", "mutex", "threadcreate"}
)

func (b *builder) process(spec *processSpec) Process {
	process := Process{
		Name: spec.Name, Replaces: spec.Replaces, ServiceAccount: spec.ServiceAccount,
		StartTimeout: cmp.Or(time.Duration(spec.StartTimeout), defaultStartTimeout),
		Manifests:    b.manifests(spec), Ports: b.ports(spec),
		AsShipped: spec.Has("binary"), Container: spec.Container, ReactsWithin: time.Duration(spec.ReactsWithin),
	}
	b.checkProgram(spec)
	if process.AsShipped {
		process.Ports = withContainerPorts(process)
	}
	b.CheckDNSLabel("process name", spec.Name, spec.At("name"))
	if reservedProcess.MatchString(spec.Name) {
		b.Problem(spec.At("name"), "a process cannot be named %q: etcd, kube-*, kwok*, scalesim and total are taken in results", spec.Name)
	} else if slices.Contains(b.Processes(), spec.Name) {
		b.Problem(spec.At("name"), "there is already a process named %q", spec.Name)
	}
	if namespace, name, _ := strings.Cut(spec.ServiceAccount, "/"); spec.ServiceAccount != "" &&
		len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0 {
		b.Problem(spec.At("serviceAccount"), "serviceAccount must be namespace/name, not %.70q", spec.ServiceAccount)
	}
	if info, err := os.Stat(joinPath(b.absDir, spec.Dir)); spec.Dir != "" && (err != nil || !info.IsDir()) {
		b.Problem(spec.At("dir"), "there is no folder %s", joinPath(b.dir, spec.Dir))
	}
	if spec.Metrics != nil {
		for _, name := range spec.Metrics.Names {
			if _, err := metric.ParseSelector(name.text); err != nil {
				b.Problem(name.at, "%v", err)
			}
			process.Metrics = appendNew(process.Metrics, name.text)
		}
	}
	if spec.Pprof != nil {
		for _, name := range spec.Pprof.Profiles {
			if !slices.Contains(pprofProfiles, name.text) {
				b.Problem(name.at, "a profile must be %s, not %.60q", text.Or(pprofProfiles), name.text)
			}
			process.Profiles = appendNew(process.Profiles, name.text)
		}
		if len(process.Profiles) == 0 {
			process.Profiles = []string{"heap"}
		}
	}

	// A rehearsal with made-up values finds now what would fail at the start.
	rehearsal := Runtime{Kubeconfig: "/run/kubeconfig", CertDir: "/run/certs", Dir: "/run", Ports: map[string]int{}}
	for i, name := range process.Ports {
		rehearsal.Ports[name] = 20000 + i
	}
	b.launch(spec, rehearsal)
	process.Launch = func(runtime Runtime) (Launch, error) {
		later := b.fresh()
		launch := later.launch(spec, runtime)
		return launch, later.problems.Err()
	}
	return process
}

func (b *builder) checkProgram(spec *processSpec) {
	switch command, binary := spec.Has("command"), spec.Has("binary"); {
	case command && binary:
		b.Problem(spec.Node.KeyAt("command"), "a process has a binary or a command, not both; give a binary's own arguments as args")
	case !command && !binary && !b.silenced[spec.At()]:
		b.Problem(spec.At(), "a process needs a binary or a command")
	case command:
		for _, key := range []string{"args", "container"} {
			if spec.Has(key) {
				b.Problem(spec.Node.KeyAt(key), "%s goes with binary; a command takes nothing from a container, and lists all its arguments", key)
			}
		}
	}
}

// withContainerPorts adds the names of the replaced Deployment's ports to the process's own.
func withContainerPorts(process Process) []string {
	names := process.Ports
	for _, object := range process.Manifests {
		var deployment appsv1.Deployment
		if object.GroupVersionKind().GroupKind().String() != "Deployment.apps" || cmp.Or(process.Replaces, object.GetName()) != object.GetName() ||
			runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &deployment) != nil {
			continue
		}
		for _, container := range deployment.Spec.Template.Spec.Containers {
			for _, port := range container.Ports {
				if port.Name != "" {
					names = appendNew(names, port.Name)
				}
			}
		}
	}
	return names
}

func appendNew(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

// Processes names the processes under test.
func (f *file) Processes() []string {
	var names []string
	for _, process := range f.processes {
		names = append(names, process.Name)
	}
	return names
}

// Process returns the process under test of that name.
func (d *Draft) Process(name string) (process Process, found bool) {
	if i := slices.Index(d.Processes(), name); i >= 0 {
		return d.processes[i], true
	}
	return Process{}, false
}

func (b *builder) ports(spec *processSpec) []string {
	var ports []string
	for _, port := range spec.Ports {
		if !identifier.MatchString(port.text) {
			b.Problem(port.at, "ports lists names such as metrics, for ${{ process.ports.metrics }}; %.60q is not one", port.text)
		}
		ports = appendNew(ports, port.text)
	}
	return appendNew(ports, "webhook")
}

// manifests are a project's own files, so they are not templates.
func (b *builder) manifests(spec *processSpec) []input.Object {
	before := len(b.problems)
	objects := b.objects(b.readSources("manifests", spec.Manifests.Node))
	var deployments []string
	for _, object := range objects {
		if object.GroupVersionKind().GroupKind().String() == "Deployment.apps" {
			deployments = append(deployments, object.GetName())
		}
	}
	switch {
	case len(b.problems) > before:
	case spec.Replaces != "" && len(deployments) == 0:
		b.Problem(spec.At("replaces"), "the manifests have no Deployment to replace")
	case spec.Replaces != "" && !slices.Contains(deployments, spec.Replaces):
		b.Problem(spec.At("replaces"), "the manifests have no Deployment %q; replaces must be %s", spec.Replaces, text.Or(deployments))
	case !spec.Has("replaces") && len(deployments) > 1:
		b.Problem(spec.At("manifests"), "the manifests have several Deployments; set replaces to %s", text.Or(deployments))
	}
	return objects
}

func (b *builder) launch(spec *processSpec, runtime Runtime) Launch {
	b = b.with("process", map[string]any{
		"kubeconfig": runtime.Kubeconfig, "certDir": runtime.CertDir, "dir": runtime.Dir, "ports": runtime.Ports,
	})
	launch := Launch{Command: b.Command(spec.Command.Node, spec.Env.Node, spec.Dir), ReadyURL: b.loopbackURL("ready", spec.Ready.Node)}
	if spec.Has("binary") {
		var args []string
		if spec.Args.Node != nil {
			b.private().decode("args", spec.Args.Node, &args)
		}
		launch.Args = append([]string{spec.Binary}, args...)
		b.secrets.LearnCommand(launch.Args)
	}
	if spec.Metrics != nil {
		launch.MetricsURL = b.loopbackURL("url", spec.Metrics.URL.Node)
	}
	if spec.Pprof != nil {
		launch.PprofURL = b.loopbackURL("url", spec.Pprof.URL.Node)
	}
	if files := spec.Files.Node; files != nil {
		b.private().decode("files", files, &launch.Files)
		for name, content := range launch.Files {
			b.secrets.Withhold(content)
			if !filepath.IsLocal(name) || name == "." || strings.ContainsAny(name, "/\\\x00") {
				b.Problem(files.KeyAt(name), "%.60q must be a file's name without a folder", name)
			}
		}
	}
	return launch
}

// Command reads a program's arguments, variables and folder.
func (b *builder) Command(args, env *input.Node, dir string) Command {
	command := Command{Dir: joinPath(b.absDir, dir)}
	if args != nil && args.Kind == input.Scalar && !isTemplate(args) {
		b.reject(args.Position, "command must be a list such as [./manager, --verbose]; no shell is used unless you write [sh, -c, ...]")
	} else if args != nil {
		before := b.rejections
		b.private().decode("command", args, &command.Args)
		b.secrets.LearnCommand(command.Args)
		if b.rejections == before && (len(command.Args) == 0 || command.Args[0] == "") {
			b.Problem(args.Position, "command must start with the program to run")
		}
	}
	if env != nil {
		b.private().decode("env", env, &command.Env)
		for name, value := range command.Env {
			b.secrets.Withhold(value)
			if name == "" || strings.ContainsAny(name, "=\x00") {
				b.Problem(env.KeyAt(name), "%.60q is not the name of an environment variable", redact.Key(name))
			}
		}
	}
	return command
}

func (b *builder) loopbackURL(key string, node *input.Node) string {
	var address string
	if node != nil {
		b.decode(key, node, &address)
		b.checkLoopback(key, address, node.Position)
	}
	return address
}

func (b *builder) checkLoopback(what, address string, at input.Position) {
	if parsed, err := url.Parse(address); err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || !input.IsLoopback(parsed.Hostname()) {
		b.Problem(at, "%s must be an http or https URL on 127.0.0.1, [::1] or localhost, not %.80q", what, address)
	}
}

func (b *builder) installed(spec *installedSpec) plan.InstalledOperator {
	b.CheckDNSLabel("namespace", spec.Namespace, spec.At("namespace"))
	b.CheckLabels(spec.Written, "selector", spec.Selector)
	if len(spec.Selector) == 0 {
		b.Problem(spec.At("selector"), "selector needs at least one label")
	}
	return plan.InstalledOperator{Namespace: spec.Namespace, Selector: spec.Selector}
}

// PortsCommand is a step's command, whose templates may use the ports of a process.
type PortsCommand struct {
	// Process is empty if there is none to use.
	Process string
	Expand  func(ports map[string]int) (Command, error)
}

// CommandWithPorts reads a command that sees process.ports, of the process that
// w names or else of the only one. rehearsed is the command with made-up ports.
func (d *Draft) CommandWithPorts(w Written, process string, args, env *input.Node, dir string) (rehearsed Command, later PortsCommand) {
	b, names := d.builder, d.Processes()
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
