package controlplane

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/kube"
)

// Host is the one process of the turbo profile.
const Host = proc.Host

// HostPath is the API server's endpoint for the components beside it. With the
// parameter "name", a POST starts one anew and a DELETE stops it.
const HostPath = "/scalesim/hosted"

// HostLabel is the profiler label that says which component a goroutine works for.
const HostLabel = "component"

const hostedSuffix = ".hosted"

// HostedFile exists while the host runs that component.
func HostedFile(name string) string { return filepath.Join("run", name+hostedSuffix) }

// IsKWOK reports whether a component is one of the local KWOK controllers.
var IsKWOK = regexp.MustCompile(`^kwok(-\d+)?$`).MatchString

// KWOKConfigFile holds a local KWOK controller's configuration.
func KWOKConfigFile(name string) string { return name + ".kwok.json" }

func (c *Cluster) hostedFiles() []string {
	return proc.NamesIn(filepath.Join(c.Dir, "run"), hostedSuffix)
}

// Components names what was started and not stopped on purpose, whether or not it still runs.
func (c *Cluster) Components() []string {
	return append(slices.DeleteFunc(proc.Names(c.Dir), func(name string) bool { return name == Host }), c.hostedFiles()...)
}

// ProcessOf returns the process in which a component runs, or nil if it does not.
func (c *Cluster) ProcessOf(component string) *proc.Process {
	if slices.Contains(c.hostedFiles(), component) {
		component = Host
	}
	return proc.Find(c.Dir, component)
}

// LogOf names a component's log. The API server writes to the host's own.
func (c *Cluster) LogOf(component string) string {
	if c.Settings.OneProcess() && component == APIServer {
		return Host
	}
	return component
}

func (c *Cluster) tellHost(ctx context.Context, method, component string) error {
	return c.await(ctx, APIServer, "start or stop "+component, func(ctx context.Context, client *kube.Client) error {
		return client.Typed.Discovery().RESTClient().Verb(method).AbsPath(HostPath).Param("name", component).Do(ctx).Error()
	})
}

// startComponent starts a process, or has the host run the component.
func (c *Cluster) startComponent(ctx context.Context, spec proc.Spec) error {
	if c.Settings.OneProcess() {
		return c.tellHost(ctx, http.MethodPost, spec.Name)
	}
	return c.start(spec)
}

// StopComponent returns once a component is gone.
func (c *Cluster) StopComponent(ctx context.Context, name string) error {
	if c.Settings.OneProcess() {
		return c.tellHost(ctx, http.MethodDelete, name)
	}
	return c.StopProcess(name)
}

// culprit finds a component's name in the error that the host ends with, or on the goroutine that crashed.
var culprit = regexp.MustCompile(`(?m)^Error: (etcd|kube-[a-z-]+|kwok[-0-9]*): |^goroutine \d+ .*labels:\{"` + HostLabel + `": "([a-z0-9-]+)"`)

// blame makes the host's death that of the component that caused it, if one did.
func (c *Cluster) blame(err error) error {
	exit, died := errors.AsType[*proc.ExitError](err)
	if !died || exit.Name != Host {
		return err
	}
	match, blamed := culprit.FindStringSubmatch(exit.LogTail), *exit
	if match == nil {
		// Controllers' routine errors are in this log too, and would be read as the cause.
		blamed.Status += " without naming a component as the cause"
		return &blamed
	}
	blamed.Name, blamed.Status = match[1]+match[2], fmt.Sprintf("failed, and %s %s with it", Host, exit.Status)
	if match[1] != "" && blamed.Name != APIServer {
		// What comes before the error is the API server's.
		blamed.LogTail = strings.TrimSpace(proc.LogTail(c.Dir, blamed.Name) + "\n" + exit.LogTail[strings.Index(exit.LogTail, match[0]):])
	}
	return &blamed
}
