package kubelet

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// Restarted names the containers that are restarted when all exit with one code.
func Restarted(spec *corev1.PodSpec, exitCode int32) (names []string) {
	var all []string
	restartAll := false
	for _, c := range spec.Containers {
		all = append(all, c.Name)
		rule := slices.IndexFunc(c.RestartPolicyRules, func(r corev1.ContainerRestartRule) bool {
			return r.ExitCodes != nil && slices.Contains(r.ExitCodes.Values, exitCode) == (r.ExitCodes.Operator == corev1.ContainerRestartRuleOnExitCodesOpIn)
		})
		policy := corev1.RestartPolicy(ptr.Deref(c.RestartPolicy, corev1.ContainerRestartPolicy(spec.RestartPolicy)))
		if rule >= 0 || policy == corev1.RestartPolicyAlways || (policy == corev1.RestartPolicyOnFailure && exitCode != 0) {
			names = append(names, c.Name)
		}
		restartAll = restartAll || (rule >= 0 && c.RestartPolicyRules[rule].Action == corev1.ContainerRestartRuleActionRestartAllContainers)
	}
	if restartAll {
		return all
	}
	return names
}
