package installer

import (
	"context"
	"fmt"

	"github.com/scalesim/scalesim/internal/kube"
)

// Status describes a cluster's KWOK.
type Status struct {
	ServerVersion string `json:"serverVersion"`
	// Installed says that scalesim has installed or adopted a KWOK.
	Installed bool `json:"installed"`
	// Mode is empty when there are only runs' private controllers, or none.
	Mode Mode `json:"mode,omitempty"`
	// Version is KWOK's, and is empty for somebody else's.
	Version string `json:"version,omitempty"`
	// Host is the owner whose machine runs the shared local controllers.
	Host   string `json:"host,omitempty"`
	Shards int    `json:"shards,omitempty"`
	// Stages counts all Stage objects, whoever made them.
	Stages      int          `json:"stages"`
	Deployments []Deployment `json:"deployments,omitempty"`
	// Users are all who hold a claim, the caller included.
	Users []User `json:"users,omitempty"`
}

// Deployment is an in-cluster controller.
type Deployment struct {
	// Name is "namespace/name".
	Name  string `json:"name"`
	Ready bool   `json:"ready"`
	// Reason says why it is not ready.
	Reason string `json:"reason,omitempty"`
}

// User is the holder of a claim.
type User struct {
	Owner string `json:"owner"`
	// Transient marks a run, and Expired one that was killed.
	Transient bool `json:"transient,omitempty"`
	Expired   bool `json:"expired,omitempty"`
	// Private says that it has local controllers of its own.
	Private bool `json:"private,omitempty"`
}

// Inspect reads the state of a cluster's KWOK and changes nothing.
func Inspect(ctx context.Context, c *kube.Client) (s Status, err error) {
	if s.ServerVersion, err = reach(ctx, c); err != nil {
		return s, err
	}
	installed, err := readRecord(ctx, c)
	if err != nil {
		return s, err
	}
	if s.Installed = installed != nil; s.Installed {
		s.Version = installed.Version
		if shared := installed.Shared; shared != nil {
			s.Mode, s.Host, s.Shards = shared.Mode, shared.Host, len(shared.Blocks)
		} else if installed.Foreign {
			s.Mode, s.Version, s.Shards = Reused, "", 1
		}
	}
	stages, err := listMetadata(ctx, c, kube.Resource{GroupVersionResource: stageResource}, "")
	if kube.IgnoreNotFound(err) != nil {
		return s, fmt.Errorf("list the Stages: %w", err)
	}
	s.Stages = len(stages)

	deployments, err := listDeployments(ctx, c, sharedLabel)
	if s.Mode == Reused {
		deployments, err = foreignDeployments(ctx, c)
	}
	if err != nil {
		return s, err
	}
	for _, d := range deployments {
		status := Deployment{Name: d.Namespace + "/" + d.Name, Ready: !notReady(d)}
		if !status.Ready {
			status.Reason, _ = diagnose(ctx, c, &d)
		}
		s.Deployments = append(s.Deployments, status)
	}

	all, err := listClaims(ctx, c)
	if err != nil {
		return s, err
	}
	_ = all.judgeExpiry(ctx, c) // A reader may not be allowed its dry-run write.
	for _, c := range all {
		s.Users = append(s.Users, User{Owner: c.owner, Transient: c.transient, Expired: c.expired, Private: c.Private != nil})
	}
	return s, nil
}
