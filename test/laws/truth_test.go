//go:build laws

package laws

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// This file is the plain client. It imports nothing of scalesim's.

// probe is a step that holds the run still while the plain client looks. Run by hand, it does nothing.
func probe(name string) step {
	const script = `[ ! -p ask ] || { echo "$0 $SCALESIM_NAMESPACE $SCALESIM_SELECTOR" >ask && read -r _ <answer; }`
	return step{name: name, verb: verbNamed("exec"), keys: mapping{"command": []string{"sh", "-c", script, name}}}
}

const lastProbe = "end"

func (s step) isProbe() bool { return s.name == lastProbe || strings.HasPrefix(s.name, "after-") }

type counts struct{ Ready, Pending, Completed int }

// listing is what the plain client saw of one run at one moment.
type listing struct {
	// pods has the counts of each group, and of all under "".
	pods map[string]counts
	// lacking names the services with fewer Ready pods than replicas.
	lacking []string
	// usable counts the nodes that could take a pod, bystanders aside.
	usable int
}

// answerProbes lists the cluster for each probe of the run in dir, until it is told to stop.
func answerProbes(ctx context.Context, client kubernetes.Interface, dir, chartNamespace string) (stop func() (map[string]listing, error), err error) {
	var pipes [2]*os.File
	for i, name := range []string{"ask", "answer"} {
		path := filepath.Join(dir, name)
		if err := syscall.Mkfifo(path, 0o600); err != nil {
			return nil, err
		}
		// Opening both ends never blocks.
		if pipes[i], err = os.OpenFile(path, os.O_RDWR, 0); err != nil {
			return nil, err
		}
	}
	ask, answer, listings, done := pipes[0], pipes[1], map[string]listing{}, make(chan error)
	go func() {
		var errs []error
		for lines := bufio.NewScanner(ask); lines.Scan() && lines.Text() != ""; {
			words := strings.Fields(lines.Text())
			listed, listErr := list(ctx, client, slices.Compact([]string{words[1], chartNamespace}), words[2])
			_, writeErr := fmt.Fprintln(answer)
			listings[words[0]], errs = listed, append(errs, listErr, writeErr)
		}
		done <- errors.Join(errs...)
	}()
	return func() (map[string]listing, error) {
		if _, err := fmt.Fprintln(ask); err != nil {
			return nil, err
		}
		return listings, errors.Join(<-done, ask.Close(), answer.Close())
	}, nil
}

func list(ctx context.Context, client kubernetes.Interface, namespaces []string, owner string) (listing, error) {
	var pods []corev1.Pod
	wanted := map[string]int32{}
	for _, namespace := range namespaces {
		podList, podsErr := client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{})
		deployments, deploymentsErr := client.AppsV1().Deployments(namespace).List(ctx, metav1.ListOptions{})
		sets, setsErr := client.AppsV1().StatefulSets(namespace).List(ctx, metav1.ListOptions{})
		if err := errors.Join(podsErr, deploymentsErr, setsErr); err != nil {
			return listing{}, err
		}
		pods = append(pods, podList.Items...)
		for _, deployment := range deployments.Items {
			wanted[deployment.Name] = *deployment.Spec.Replicas
		}
		for _, set := range sets.Items {
			wanted[set.Name] = *set.Spec.Replicas
		}
	}
	nodes, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: owner})
	if err != nil {
		return listing{}, err
	}
	seen, alive, ready := listing{pods: map[string]counts{}}, map[string]bool{}, map[string]int32{}
	for _, node := range nodes.Items {
		lease, err := client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(ctx, node.Name, metav1.GetOptions{})
		if err != nil {
			return listing{}, err
		}
		// A failed node's lease has been taken from KWOK, long before Kubernetes notices.
		alive[node.Name] = lease.Spec.HolderIdentity == nil || *lease.Spec.HolderIdentity != "scalesim-fault"
		if alive[node.Name] && !node.Spec.Unschedulable && node.Labels["use"] != asideGroup {
			seen.usable++
		}
	}
	for _, pod := range pods {
		for _, group := range []string{"", pod.Labels["group"]} {
			c := seen.pods[group]
			switch {
			case pod.Status.Phase == corev1.PodSucceeded && pod.Spec.RestartPolicy == corev1.RestartPolicyNever:
				c.Completed++
			case pod.DeletionTimestamp != nil:
			case hasCondition(pod, corev1.PodScheduled, corev1.ConditionFalse):
				c.Pending++
			case hasCondition(pod, corev1.PodReady, corev1.ConditionTrue) && alive[pod.Spec.NodeName]:
				if c.Ready++; group == "" {
					ready[pod.Labels["app"]]++
				}
			}
			seen.pods[group] = c
		}
	}
	for name, replicas := range wanted {
		if ready[name] < replicas {
			seen.lacking = append(seen.lacking, fmt.Sprintf("%s has %d of %d", name, ready[name], replicas))
		}
	}
	return seen, nil
}

func hasCondition(pod corev1.Pod, kind corev1.PodConditionType, status corev1.ConditionStatus) bool {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == kind {
			return condition.Status == status
		}
	}
	return false
}
