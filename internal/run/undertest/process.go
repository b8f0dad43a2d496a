// Package undertest runs a process under test, such as an operator or a
// scheduler, in place of the Deployment that would run it in a real cluster.
package undertest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/scenario/input"
)

// stopGrace is how long a process has between SIGTERM and SIGKILL.
const stopGrace = 10 * time.Second

// Env is what a process needs from the run.
type Env struct {
	Client *kube.Client
	// Dir is the state directory. The log is proc.LogPath(Dir, name).
	Dir string
	// Binary is the scalesim binary that guards the process; by default this one.
	Binary string
	// Namespace is where Apply puts namespaced objects that name none.
	Namespace string
	// Embedded says that the API server runs on this machine and nothing on its nodes.
	Embedded bool
	// Apply writes objects in a workable order and waits for their CRDs.
	Apply func(ctx context.Context, objects []input.Object) error
	// Warn may be nil.
	Warn func(string)
}

// Process is a running process under test. Its methods may be called concurrently.
type Process struct {
	env     Env
	spec    scenario.Process
	install *installation
	// standIn is nil for a command.
	standIn *standIn
	runtime scenario.Runtime
	launch  scenario.Launch
	ca      []byte
	token   string
	died    chan error
	dieOnce sync.Once
	denials denialLog
	// supervising is closed once no limit or probe is to end the process any more.
	supervising <-chan struct{}

	// lifecycle serialises Interrupt and Stop.
	lifecycle sync.Mutex
	stopped   bool

	mu    sync.Mutex
	child *proc.Process
	// down is set from a restart's signal until the next child is ready.
	down bool
	// replaced counts the earlier children.
	replaced int
	// earlierCPU is what the earlier children used.
	earlierCPU float64
	// supervisor is the latest child's, if it stands in for a container.
	supervisor *supervisor
	// starting is set from a launch until the process is ready. lastStart is nil from a stop until then.
	starting  bool
	lastStart *Startup
	killed    *kill
}

// Startup is how a launch went.
type Startup struct {
	Took  time.Duration
	Ready bool
}

// launchOnce starts a process whose manifests are in the cluster, and returns when the API server calls its webhooks.
func (p *Process) launchOnce(ctx context.Context) error {
	if err := p.writeKubeconfig(ctx); err != nil {
		return err
	}
	if p.standIn != nil {
		if err := p.followVolumes(ctx); err != nil {
			return err
		}
	}
	p.awaitPermissions(ctx)
	if err := p.timeStart(func() error { return p.run(ctx) }); err != nil {
		return err
	}
	return p.probeAdmission(ctx)
}

// prepare makes the process's private directory, without what an earlier run left.
func (p *Process) prepare(certificate *servingCertificate) (err error) {
	if err := errors.Join(os.RemoveAll(p.privateDir()), os.RemoveAll(p.logPath())); err != nil {
		return err
	}
	p.runtime = scenario.Runtime{
		Kubeconfig: filepath.Join(p.homeDir(), ".kube", "config"),
		// Where controller-runtime looks by default.
		CertDir: filepath.Join(p.tempDir(), "k8s-webhook-server", "serving-certs"),
		Dir:     filepath.Join(p.privateDir(), "files"),
	}
	inside := p.runtime
	if p.spec.AsShipped {
		p.chooseIsolation()
		inside.Ports, p.runtime.Ports, err = p.forwardPorts()
	} else {
		p.runtime.Ports, err = p.pickPorts()
		inside.Ports = p.runtime.Ports
	}
	if err != nil {
		return err
	}
	if p.launch, err = p.spec.Launch(inside); err != nil {
		return err
	}
	if p.ca, err = certificate.writeTo(p.runtime.CertDir); err != nil {
		return err
	}
	if err := errors.Join(p.makeHome(), os.Mkdir(p.runtime.Dir, 0o700)); err != nil {
		return err
	}
	for name, text := range p.launch.Files {
		if err := os.WriteFile(filepath.Join(p.runtime.Dir, filepath.Base(name)), []byte(text), 0o600); err != nil {
			return err
		}
	}
	return checkCommand(p.launch.Command)
}

func (p *Process) privateDir() string { return filepath.Join(p.env.Dir, "processes", p.spec.Name) }
func (p *Process) homeDir() string    { return filepath.Join(p.privateDir(), "home") }
func (p *Process) tempDir() string    { return filepath.Join(p.privateDir(), "tmp") }
func (p *Process) logPath() string    { return proc.LogPath(p.env.Dir, p.spec.Name) }

// run starts a child and waits until it is ready. From then on its exit is a death.
func (p *Process) run(ctx context.Context) (err error) {
	if p.standIn == nil {
		err = p.runChild(ctx)
	} else {
		err = p.runContainer(ctx)
	}
	if child := p.current(); child != nil {
		go func() {
			<-child.Done()
			p.reportDeath(child.Err())
		}()
	}
	return err
}

func (p *Process) runChild(ctx context.Context) error {
	spec := proc.Spec{Name: p.spec.Name, Dir: p.env.Dir, Binary: p.env.Binary, WorkDir: p.launch.Dir}
	if p.standIn == nil {
		spec.Args, spec.Env = proc.Guarded(p.launch.Args...), p.environment()
	} else if err := p.containerSpec(ctx, &spec); err != nil {
		return err
	}
	child, err := proc.Start(spec)
	if err != nil {
		return err
	}
	if child.Gateway != nil {
		go relay(child.Gateway, func() (net.Conn, error) { return net.Dial("tcp", p.serverAddress()) })
	}
	p.mu.Lock()
	if p.child != nil {
		p.replaced++
		p.earlierCPU += p.child.GuardedUsage().CPUSeconds
	}
	p.child, p.supervisor = child, p.supervise(child)
	watcher := p.supervisor
	p.mu.Unlock()

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		<-child.Done()
		if child.Gateway != nil {
			_ = child.Gateway.Close()
		}
		cancel(child.Err())
	}()
	if err := p.awaitReady(ctx); err != nil {
		return err
	}
	watcher.ready(ctx)
	return watcher.checkMemory()
}

func (p *Process) timeStart(start func() error) error {
	p.mu.Lock()
	p.starting = true
	earlier := p.child
	p.mu.Unlock()
	began := time.Now()
	err := start()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.starting = false; p.child != earlier {
		p.lastStart = &Startup{Took: time.Since(began), Ready: err == nil}
	}
	return err
}

// LastStart is nil if the process has not been launched, or not since it was interrupted.
func (p *Process) LastStart() *Startup {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.lastStart
}

func (p *Process) reportDeath(err error) {
	if err != nil {
		p.dieOnce.Do(func() { p.died <- err })
	}
}

// wrap names the process in an error. An exit names it already.
func (p *Process) wrap(err error) error { return named(p.spec.Name, err) }

func named(process string, err error) error {
	if exit, ok := errors.AsType[*proc.ExitError](err); ok {
		return exit
	}
	if err == nil {
		return nil
	}
	return fmt.Errorf("process %s: %w", process, err)
}

// Name is the process's name in the scenario.
func (p *Process) Name() string { return p.spec.Name }

// User is who the API server takes the process for.
func (p *Process) User() string {
	return "system:serviceaccount:" + p.install.account.Namespace + ":" + p.install.account.Name
}

// Died delivers one *proc.ExitError if the process exits other than by Interrupt or Stop.
func (p *Process) Died() <-chan error { return p.died }

// Stop ends the process, deletes its credentials and files but not its log, and
// removes its admission webhooks, which could now only refuse requests.
func (p *Process) Stop() error {
	p.lifecycle.Lock()
	defer p.lifecycle.Unlock()
	if p.stopped {
		return nil
	}
	p.stopped = true
	p.removeWebhooks()
	err := p.stopChild()
	if p.standIn != nil {
		for _, closeIt := range p.standIn.closers {
			closeIt()
		}
	}
	return errors.Join(err, os.RemoveAll(p.privateDir()))
}

func (p *Process) stopChild() error {
	if p.child == nil {
		return nil
	}
	p.supervisor.stop()
	p.Usage()            // notes the guard's own share, which the total at its exit includes
	if p.child.Ended() { // stopping it now would pass its exit off as intended
		p.reportDeath(p.child.Err())
	}
	return p.child.Stop(stopGrace)
}

// exited reports whether there is, for now, nothing to ask for metrics.
func (p *Process) exited() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.down || p.child != nil && p.child.Ended()
}

func (p *Process) current() *proc.Process {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.child
}

// Usage covers the process and its descendants. CPU time adds up across restarts.
func (p *Process) Usage() proc.Usage {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.child == nil {
		return proc.Usage{}
	}
	usage := p.child.GuardedUsage()
	usage.CPUSeconds += p.earlierCPU
	return usage
}
