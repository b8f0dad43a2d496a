package installer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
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
	// The version needs no storage, so this is the first request that a hung etcd holds up.
	reading, cancel := context.WithTimeoutCause(ctx, reachTimeout, fmt.Errorf("the API server answers, but its etcd did not within %s", reachTimeout))
	defer cancel()
	installed, err := readRecord(reading, c)
	if err != nil {
		return s, err
	}
	s.Installed = installed != nil
	if s.Installed {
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

	deployments, err := controllerDeployments(ctx, c, s.Mode == Reused)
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

// SilentNodes names the fake nodes whose leases are not being renewed, among
// the owner's and those that users made themselves. Such a node stays Ready
// until the cluster's grace period has passed.
func SilentNodes(ctx context.Context, c *kube.Client, owner string) ([]string, error) {
	nodes, err := listMetadata(ctx, c, nodeKind, "")
	if err != nil {
		return nil, fmt.Errorf("list nodes: %w", err)
	}
	// Read before the leases, so that a slow list does not make them look old.
	now, err := serverTime(ctx, c)
	if err != nil {
		now = time.Now() // A reader may not be allowed its dry-run write.
	}
	list, err := kube.List(ctx, c.Typed.CoordinationV1().Leases(corev1.NamespaceNodeLease).List, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list the nodes' leases: %w", err)
	}
	leaseOf := map[string]*coordinationv1.Lease{}
	for i := range list.Items {
		leaseOf[list.Items[i].Name] = &list.Items[i]
	}
	var silent []string
	for _, node := range nodes {
		watched := node.Annotations[names.KWOKNode] == names.Fake && cmp.Or(node.Labels[names.Owner], owner) == owner
		if watched && overdue(leaseOf[node.Name], node.CreationTimestamp.Time, now) {
			silent = append(silent, node.Name)
		}
	}
	return silent, nil
}

// overdue reports whether a node's lease, which may be nil, has missed two of
// the four renewals that KWOK makes within its duration.
func overdue(lease *coordinationv1.Lease, nodeCreated, now time.Time) bool {
	if lease == nil || lease.Spec.LeaseDurationSeconds == nil {
		return now.Sub(nodeCreated) > canaryPatience
	}
	// The server's stamps are in whole seconds.
	allowed := time.Duration(*lease.Spec.LeaseDurationSeconds)*time.Second/2 + time.Second
	return heldByKWOK(lease) && now.Sub(lastWritten(lease)) > allowed
}

// Logs writes the log of each of KWOK's pods, that of its previous container
// too, and why a Deployment that is not ready is so.
func Logs(ctx context.Context, c *kube.Client, w io.Writer) error {
	if _, err := reach(ctx, c); err != nil {
		return err
	}
	installed, err := readRecord(ctx, c)
	if err != nil {
		return err
	}
	deployments, err := controllerDeployments(ctx, c, installed != nil && installed.Foreign)
	if err != nil {
		return err
	} else if len(deployments) == 0 {
		return errors.New("no KWOK of scalesim's runs on this machine or in the cluster")
	}
	var errs []error
	for _, d := range deployments {
		pods, err := podsOf(ctx, c, &d)
		errs = append(errs, err)
		for _, pod := range pods {
			status := kwokStatus(&pod)
			if status.State.Running != nil && lastExit(status) != nil {
				fmt.Fprintf(w, "==> %s, before it exited with %s <==\n", pod.Name, describeExit(lastExit(status)))
				errs = append(errs, copyLog(ctx, c, &pod, true, w))
			}
			if status.State.Running != nil || lastExit(status) != nil {
				fmt.Fprintf(w, "==> %s <==\n", pod.Name)
				errs = append(errs, copyLog(ctx, c, &pod, false, w))
			}
		}
		if notReady(d) {
			why, _ := diagnose(ctx, c, &d)
			fmt.Fprintf(w, "==> %s/%s is not ready <==\n%s\n", d.Namespace, d.Name, why)
		}
	}
	return errors.Join(errs...)
}

func copyLog(ctx context.Context, c *kube.Client, pod *corev1.Pod, previous bool, w io.Writer) error {
	log, err := c.Typed.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{Container: kwokStatus(pod).Name, Previous: previous}).Stream(ctx)
	if err != nil {
		return fmt.Errorf("read the log of pod %s: %w", pod.Name, err)
	}
	defer log.Close()
	_, err = io.Copy(w, log)
	return err
}
