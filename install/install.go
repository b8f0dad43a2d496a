// Package install puts KWOK on a Kubernetes cluster that you already have, such
// as envtest's or kind's, and removes it again. It needs only a [rest.Config].
// For a test that wants a cluster of its own, see
// [github.com/scalesim/scalesim/scalesimtest].
//
// Once [Install] returns, any node annotated kwok.x-k8s.io/node=fake becomes
// Ready, and so do the pods bound to it. In a test:
//
//	t.Cleanup(func() {
//		if err := install.Uninstall(context.Background(), config, install.Options{}); err != nil {
//			t.Error(err)
//		}
//	})
//	if err := install.Install(t.Context(), config, install.Options{}); err != nil {
//		t.Fatal(err)
//	}
//
// If several tests share a cluster, give each its own [Options.Name]. KWOK is
// removed only when the last of them uninstalls.
//
// Importing this package does not compile k8s.io/kubernetes, and needs no
// replace in go.mod. It raises your k8s.io modules to at least the versions in
// scalesim's go.mod.
package install

import (
	"cmp"
	"context"
	"sync"

	"k8s.io/client-go/rest"

	"github.com/scalesim/scalesim/internal/fakenode/installer"
	"github.com/scalesim/scalesim/internal/fakenode/stage"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/scenario/input"
)

// Options configure Install and Uninstall. The zero value is ready for use.
type Options struct {
	// Name tells this user of the cluster from others, and must be a valid label
	// value. KWOK stays installed until its last user has gone. The default is "install".
	Name string
	// KWOKManifest is YAML or JSON with the Stage CRD, the controller's RBAC and
	// its Deployment, such as KWOK's kwok.yaml. The default is what
	// `scalesim manifests` prints, as it is for Stages.
	KWOKManifest []byte
	// Stages is YAML or JSON with Stage objects, such as KWOK's stage-fast.yaml.
	Stages []byte
	// Progress receives progress and warnings, a line at a time. By default they are dropped.
	Progress func(line string)
}

func (o Options) owner() string { return cmp.Or(o.Name, "install") }

// Install applies KWOK's manifest, waits until the Stage kind is served,
// applies the stages, and proves with a canary node and pod that it all works.
// It is safe to repeat. A working KWOK that somebody else installed is reused.
//
// KWOK runs as a Deployment if the cluster has a real Ready node. Otherwise it
// runs in this process, and logs its warnings to stderr, until ctx ends or
// Uninstall is called: so give Install a context that lasts as long as the test.
//
// After a failure, Uninstall removes whatever was made.
func Install(ctx context.Context, config *rest.Config, o Options) error {
	client, err := kube.New(config)
	if err != nil {
		return err
	}
	options := installer.Options{Owner: o.owner(), Progress: o.Progress, Warn: o.Progress}
	if options.KWOKManifest, err = parse("KWOKManifest", o.KWOKManifest); err != nil {
		return err
	}
	if options.Stages, err = parse("Stages", o.Stages); err != nil {
		return err
	}
	u := userOf(config, o)
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.lifetime != nil && u.lifetime.Err() != nil {
		for _, ending := range u.local.Running() {
			if err := u.local.Stop(ctx, ending.Name); err != nil {
				return err
			}
		}
	}
	if u.local == nil || len(u.local.Running()) == 0 {
		u.lifetime, u.end = context.WithCancelCause(ctx)
		u.local = installer.NewInProcess(u.lifetime, config, u.end)
	}
	options.Local = u.local

	// A controller that fails ends the wait for it.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	lifetime := u.lifetime
	defer context.AfterFunc(lifetime, func() { cancel(context.Cause(lifetime)) })()
	_, err = installer.Install(ctx, client, options)
	return err
}

// Uninstall removes every object labelled scalesim/owner=<Name> and, unless the
// cluster has other users of scalesim, whatever Install created. It leaves
// everything else, including a KWOK that was there before. Of the options it
// reads Name and Progress.
func Uninstall(ctx context.Context, config *rest.Config, o Options) error {
	client, err := kube.New(config)
	if err != nil {
		return err
	}
	u := userOf(config, o)
	u.mu.Lock()
	defer u.mu.Unlock()
	options := installer.ReleaseOptions{Owner: o.owner(), Progress: o.Progress}
	if u.local != nil {
		options.Local = u.local
	}
	return installer.Release(ctx, client, options)
}

// parse returns nil, which selects the bundle, only for nil: an empty file is a mistake.
func parse(name string, data []byte) ([]input.Object, error) {
	if data == nil {
		return nil, nil
	}
	objects, err := input.Parse(name, data)
	return append([]input.Object{}, objects...), cmp.Or(err, stage.Check(objects))
}

// user holds the controllers that this process runs for one name on one
// cluster, so that a second Install does not start more and Uninstall can stop them.
type user struct {
	mu       sync.Mutex
	local    *installer.InProcess
	lifetime context.Context
	end      context.CancelCauseFunc
}

var users sync.Map

func userOf(config *rest.Config, o Options) *user {
	u, _ := users.LoadOrStore([2]string{config.Host, o.owner()}, &user{})
	return u.(*user)
}
