package installer

import (
	"context"
	"errors"
	"fmt"
	"io"

	corev1 "k8s.io/api/core/v1"

	"github.com/scalesim/scalesim/internal/kube"
)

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
