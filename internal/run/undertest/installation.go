package undertest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/scenario/input"
)

var (
	deploymentKind = schema.GroupKind{Group: appsv1.GroupName, Kind: "Deployment"}
	serviceKind    = schema.GroupKind{Kind: "Service"}
	accountKind    = schema.GroupKind{Kind: "ServiceAccount"}
)

// installation is what a process's manifests say about it.
type installation struct {
	// objects are copies, without the replaced Deployment.
	objects []input.Object
	// namespace is that of objects that name none, and empty when not yet known.
	namespace string
	// replaced is nil if the manifests have no Deployment.
	replaced       *appsv1.Deployment
	replacedSource string
	// pod is set for a binary.
	pod     *pod
	account types.NamespacedName
	// served are the hooks that the process answers, and foreign the other
	// hooks that point at a Service. Both refer into objects.
	served, foreign []hook
	// aggregated names the process's APIServices, which are not among objects.
	aggregated []string
	// applied says that objects are in the cluster, and are this run's.
	applied bool
}

func readInstallation(spec scenario.Process, namespace string) (*installation, error) {
	in := &installation{namespace: namespace}
	for _, object := range spec.Manifests {
		object.Unstructured = object.DeepCopy()
		in.objects = append(in.objects, object)
	}
	if err := in.takeDeployment(spec.Replaces); err != nil {
		return nil, err
	}
	if err := in.findAccount(spec.ServiceAccount); err != nil {
		return nil, err
	}
	for _, h := range serviceHooks(in.objects) {
		switch {
		case in.replaced != nil && !in.selects(in.serviceOf(h)):
			in.foreign = append(in.foreign, h)
		case h.kind == aggregatedAPI:
			in.aggregated = append(in.aggregated, h.object.GetName())
			in.objects = slices.DeleteFunc(in.objects, func(object input.Object) bool { return object.Unstructured == h.object.Unstructured })
		default:
			in.served = append(in.served, h)
		}
	}
	if spec.AsShipped {
		return in, in.readPod(spec)
	}
	return in, nil
}

func (in *installation) takeDeployment(replaces string) error {
	var all []string
	var matches []int
	for i, object := range in.objects {
		if object.GroupVersionKind().GroupKind() != deploymentKind {
			continue
		}
		name := strings.TrimPrefix(object.GetNamespace()+"/"+object.GetName(), "/")
		all = append(all, name)
		if replaces == "" || replaces == name || replaces == object.GetName() {
			matches = append(matches, i)
		}
	}
	switch {
	case len(all) == 0 && replaces == "":
		return nil
	case len(all) == 0:
		return fmt.Errorf("it replaces %q, but its manifests have no Deployment", replaces)
	case len(matches) == 0:
		return fmt.Errorf("it replaces %q, but its manifests have only these Deployments: %s", replaces, strings.Join(all, ", "))
	case len(matches) > 1:
		return fmt.Errorf("its manifests have several Deployments: set replaces to one of %s", strings.Join(all, ", "))
	}
	object := in.objects[matches[0]]
	in.replaced, in.replacedSource = &appsv1.Deployment{}, object.Source
	if err := decode(object, in.replaced); err != nil {
		return err
	}
	in.replaced.Namespace = cmp.Or(in.replaced.Namespace, in.namespace)
	in.objects = slices.Delete(in.objects, matches[0], matches[0]+1)
	return nil
}

func (in *installation) findAccount(given string) error {
	if given != "" {
		namespace, name, _ := strings.Cut(given, "/")
		if namespace == "" || name == "" {
			return fmt.Errorf("its serviceAccount %q is not namespace/name", given)
		}
		in.account = types.NamespacedName{Namespace: namespace, Name: name}
		return nil
	}
	if in.replaced == nil {
		return errors.New("its manifests have no Deployment to take a ServiceAccount from: set serviceAccount to namespace/name")
	}
	pod := in.replaced.Spec.Template.Spec
	in.account = types.NamespacedName{
		Namespace: in.replaced.Namespace,
		Name:      cmp.Or(pod.ServiceAccountName, pod.DeprecatedServiceAccount, "default"),
	}
	if _, ok := in.find(accountKind, in.account); !ok && in.account.Name != "default" {
		return fmt.Errorf("its Deployment %s runs as ServiceAccount %s, which is not in the manifests: "+
			"add it or, if the cluster has it already, set serviceAccount to namespace/name", in.replaced.Name, in.account.Name)
	}
	return nil
}

// find returns an object of the manifests. A namespace that is not yet known matches any.
func (in *installation) find(kind schema.GroupKind, name types.NamespacedName) (input.Object, bool) {
	for _, object := range in.objects {
		if object.GroupVersionKind().GroupKind() == kind && object.GetName() == name.Name &&
			sameNamespace(cmp.Or(object.GetNamespace(), in.namespace), name.Namespace) {
			return object, true
		}
	}
	return input.Object{}, false
}

func sameNamespace(a, b string) bool { return a == b || a == "" || b == "" }

// serviceOf returns the Service that a hook points at, or an empty one.
func (in *installation) serviceOf(h hook) corev1.Service {
	var service corev1.Service
	if object, ok := in.find(serviceKind, h.service); !ok || decode(object, &service) != nil {
		return corev1.Service{}
	}
	return service
}

// selects reports whether a Service leads to the replaced Deployment's pods.
func (in *installation) selects(service corev1.Service) bool {
	selector := service.Spec.Selector
	return len(selector) > 0 && sameNamespace(cmp.Or(service.Namespace, in.namespace), in.replaced.Namespace) &&
		labels.SelectorFromSet(selector).Matches(labels.Set(in.replaced.Spec.Template.Labels))
}

func decode(object input.Object, into any) error {
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, into); err != nil {
		return fmt.Errorf("%s: %s: %w", object.Source, kube.Describe(object.Unstructured), err)
	}
	return nil
}

// optionalGroups belong to add-ons that issue certificates and scrape metrics,
// both of which scalesim does for a process itself.
var optionalGroups = []string{"cert-manager.io", "monitoring.coreos.com"}

// applyManifests applies the admission webhooks last: until the process is up
// they refuse whatever they match, which may be the rest of the manifests.
func (p *Process) applyManifests(ctx context.Context) error {
	if err := p.adaptManifests(ctx); err != nil {
		return err
	}
	var first, last []input.Object
	var leftOut []string
	for _, object := range p.install.objects {
		absent, err := p.isForAbsentAddOn(ctx, object)
		switch {
		case err != nil:
			return err
		case absent:
			leftOut = append(leftOut, kube.Describe(object.Unstructured))
		case isAdmissionConfiguration(object):
			last = append(last, object)
		default:
			first = append(first, object)
		}
	}
	if len(leftOut) > 0 {
		p.env.Warn(fmt.Sprintf("process %s: left out what the cluster has no CRD for: %s", p.spec.Name, strings.Join(leftOut, ", ")))
	}
	for _, objects := range [][]input.Object{first, last} {
		if len(objects) == 0 {
			continue
		}
		if err := p.env.Apply(ctx, objects); err != nil {
			return err
		}
	}
	p.install.applied = true
	return nil
}

// adaptManifests leads the API server's calls to the process.
func (p *Process) adaptManifests(ctx context.Context) error {
	in := p.install
	if len(in.aggregated) > 0 {
		p.env.Warn(fmt.Sprintf("process %s: left out APIService %s: the API server does not pass requests on to a local process",
			p.spec.Name, strings.Join(in.aggregated, ", ")))
	}
	if p.standIn != nil {
		if err := errors.Join(p.actAsCertManager(), p.ensureNamespace(ctx)); err != nil {
			return err
		}
	}
	if p.keepsServices() {
		return p.routeServices()
	}
	for _, h := range in.served {
		h.redirect(p.webhookURL(h), p.ca)
	}
	return nil
}

// keepsServices says that the process's webhooks are called through their Services.
func (p *Process) keepsServices() bool { return p.standIn != nil && p.env.Embedded }

// ensureNamespace is for a Deployment that is alone in its namespace, so that nothing else would make that.
func (p *Process) ensureNamespace(ctx context.Context) error {
	in := p.install
	if _, listed := in.find(accountKind, in.account); listed || in.account != (types.NamespacedName{Namespace: in.pod.Namespace, Name: "default"}) {
		return nil
	}
	_, err := p.env.Client.Typed.CoreV1().Namespaces().Get(ctx, in.pod.Namespace, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		in.addCoreObject(accountKind.Kind, in.account, in.replacedSource)
	}
	return kube.IgnoreNotFound(err)
}

func (in *installation) addCoreObject(kind string, name types.NamespacedName, source string) input.Object {
	object := input.Object{Source: source, Unstructured: &unstructured.Unstructured{}}
	object.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(kind))
	object.SetNamespace(name.Namespace)
	object.SetName(name.Name)
	in.objects = append(in.objects, object)
	return object
}

func (p *Process) isForAbsentAddOn(ctx context.Context, object input.Object) (bool, error) {
	kind := object.GroupVersionKind()
	definesGroup := func(o input.Object) bool {
		return kube.IsCRD(o.Unstructured) && strings.HasSuffix(o.GetName(), "."+kind.Group)
	}
	if !slices.Contains(optionalGroups, kind.Group) || slices.ContainsFunc(p.install.objects, definesGroup) {
		return false, nil
	}
	_, err := p.env.Client.Resource(ctx, kind)
	if kube.IsNotServed(err) {
		return true, nil
	}
	return false, err
}
