package undertest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/scenario/input"
)

// defaultCertDir is where controller-runtime looks for its certificate in a pod.
const defaultCertDir = "/tmp/k8s-webhook-server/serving-certs"

// standIn is what a process has that stands in for a container.
type standIn struct {
	// noSandbox says why it has no namespaces, and is nil if it has.
	noSandbox error
	// ownNetwork says that it sees nothing but its own loopback and the API server.
	ownNetwork bool
	readOnly   bool
	// forwards gives the machine's port for each of the process's.
	forwards map[int]int
	// refresh brings the volumes up to date, and returns how often one has changed.
	refresh func(context.Context) int
	// closers end what serves the process across its restarts.
	closers []func()
}

// readPod works out the pod, and checks that it could start with nothing but the manifests.
func (in *installation) readPod(spec scenario.Process) (err error) {
	if in.replaced == nil {
		return errors.New("a binary stands in for a Deployment's container, and its manifests have no Deployment: add it, or use command")
	}
	if in.pod, err = newPod(in.replaced, spec, in.account.Name); err != nil {
		return err
	}
	var account corev1.ServiceAccount
	if object, found := in.find(accountKind, in.account); found {
		err = decode(object, &account)
	}
	if ptr.Deref(cmp.Or(in.pod.Spec.AutomountServiceAccountToken, account.AutomountServiceAccountToken), true) {
		in.pod.mountAccount()
	}
	launch, _ := spec.Launch(sampleRuntime(spec, 1)) // its problems are reported by themselves
	problems := []error{err, in.issueCertificates(nil)}
	variables, err := in.pod.variables(in.read, nil, launch.Env)
	_, mountsErr := in.pod.mounts("", variables)
	problems = append(problems, in.expect(err, false), mountsErr)
	for _, volume := range in.pod.mountedVolumes() {
		_, err := in.pod.files(volume, in.read, func(string) (string, error) { return "", nil })
		problems = append(problems, in.expect(err, true))
	}
	for _, probe := range []*corev1.Probe{in.pod.container.ReadinessProbe, in.pod.container.StartupProbe, in.pod.container.LivenessProbe} {
		if _, err := in.pod.probePort(probe); err != nil {
			problems = append(problems, fmt.Errorf("its probe: %w", err))
		}
	}
	for _, h := range in.served {
		if _, err := in.targetOf(h); err != nil && !h.unused {
			problems = append(problems, fmt.Errorf("%s: %w", h, err))
		}
	}
	if err := errors.Join(problems...); err != nil {
		return fmt.Errorf("its Deployment %s (%s) could not start: %w", in.replaced.Name, in.shipped.Source, err)
	}
	return nil
}

// expect drops the error of a source that the manifests lack, if a process may create it.
// A process can do that for itself only if the source is mounted, since variables come first.
func (in *installation) expect(err error, mounted bool) error {
	absent, isAbsent := errors.AsType[absentError](err)
	byOther := func(account types.NamespacedName) bool {
		return account != in.account && in.mayCreate(account, absent.source)
	}
	shared := len(slices.DeleteFunc(slices.Clone(in.accounts), func(account types.NamespacedName) bool { return account != in.account })) > 1
	switch {
	case !isAbsent:
		return err
	case mounted && in.mayCreate(in.account, absent.source):
		in.pod.selfMade = append(in.pod.selfMade, absent.source)
	case slices.ContainsFunc(in.accounts, byOther) || shared && in.mayCreate(in.account, absent.source):
		in.pod.awaited = append(in.pod.awaited, absent.source)
	default:
		return err
	}
	return nil
}

// mountsCertificate reports whether the pod has a volume where its certificate would
// be by default. If not, it gets scalesim's there, as it would from an installer.
func (p *pod) mountsCertificate() bool {
	return slices.ContainsFunc(p.container.VolumeMounts, func(mount corev1.VolumeMount) bool {
		return mountPath(mount) != "/tmp" && proc.Within(defaultCertDir, mountPath(mount)) || proc.Within(mountPath(mount), defaultCertDir)
	})
}

// chooseIsolation decides how much of a pod this machine and cluster allow, and says what is missing.
func (p *Process) chooseIsolation() {
	s := &standIn{noSandbox: proc.CheckSandbox(), forwards: map[int]int{}}
	s.ownNetwork = s.noSandbox == nil && input.IsLoopback(p.serverURL().Hostname()) && p.env.Client.Config.Proxy == nil
	p.standIn = s
	const sharedNetwork = "its ports are this machine's, perhaps on every interface, and it can dial any address"
	notes := p.install.pod.omissions()
	if s.noSandbox != nil {
		notes = append(notes, fmt.Sprintf("it runs without Linux namespaces: %v", s.noSandbox),
			"it has KUBECONFIG in place of in-cluster configuration, so leader election must be off or be told its namespace", sharedNetwork)
		if paths := p.install.pod.mountPaths(); len(paths) > 0 {
			notes = append(notes, "these paths are rewritten in its arguments, variables and ConfigMaps, "+
				"and missing wherever they are built into the program: "+strings.Join(paths, ", "))
		}
	} else if !s.ownNetwork {
		notes = append(notes, "the API server is not on loopback, so "+sharedNetwork)
	}
	if s.readOnly = p.install.pod.hasReadOnlyRoot() && s.noSandbox == nil && proc.CanBeReadOnly(); !s.readOnly && p.install.pod.hasReadOnlyRoot() {
		notes = append(notes, "its root is writable, since a read-only one needs namespaces and Linux 5.12")
	}
	for _, made := range p.install.pod.selfMade {
		notes = append(notes, fmt.Sprintf("it starts without %s, which it may create. A kubelet would wait for that, unless the volume is optional", made))
	}
	for _, note := range notes {
		p.env.Warn("process " + p.spec.Name + ": " + note)
	}
}

func (p *pod) mountPaths() (paths []string) {
	for _, mount := range p.container.VolumeMounts {
		paths = append(paths, mountPath(mount))
	}
	return paths
}

func (p *Process) volumesDir() string { return filepath.Join(p.privateDir(), "volumes") }
func (p *Process) rootDir() string    { return filepath.Join(p.privateDir(), "root") }

func (p *Process) serverAddress() string { return hostAndPort(p.serverURL()) }

// maxStarts bounds the starts of a program that keeps changing its own volumes.
const maxStarts = 3

// runContainer allows one kind of exit before the program is ready. Some operators write
// their certificate into their Secret and exit with 0, for a kubelet to start them with it.
func (p *Process) runContainer(ctx context.Context) error {
	var held []coordinationv1.Lease
	for starts := 1; ; starts++ {
		changes, began := p.standIn.refresh(ctx), time.Now()
		err := p.runChild(ctx)
		if err == nil {
			return p.awaitLeases(ctx, held, began)
		}
		exit, exited := errors.AsType[*proc.ExitError](err)
		if !exited || !exit.Success || starts == maxStarts || p.standIn.refresh(ctx) == changes {
			return err
		}
		if held, err = p.heldLeases(ctx); err != nil {
			return err
		}
	}
}

// containerSpec completes a child's spec with what a kubelet gives a container at each start.
func (p *Process) containerSpec(ctx context.Context, spec *proc.Spec) error {
	// A restart that is cut short still starts the process.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	pod, env := p.install.pod, p.inheritedEnvironment()
	// These come from the container runtime and the cgroup, so $(NAME) does not see them.
	env["HOSTNAME"] = pod.Name
	if limit := pod.limit(corev1.ResourceCPU); !limit.IsZero() {
		env["GOMAXPROCS"] = strconv.Itoa(maxProcs(limit, runtime.NumCPU()))
	}
	links, err := p.serviceLinks(ctx)
	if err != nil {
		return err
	}
	if p.standIn.noSandbox == nil {
		delete(env, "TMPDIR")
		if p.env.Embedded { // another cluster's address may need more than a host, a port and a CA
			delete(env, "KUBECONFIG")
		}
	}
	variables, err := pod.variables(p.liveReader(ctx), links, p.launch.Env)
	if err != nil {
		return err
	}
	mounts, err := p.placeVolumes(variables)
	if err != nil {
		return err
	}
	program, err := findProgram(p.launch.Command)
	if err != nil {
		return err
	}
	args, workDir := pod.arguments(variables, p.launch.Args[1:]), p.launch.Dir
	// Any other working folder is the image's.
	if dir := pod.container.WorkingDir; dir == "/" || p.isMounted(dir) {
		workDir = dir
	}
	if p.standIn.noSandbox == nil {
		spec.Sandbox = &proc.Sandbox{
			Root: p.rootDir(), Mounts: mounts, Keep: []string{p.privateDir(), cmp.Or(p.launch.Dir, "/"), program},
			WorkDir: cmp.Or(workDir, "/"), Hostname: pod.Name, ReadOnly: p.standIn.readOnly,
		}
		if p.standIn.ownNetwork {
			spec.Sandbox.Gateway = p.serverAddress()
		}
		err = os.MkdirAll(p.rootDir(), 0o700)
	} else {
		for i := range args {
			args[i] = p.relocate(args[i])
		}
		for name, value := range variables {
			variables[name] = p.relocate(value)
		}
		if workDir != p.launch.Dir {
			spec.WorkDir = filepath.Join(p.rootDir(), workDir)
		}
		env["TMPDIR"] = filepath.Join(p.rootDir(), "tmp")
		err = linkMounts(p.rootDir(), mounts)
	}
	maps.Copy(env, variables)
	// A JVM sizes its heap by the cgroup. With the machine's, it would pass the limit before it first collects.
	if limit := pod.limit(corev1.ResourceMemory); limit.Sign() > 0 {
		env["JAVA_TOOL_OPTIONS"] = strings.TrimSpace(fmt.Sprintf("-XX:MaxRAM=%d %s", limit.Value(), env["JAVA_TOOL_OPTIONS"]))
	}
	spec.Args, spec.Env = proc.Guarded(append([]string{program}, args...)...), entries(env)
	return err
}

// placeVolumes returns the mounts, and makes the folders that a subPath names.
func (p *Process) placeVolumes(variables map[string]string) ([]proc.Mount, error) {
	mounts, err := p.install.pod.mounts(p.volumesDir(), variables)
	for _, mount := range mounts {
		if _, absent := os.Lstat(mount.Source); errors.Is(absent, fs.ErrNotExist) {
			err = errors.Join(err, os.MkdirAll(mount.Source, 0o755))
		}
	}
	if !p.install.pod.mountsCertificate() {
		mounts = append(mounts, proc.Mount{Source: p.runtime.CertDir, Target: defaultCertDir, ReadOnly: p.standIn.readOnly && !p.isMounted(defaultCertDir)})
	}
	return mounts, err
}

func (p *Process) isMounted(path string) bool {
	return slices.ContainsFunc(p.install.pod.mountPaths(), func(dir string) bool { return proc.Within(path, dir) })
}

var absolutePath = regexp.MustCompile(`(^|[\s="',:\[])/[^\s"',:\]]*`)

// relocate points the mounted paths in a text at the links that stand in for them.
func (p *Process) relocate(text string) string {
	return absolutePath.ReplaceAllStringFunc(text, func(match string) string {
		lead, path, _ := strings.Cut(match, "/")
		path = "/" + path
		if strings.HasPrefix(path, "//") || !p.isMounted(path) || proc.Within(path, p.privateDir()) {
			return match
		}
		return lead + p.rootDir() + path
	})
}

// linkMounts builds under root, with links, what a sandbox would have had mounted.
func linkMounts(root string, mounts []proc.Mount) error {
	for _, mount := range mounts {
		link := filepath.Join(root, mount.Target)
		_ = os.Remove(link) // an earlier start's
		if err := cmp.Or(os.MkdirAll(filepath.Dir(link), 0o700), os.Symlink(mount.Source, link)); err != nil {
			return err
		}
	}
	return os.MkdirAll(filepath.Join(root, "tmp"), 0o700)
}
