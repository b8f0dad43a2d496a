package controlplane

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/text/atomicfile"
)

// FormatVersion covers cluster.json and the layout of the directory around it.
const FormatVersion = 1

// Record is cluster.json.
type Record struct {
	FormatVersion int `json:"formatVersion"`
	Ref
	// Transient state belongs to a run, and is rubbish once nobody holds its lock.
	Transient bool `json:"transient,omitempty"`
	// Owner is the owner label's value on what was made in the cluster.
	Owner string `json:"owner,omitempty"`
	// Nodes and Pods are what `up` was last asked for.
	Nodes *int `json:"nodes,omitempty"`
	Pods  *int `json:"pods,omitempty"`
	// Pools are those of `up --config`, and hold the Nodes between them.
	Pools json.RawMessage `json:"pools,omitempty"`
	// Stopped says that the cluster was stopped on purpose or restored, and is to come back just as it was.
	Stopped bool `json:"stopped,omitempty"`
	// Host names the embedded cluster that a run is a guest of.
	Host string `json:"host,omitempty"`
	// Port and Settings are the embedded control plane's, and StartedBy is the version of scalesim that started it.
	Port      int      `json:"port,omitempty"`
	Settings  Settings `json:"settings,omitzero"`
	StartedBy string   `json:"startedBy,omitempty"`
}

// Cluster is one cluster's state directory and the processes started from it.
type Cluster struct {
	Record
	Dir string
	// Created says that Acquire found no earlier state.
	Created bool

	binary string
	lock   *os.File

	mu        sync.Mutex
	processes map[string]*proc.Process
	died      context.Context
	die       context.CancelCauseFunc
	// activity is what the control plane has done while it was waited for.
	activity []activity
}

func (h Home) newCluster(dir string, record Record) *Cluster {
	c := &Cluster{Record: record, Dir: dir, binary: h.Binary, processes: map[string]*proc.Process{}}
	c.died, c.die = context.WithCancelCause(context.Background())
	return c
}

func recordPath(dir string) string { return filepath.Join(dir, "cluster.json") }

// ErrDamaged says that a cluster's record cannot be read. Home.Discard can still remove it.
var ErrDamaged = errors.New("the cluster's record is damaged")

func (h Home) open(dir string) (*Cluster, error) {
	data, err := os.ReadFile(recordPath(dir))
	// Data that has lost its record must not pass for a new cluster.
	if errors.Is(err, fs.ErrNotExist) && !exists(filepath.Join(dir, EtcdData)) {
		return nil, ErrNotFound
	} else if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	// The version is read alone: a later format may give other keys other types.
	var format struct {
		Version int `json:"formatVersion"`
	}
	if json.Unmarshal(data, &format) == nil && format.Version > FormatVersion {
		return nil, fmt.Errorf("%s was written by a newer scalesim (format %d; this one reads up to %d) and was left untouched: use that release",
			recordPath(dir), format.Version, FormatVersion)
	}
	var record Record
	if err := json.Unmarshal(data, &record); err != nil || record.Name == "" {
		return nil, fmt.Errorf("%w: %s: %w", ErrDamaged, recordPath(dir), cmp.Or(err, errors.New("it names no cluster")))
	}
	return h.newCluster(dir, record), nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// ReadRecord is for a component, which runs in its cluster's state directory.
func ReadRecord() (Record, error) {
	c, err := Home{}.open(".")
	if err != nil {
		return Record{}, err
	}
	return c.Record, nil
}

// Save writes the record.
func (c *Cluster) Save() error {
	data, err := json.MarshalIndent(c.Record, "", "  ")
	if err != nil {
		return err
	}
	return atomicfile.Write(recordPath(c.Dir), append(data, '\n'))
}

// KubeconfigFile is the cluster's kubeconfig, relative to its state directory.
const KubeconfigFile = "kubeconfig"

// Kubeconfig is the path of a kubeconfig for this cluster alone.
func (c *Cluster) Kubeconfig() string { return filepath.Join(c.Dir, KubeconfigFile) }

// Config loads Kubeconfig.
func (c *Cluster) Config() (*rest.Config, error) { return LoadKubeconfig(c.Kubeconfig()) }

// LoadKubeconfig reads one kubeconfig file, with none of the usual fallbacks.
func LoadKubeconfig(path string) (*rest.Config, error) {
	raw, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: path}).Load()
	if err != nil {
		return nil, err
	}
	return clientcmd.NewNonInteractiveClientConfig(*raw, "", &clientcmd.ConfigOverrides{}, nil).ClientConfig()
}

// Supervise returns a context that ends, with a *proc.ExitError as its cause,
// as soon as a process that this Cluster started or adopted dies.
func (c *Cluster) Supervise(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(c.died, func() { cancel(context.Cause(c.died)) })
	return ctx, func() { stop(); cancel(nil) }
}

// Died returns the error of the first supervised process to die, or nil.
func (c *Cluster) Died() error { return context.Cause(c.died) }

// Adopt supervises the processes that an earlier command left running.
func (c *Cluster) Adopt() {
	for _, name := range proc.Names(c.Dir) {
		if p := c.find(name); p != nil {
			c.track(p)
		}
	}
}

// StartKWOK starts a local KWOK controller from its KWOKConfigFile.
func (c *Cluster) StartKWOK(ctx context.Context, name string) error {
	// A user's cluster may need their proxy, or a credential plugin's variables.
	env := os.Environ()
	if c.Embedded() {
		env = componentEnv()
	}
	return c.startComponent(ctx, proc.Spec{Name: name, Args: []string{KWOK, cmp.Or(c.Settings.Profile, Fast), KWOKConfigFile(name)}, Env: env})
}

func (c *Cluster) start(spec proc.Spec) error {
	spec.Dir, spec.Binary = c.Dir, c.binary
	p, err := proc.Start(spec)
	if err == nil {
		c.track(p)
	}
	return err
}

func (c *Cluster) track(p *proc.Process) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.processes[p.Name] == p {
		return
	}
	c.processes[p.Name] = p
	go func() {
		<-p.Done()
		if err := p.Err(); err != nil {
			c.die(c.blame(err))
		}
	}()
}

// find prefers the supervised handle, which has to know when a stop is on purpose.
func (c *Cluster) find(name string) *proc.Process {
	c.mu.Lock()
	defer c.mu.Unlock()
	if p := c.processes[name]; p != nil {
		return p
	}
	return proc.Find(c.Dir, name)
}

// Processes lists the supervised processes by name.
func (c *Cluster) Processes() []*proc.Process {
	c.mu.Lock()
	defer c.mu.Unlock()
	var processes []*proc.Process
	for _, name := range slices.Sorted(maps.Keys(c.processes)) {
		processes = append(processes, c.processes[name])
	}
	return processes
}

// StopProcess returns once one of the cluster's processes is gone.
func (c *Cluster) StopProcess(name string) error {
	p := c.find(name)
	if p == nil {
		proc.Forget(c.Dir, name)
		return nil
	}
	c.mu.Lock()
	delete(c.processes, name)
	c.mu.Unlock()
	// Nothing here has work to finish, and a graceful API server takes many seconds.
	return p.Stop(0)
}

// Stop ends every process of the cluster, etcd last so that none of the others
// is seen to die of its absence.
func (c *Cluster) Stop() error {
	names := slices.DeleteFunc(proc.Names(c.Dir), func(name string) bool { return name == APIServer || name == Etcd })
	var errs []error
	for _, name := range append(names, APIServer, Etcd) {
		errs = append(errs, c.StopProcess(name))
	}
	for _, name := range c.hostedFiles() {
		errs = append(errs, os.Remove(filepath.Join(c.Dir, HostedFile(name))))
	}
	return errors.Join(errs...)
}

// Detach lets the cluster's processes outlive this command, and unlocks it.
func (c *Cluster) Detach() {
	for _, p := range c.Processes() {
		p.Release()
	}
	c.Unlock()
}

// Unlock gives up the lock that Acquire took.
func (c *Cluster) Unlock() {
	if c.lock != nil {
		_ = c.lock.Close()
		c.lock = nil
	}
}

// Remove stops the cluster's processes and deletes its state.
func (c *Cluster) Remove() error {
	defer c.Unlock()
	if err := c.Stop(); err != nil {
		return err
	}
	// The data goes first: if this is cut short, the record still says whose the rest is.
	if err := os.RemoveAll(filepath.Join(c.Dir, EtcdData)); err != nil {
		return err
	}
	return os.RemoveAll(c.Dir)
}
