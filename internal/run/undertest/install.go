package undertest

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/scenario/input"
)

// Install is processes that stand in for Deployments of one set of manifests. They
// start together, as their pods would, because any of them may wait for another.
type Install []*Process

// Installs divides processes into installs, in the order of each one's first process.
// Two belong together if the manifests of one hold another Deployment, which the other replaces.
func Installs(specs []scenario.Process) (installs [][]scenario.Process) {
	replaced := make([]objectKey, len(specs))
	for i, spec := range specs {
		if deployment, found, _ := replacedBy(spec); found { // CheckManifests reports the error
			replaced[i] = keyOf(deployment)
		}
	}
	holds := func(i, j int) bool {
		return replaced[i] != replaced[j] && slices.ContainsFunc(specs[i].Manifests, func(object input.Object) bool { return keyOf(object) == replaced[j] })
	}
	placed := make([]bool, len(specs))
	for first := range specs {
		if placed[first] {
			continue
		}
		members := []int{first}
		placed[first] = true
		for n := 0; n < len(members); n++ {
			for other := range specs {
				if !placed[other] && (holds(members[n], other) || holds(other, members[n])) {
					members, placed[other] = append(members, other), true
				}
			}
		}
		slices.Sort(members)
		var install []scenario.Process
		for _, i := range members {
			install = append(install, specs[i])
		}
		installs = append(installs, install)
	}
	return installs
}

// NewInstall returns the processes of one of Installs, and neither starts nor writes anything.
func NewInstall(env Env, specs []scenario.Process) (_ Install, err error) {
	for _, spec := range specs {
		if proc.Find(env.Dir, spec.Name) != nil {
			return nil, fmt.Errorf("process %s: the cluster already runs a process of that name; choose another", spec.Name)
		}
	}
	if env.Warn == nil {
		env.Warn = func(string) {}
	}
	if env.Dir, err = filepath.Abs(env.Dir); err != nil {
		return nil, err
	}
	return newInstall(env, specs)
}

func newInstall(env Env, specs []scenario.Process) (install Install, err error) {
	installations, err := readInstallations(specs, env.Namespace)
	if err != nil {
		return nil, err
	}
	for i, spec := range specs {
		install = append(install, &Process{env: env, spec: spec, install: installations[i], died: make(chan error, 1)})
	}
	return install, nil
}

// Start applies the manifests and runs the processes. It returns when their ready URLs and webhooks
// answer and the API server calls those webhooks. An exit before then is a *proc.ExitError.
// Memory limits and probes are enforced until ctx ends.
func (install Install) Start(ctx context.Context) error {
	err := install.start(ctx)
	if err != nil {
		for _, p := range install {
			err = errors.Join(err, p.Stop())
		}
	}
	return err
}

func (install Install) start(ctx context.Context) error {
	certificate := &servingCertificate{names: install.dnsNames()}
	err := install.each(func(p *Process) error {
		p.supervising = ctx.Done()
		if err := p.checkWebhookRoutes(); err != nil {
			return err
		}
		if err := p.prepare(certificate); err != nil || p.env.Embedded {
			return err
		}
		// A loopback address may be a tunnel or a container's published port. Find
		// that out before any webhook can refuse the cluster's other users.
		return p.probeAdmission(ctx)
	})
	if err != nil {
		return err
	}
	if err := install.applyManifests(ctx); err != nil {
		return err
	}
	return kube.Each(ctx, len(install), len(install), func(ctx context.Context, i int) error { return install[i].wrap(install[i].launchOnce(ctx)) })
}

// each stops at the first error, and names its process.
func (install Install) each(do func(*Process) error) error {
	for _, p := range install {
		if err := do(p); err != nil {
			return p.wrap(err)
		}
	}
	return nil
}
