package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/fakenode/installer"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
)

// Logs writes one component's log, or each one's under a heading.
func Logs(ctx context.Context, t Target, component string, w io.Writer) error {
	state, err := t.open()
	var names []string
	if err == nil {
		names = proc.Logs(state.Dir)
	}
	if t.Existing != nil && len(names) == 0 && (component == "" || component == controlplane.KWOK) {
		return inClusterLogs(ctx, t.Existing, w)
	} else if err != nil {
		return err
	}
	if component != "" {
		if !slices.Contains(names, state.LogOf(component)) {
			return outcome.BadInput("there is no log of %q; there are logs of %s", component, strings.Join(names, ", "))
		}
		names = []string{state.LogOf(component)}
	}
	for _, name := range names {
		if component == "" {
			fmt.Fprintf(w, "==> %s <==\n", name)
		}
		file, err := os.Open(proc.LogPath(state.Dir, name))
		if err != nil {
			return err
		}
		_, err = io.Copy(w, file)
		if errors.Join(err, file.Close()) != nil {
			return err
		}
	}
	return nil
}

func inClusterLogs(ctx context.Context, existing *controlplane.Existing, w io.Writer) error {
	client, err := existing.Client()
	if err != nil {
		return err
	}
	status, err := installer.Inspect(ctx, client)
	if err != nil {
		return err
	}
	if len(status.Deployments) == 0 {
		return errors.New("no KWOK of scalesim's runs on this machine or in the cluster")
	}
	for _, controller := range status.Deployments {
		namespace, name, _ := strings.Cut(controller.Name, "/")
		deployment, err := client.Typed.AppsV1().Deployments(namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		pods := client.Typed.CoreV1().Pods(namespace)
		list, err := pods.List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(deployment.Spec.Selector)})
		if err != nil {
			return err
		}
		for _, pod := range list.Items {
			text, err := pods.GetLogs(pod.Name, &corev1.PodLogOptions{}).DoRaw(ctx)
			if err != nil {
				return fmt.Errorf("log of pod %s: %w", pod.Name, err)
			}
			fmt.Fprintf(w, "==> %s <==\n%s", pod.Name, text)
		}
	}
	return nil
}
