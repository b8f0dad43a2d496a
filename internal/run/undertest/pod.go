package undertest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/shirou/gopsutil/v4/mem"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/kubectl/pkg/util/fieldpath"
	resourceutil "k8s.io/kubectl/pkg/util/resource"
	"k8s.io/utils/ptr"

	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/text"
)

// pod is what the replaced Deployment would have run.
type pod struct {
	corev1.Pod
	// container is the one that a binary stands in for.
	container *corev1.Container
	// awaited are the sources that the manifests lack, and another process may create.
	// selfMade are those that this one may.
	awaited, selfMade []source
}

// source names a ConfigMap or a Secret in the pod's namespace.
type source struct{ kind, name string }

func (s source) String() string { return s.kind + " " + s.name }

func configMap(name string) source { return source{"ConfigMap", name} }
func secret(name string) source    { return source{"Secret", name} }

// reader returns a source's data, which is nil only if there is no such source.
type reader func(source) (map[string][]byte, error)

// absentError says that a source does not exist.
type absentError struct{ source }

func (e absentError) Error() string { return e.String() + " is not in the manifests" }

// data returns what a source holds under the keys, or all of it if none is given.
func (read reader) data(from source, optional *bool, keys ...string) (map[string][]byte, error) {
	data, err := read(from)
	if err != nil || optional != nil && *optional {
		return data, err
	}
	if data == nil {
		return nil, absentError{from}
	}
	for _, key := range keys {
		if _, found := data[key]; !found {
			return nil, fmt.Errorf("%s has no key %q", from, key)
		}
	}
	return data, nil
}

func newPod(deployment *appsv1.Deployment, spec scenario.Process, account string) (*pod, error) {
	template := deployment.Spec.Template.DeepCopy()
	p := &pod{Pod: corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}}
	// It has the shape of a Deployment's pod, and the length of a host name.
	p.Name = fmt.Sprintf("%.*s-local-%.20s", 36, deployment.Name, spec.Name)
	p.Namespace, p.UID, p.Spec.ServiceAccountName = deployment.Namespace, uuid.NewUUID(), account

	names := containerNames(p.Spec.Containers)
	name := cmp.Or(spec.Container, p.Annotations["kubectl.kubernetes.io/default-container"], "manager")
	switch i := slices.Index(names, name); {
	case i >= 0:
		p.container = &p.Spec.Containers[i]
	case len(names) == 0:
		return nil, fmt.Errorf("its Deployment %s has no container", deployment.Name)
	case len(names) == 1 && spec.Container == "":
		p.container = &p.Spec.Containers[0]
	default:
		return nil, fmt.Errorf("set container to the one of Deployment %s that the binary stands in for: %s", deployment.Name, text.Or(names))
	}
	return p, nil
}

func containerNames(containers []corev1.Container) (names []string) {
	for _, container := range containers {
		names = append(names, container.Name)
	}
	return names
}

// omissions says what the pod would have had, and the process has not.
func (p *pod) omissions() (notes []string) {
	others := slices.DeleteFunc(containerNames(slices.Concat(p.Spec.InitContainers, p.Spec.Containers)),
		func(name string) bool { return name == p.container.Name })
	if len(others) > 0 {
		notes = append(notes, fmt.Sprintf("it stands in for container %s; these are not run: %s", p.container.Name, strings.Join(others, ", ")))
	}
	for _, volume := range p.mountedVolumes() {
		sources, _ := projections(volume)
		if sources == nil && volume.EmptyDir == nil && volume.VolumeSource != (corev1.VolumeSource{}) {
			notes = append(notes, fmt.Sprintf("volume %s is of a kind that is not simulated, so it is an empty folder", volume.Name))
		}
		if slices.ContainsFunc(sources, func(s corev1.VolumeProjection) bool { return s.ClusterTrustBundle != nil || s.PodCertificate != nil }) {
			notes = append(notes, fmt.Sprintf("volume %s lacks its trust bundles and pod certificates", volume.Name))
		}
	}
	if probe := p.probe(); probe != nil && probe.Exec != nil {
		notes = append(notes, "its probe is a command of the image, and is not run: set ready to a URL")
	}
	if probe := p.container.LivenessProbe; probe != nil && !p.canProbe(probe) {
		notes = append(notes, "its liveness probe is a command of the image or asks another container, and is not run")
	}
	return notes
}

func (p *pod) probe() *corev1.Probe {
	return cmp.Or(p.container.ReadinessProbe, p.container.StartupProbe)
}

// probePort is 0 if the probe, which may be nil, has none.
func (p *pod) probePort(probe *corev1.Probe) (int, error) {
	switch {
	case probe == nil:
	case probe.HTTPGet != nil:
		return p.port(probe.HTTPGet.Port)
	case probe.TCPSocket != nil:
		return p.port(probe.TCPSocket.Port)
	case probe.GRPC != nil:
		return p.port(intstr.FromInt32(probe.GRPC.Port))
	}
	return 0, nil
}

func (p *pod) canProbe(probe *corev1.Probe) bool {
	port, _ := p.probePort(probe) // a bad one has been refused
	return port != 0 && p.checkOwnPort(port) == nil
}

// limit is the lower of the container's and the pod's. It is zero if neither has one.
func (p *pod) limit(name corev1.ResourceName) *resource.Quantity {
	own, whole := p.container.Resources.Limits[name], p.podLimits()[name]
	if own.IsZero() || !whole.IsZero() && whole.Cmp(own) < 0 {
		return &whole
	}
	return &own
}

func (p *pod) podLimits() corev1.ResourceList {
	return ptr.Deref(p.Spec.Resources, corev1.ResourceRequirements{}).Limits
}

func (p *pod) hasReadOnlyRoot() bool {
	security := p.container.SecurityContext
	return security != nil && ptr.Deref(security.ReadOnlyRootFilesystem, false)
}

func (p *pod) port(port intstr.IntOrString) (int, error) {
	number := port.IntValue()
	for _, named := range p.container.Ports {
		if port.Type == intstr.String && named.Name == port.StrVal {
			number = int(named.ContainerPort)
		}
	}
	if number < 1 || number > 65535 {
		return 0, fmt.Errorf("container %s has no port %s", p.container.Name, port.String())
	}
	return number, nil
}

// variables resolves the container's variables in a kubelet's order. Those in
// base come first, and those in overrides win over all others.
func (p *pod) variables(read reader, base, overrides map[string]string) (map[string]string, error) {
	values := map[string]string{}
	maps.Copy(values, base)
	for _, from := range p.container.EnvFrom {
		var data map[string][]byte
		var err error
		if ref := from.ConfigMapRef; ref != nil {
			data, err = read.data(configMap(ref.Name), ref.Optional)
		} else if ref := from.SecretRef; ref != nil {
			data, err = read.data(secret(ref.Name), ref.Optional)
		}
		if err != nil {
			return nil, fmt.Errorf("envFrom: %w", err)
		}
		for key, value := range data {
			values[from.Prefix+key] = string(value)
		}
	}
	maps.Copy(values, overrides)
	for _, variable := range p.container.Env {
		if _, overridden := overrides[variable.Name]; overridden {
			continue
		}
		value, isSet, err := expand(variable.Value, values), true, error(nil)
		if variable.Value == "" && variable.ValueFrom != nil {
			value, isSet, err = p.valueFrom(read, variable.ValueFrom)
		}
		if err != nil {
			return nil, fmt.Errorf("variable %s: %w", variable.Name, err)
		}
		if isSet {
			values[variable.Name] = value
		}
	}
	return values, nil
}

func (p *pod) valueFrom(read reader, from *corev1.EnvVarSource) (value string, isSet bool, err error) {
	lookUp := func(in source, key string, optional *bool) (string, bool, error) {
		data, err := read.data(in, optional, key)
		value, found := data[key]
		return string(value), found, err
	}
	switch {
	case from.ConfigMapKeyRef != nil:
		return lookUp(configMap(from.ConfigMapKeyRef.Name), from.ConfigMapKeyRef.Key, from.ConfigMapKeyRef.Optional)
	case from.SecretKeyRef != nil:
		return lookUp(secret(from.SecretKeyRef.Name), from.SecretKeyRef.Key, from.SecretKeyRef.Optional)
	case from.FileKeyRef != nil && from.FileKeyRef.Optional != nil && *from.FileKeyRef.Optional:
		return "", false, nil
	case from.FileKeyRef != nil:
		return "", false, errors.New("an init container would write it, and none is run: set it under env")
	}
	value, err = p.downward(from.FieldRef, from.ResourceFieldRef)
	return value, true, err
}

// downward answers the downward API. This machine is the pod's node.
func (p *pod) downward(field *corev1.ObjectFieldSelector, amount *corev1.ResourceFieldSelector) (string, error) {
	switch {
	case amount != nil:
		return p.amount(amount)
	case field == nil:
		return "", errors.New("it names no source")
	}
	switch field.FieldPath {
	case "spec.nodeName":
		return "localhost", nil
	case "spec.serviceAccountName":
		return p.Spec.ServiceAccountName, nil
	case "status.podIP", "status.podIPs", "status.hostIP", "status.hostIPs":
		return "127.0.0.1", nil
	}
	return fieldpath.ExtractFieldPathAsString(&p.Pod, field.FieldPath)
}

func (p *pod) amount(selector *corev1.ResourceFieldSelector) (string, error) {
	containers := slices.Concat(p.Spec.Containers, p.Spec.InitContainers)
	i := slices.Index(containerNames(containers), cmp.Or(selector.ContainerName, p.container.Name))
	if i < 0 {
		return "", fmt.Errorf("there is no container %s", selector.ContainerName)
	}
	memory, err := mem.VirtualMemory()
	if err != nil {
		return "", err
	}
	// A request defaults to its limit, and a limit to the pod's, or else to what the node has.
	given := containers[i].Resources
	full := corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewQuantity(int64(runtime.NumCPU()), resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(int64(memory.Total), resource.BinarySI),
	}}
	for _, limits := range []corev1.ResourceList{p.podLimits(), given.Limits} {
		for name, limit := range limits {
			if !limit.IsZero() {
				full.Limits[name] = limit
			}
		}
	}
	maps.Copy(full.Requests, given.Limits)
	maps.Copy(full.Requests, given.Requests)
	return resourceutil.ExtractContainerResourceValue(selector, &corev1.Container{Resources: full})
}

// arguments are the container's, without its program, and then the extra ones.
func (p *pod) arguments(variables map[string]string, extra []string) []string {
	command := p.container.Command
	args := slices.Concat(command[min(1, len(command)):], p.container.Args, extra)
	for i := range args {
		args[i] = expand(args[i], variables)
	}
	return args
}

var reference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// expand replaces $(NAME) as a kubelet does: $$ is one $, and an unknown name stays as it is.
func expand(text string, variables map[string]string) string {
	return reference.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$$" {
			return "$"
		}
		if value, known := variables[match[2:len(match)-1]]; known {
			return value
		}
		return match
	})
}
