package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	utilversion "k8s.io/apimachinery/pkg/util/version"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/controlplane/snapshot"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/text/atomicfile"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/version"
)

// SaveSnapshot writes an embedded cluster, running or stopped, to a file, and returns the number of objects.
func SaveSnapshot(ctx context.Context, t Target, path string) (objects int, err error) {
	if err := mayReplace(path); err != nil {
		return 0, err
	}
	state, err := t.open()
	if err != nil {
		return 0, err
	}
	// The command behind a transient cluster keeps the lock for as long as that runs.
	if !state.Transient || !state.ControlPlaneRunning() {
		s, err := t.acquireExisting(ctx)
		if err != nil {
			return 0, err
		}
		defer s.state.Unlock()
		state = s.state
	}
	for _, run := range t.Home.List() {
		if run.Transient && isGuest(run, state) {
			return 0, fmt.Errorf("the snapshot would hold the objects of %s: wait for that run to end or, if it has died, remove them with `%s`", run.Name, t.Command("up"))
		}
	}
	file, err := atomicfile.CreatePrivate(path)
	if err != nil {
		return 0, &outcome.InputError{Err: err}
	}
	database, err := snapshot.Take(ctx, state)
	if err == nil {
		defer database.Close()
		err = snapshot.Write(file, snapshot.Manifest{
			Saved: time.Now().UTC().Truncate(time.Second), SavedBy: version.Scalesim(), Kubernetes: state.Settings.Release(),
			Owner: state.Owner, Nodes: state.Nodes, Pods: state.Pods, Pools: state.Pools, Settings: state.Settings,
		}, database.SectionReader)
	}
	if err != nil {
		file.Discard()
		return 0, fmt.Errorf("save cluster %q to %s: %w", state.Name, path, err)
	}
	if len(database.Blanked) > 0 {
		t.Progress.Warn("the snapshot has x's in place of the cluster's own keys and tokens, of which there were copies in " + text.Few(database.Blanked))
	}
	return database.Objects, file.Close()
}

// mayReplace lets a snapshot take the place of an earlier one, and of no other file.
func mayReplace(path string) error {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return nil //nolint:nilerr // creating the file reports it
	}
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		if _, err = snapshot.Open(file); !errors.Is(err, snapshot.ErrForeign) {
			return nil
		}
	}
	return outcome.BadInput("%s exists and is not a snapshot, so it is left alone: choose another name", path)
}

// Snapshot is a file that is fit to be restored, as far as its manifest shows.
type Snapshot struct {
	path   string
	reader *snapshot.Reader
}

// OpenSnapshot reads a snapshot's manifest, and touches nothing.
func OpenSnapshot(path string, file io.Reader) (*Snapshot, error) {
	reader, err := snapshot.Open(file)
	if err == nil {
		err = checkManifest(reader)
	}
	if err != nil {
		return nil, outcome.BadInput("%s: %w", path, err)
	}
	return &Snapshot{path, reader}, nil
}

// checkManifest trusts the file no more than a scenario, since it may be from anybody.
func checkManifest(r *snapshot.Reader) error {
	s := r.Settings
	if !slices.Contains([]string{controlplane.Fast, controlplane.Turbo, controlplane.Stock}, s.Profile) {
		return fmt.Errorf("it has the profile %.40q, which this scalesim does not know", s.Profile)
	}
	if _, err := poolsOf(controlplane.Record{Nodes: r.Nodes, Pools: r.Pools}); err != nil {
		return fmt.Errorf("%w: %w", snapshot.ErrDamaged, err)
	}
	if _, err := releaseFor(r.Kubernetes); err != nil {
		return err
	}
	if quota, err := controlplane.EtcdQuota(); err != nil {
		return err
	} else if r.Size >= quota {
		return fmt.Errorf("its database has %d bytes, and etcd's quota is %d: raise %s", r.Size, quota, controlplane.EtcdQuotaVariable)
	}
	return scenario.CheckCluster("its settings", scenario.Cluster{FeatureGates: s.FeatureGates, APIGroups: s.APIGroups, Flags: s.Flags, Scheduler: s.Scheduler})
}

// releaseFor is the release that a snapshot was saved as or, if that is too old to emulate, the nearest.
func releaseFor(saved string) (string, error) {
	releases := controlplane.KubernetesVersions()
	parsed, err := utilversion.ParseGeneric(saved)
	switch {
	case err != nil:
		return "", fmt.Errorf("%w: %.40q is no release of Kubernetes", snapshot.ErrDamaged, saved)
	case slices.Contains(releases, saved):
		return saved, nil
	case parsed.LessThan(utilversion.MustParseGeneric(releases[0])):
		return releases[0], nil
	}
	return "", fmt.Errorf("it is of Kubernetes %s, and this scalesim has %s: upgrade scalesim", parsed, strings.Join(releases, ", "))
}

// Restore makes a new embedded cluster from the snapshot, with credentials of its own, and starts it.
func (f *Snapshot) Restore(ctx context.Context, t Target) (*Running, error) {
	taken := outcome.BadInput("cluster %q exists, and a restore never overwrites one: use another --name, or first remove it with `%s`", t.ref().Name, t.Command("down"))
	if _, err := t.Home.Open(t.ref()); !errors.Is(err, controlplane.ErrNotFound) {
		return nil, taken
	}
	s, err := t.acquire(ctx, t.ref())
	if err != nil {
		return nil, err
	}
	if !s.state.Created {
		s.state.Unlock()
		return nil, taken
	}
	saved, state := f.reader.Manifest, s.state
	// The objects carry the source's owner, whatever the copy is called. If this command is cut short, `up` goes on from here.
	state.Owner, state.Nodes, state.Pods, state.Pools, state.Settings, state.Stopped = saved.Owner, saved.Nodes, saved.Pods, saved.Pools, saved.Settings, true
	state.Settings.Profile = cmp.Or(t.Profile, saved.Settings.Profile)
	if release, _ := releaseFor(saved.Kubernetes); release != state.Settings.Release() { // OpenSnapshot has checked it
		state.Settings.KubernetesVersion = release
	}
	if release := state.Settings.Release(); release != saved.Kubernetes {
		t.Progress.Warn(fmt.Sprintf("the snapshot is of Kubernetes %s, which this scalesim cannot act as, so the cluster is %s", saved.Kubernetes, release))
	}
	if err := state.Seed(f.reader.Extract); err != nil {
		if errors.Is(err, snapshot.ErrDamaged) {
			err = outcome.BadInput("%s: %w", f.path, err)
		}
		return nil, errors.Join(cmp.Or(context.Cause(ctx), err), state.Remove())
	}
	running, err := s.resume(ctx, state.Settings)
	err = s.rootCause(err)
	s.leave(err)
	return running, err
}
