package undertest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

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
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/scenario/input"
)

var (
	deploymentKind = schema.GroupKind{Group: appsv1.GroupName, Kind: "Deployment"}
	serviceKind    = schema.GroupKind{Kind: "Service"}
	accountKind    = schema.GroupKind{Kind: "ServiceAccount"}
)

// sharedManifests are the objects of one install, which its processes share.
type sharedManifests struct {
	// objects are copies, without the replaced Deployments.
	objects []input.Object
	// namespace is that of objects that name none, and empty when not yet known.
	namespace string
	// foreign are the hooks that point at a Service, and that no process answers. They refer into objects.
	foreign []hook
	// accounts are those of the processes.
	accounts []types.NamespacedName
	// applied says that objects are in the cluster, and are this run's.
	applied bool
}

// installation is what the manifests say about one process.
type installation struct {
	*sharedManifests
	// replaced is nil if the manifests have no Deployment. shipped is the same, as it was written.
	replaced *appsv1.Deployment
	shipped  input.Object
	// pod is set for a binary.
	pod     *pod
	account types.NamespacedName
	// served are the hooks that the process answers. They refer into objects.
	served []hook
	// aggregated names the process's APIServices, which are not among objects.
	aggregated []string
}

// objectKey tells apart the objects of several sets of manifests.
type objectKey struct {
	kind            schema.GroupKind
	namespace, name string
}

func keyOf(object input.Object) objectKey {
	return objectKey{object.GroupVersionKind().GroupKind(), object.GetNamespace(), object.GetName()}
}

// readInstallations pools the manifests of an install's processes. Where several have an object, the last one's counts.
func readInstallations(specs []scenario.Process, namespace string) ([]*installation, error) {
	shared, all := &sharedManifests{namespace: namespace}, make([]*installation, len(specs))
	each := func(do func(*installation, scenario.Process) error) (problems error) {
		for i, spec := range specs {
			problems = errors.Join(problems, named(spec.Name, do(all[i], spec)))
		}
		return problems
	}
	for i, spec := range specs {
		all[i] = &installation{sharedManifests: shared}
		own := map[objectKey]bool{}
		for _, object := range spec.Manifests {
			own[keyOf(object)] = true
		}
		shared.objects = slices.DeleteFunc(shared.objects, func(earlier input.Object) bool { return own[keyOf(earlier)] })
		for _, object := range spec.Manifests {
			object.Unstructured = object.DeepCopy()
			shared.objects = append(shared.objects, object)
		}
	}
	err := each(func(in *installation, spec scenario.Process) error {
		if err := in.takeDeployment(spec); err != nil {
			return err
		}
		err := in.findAccount(spec.ServiceAccount)
		shared.accounts = append(shared.accounts, in.account)
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, h := range serviceHooks(shared.objects) {
		answered := false
		for _, in := range all {
			answered = in.takeHook(h) || answered
		}
		if !answered {
			shared.foreign = append(shared.foreign, h)
		}
	}
	return all, each(func(in *installation, spec scenario.Process) error {
		if !spec.AsShipped {
			return nil
		}
		return in.readPod(spec)
	})
}

// takeHook reports whether a hook is the process's to answer.
func (in *installation) takeHook(h hook) bool {
	switch {
	case in.replaced != nil && !in.selects(in.serviceOf(h)):
		return false
	case h.kind == aggregatedAPI:
		in.aggregated = append(in.aggregated, h.object.GetName())
		in.objects = slices.DeleteFunc(in.objects, func(object input.Object) bool { return object.Unstructured == h.object.Unstructured })
	default:
		in.served = append(in.served, h)
	}
	return true
}

// replacedBy finds the Deployment that a process stands in for, if its manifests have any.
func replacedBy(spec scenario.Process) (deployment input.Object, found bool, err error) {
	var all []string
	var matches []input.Object
	for _, object := range spec.Manifests {
		if object.GroupVersionKind().GroupKind() != deploymentKind {
			continue
		}
		name := strings.TrimPrefix(object.GetNamespace()+"/"+object.GetName(), "/")
		all = append(all, name)
		if spec.Replaces == "" || spec.Replaces == name || spec.Replaces == object.GetName() {
			matches = append(matches, object)
		}
	}
	switch {
	case len(matches) == 1:
		return matches[0], true, nil
	case len(matches) > 1:
		err = fmt.Errorf("its manifests have several Deployments: set replaces to one of %s", strings.Join(all, ", "))
	case len(all) > 0:
		err = fmt.Errorf("it replaces %q, but its manifests have only these Deployments: %s", spec.Replaces, strings.Join(all, ", "))
	case spec.Replaces != "":
		err = fmt.Errorf("it replaces %q, but its manifests have no Deployment", spec.Replaces)
	}
	return input.Object{}, false, err
}

func (in *installation) takeDeployment(spec scenario.Process) error {
	object, found, err := replacedBy(spec)
	if !found {
		return err
	}
	in.replaced, in.shipped = &appsv1.Deployment{}, object
	if err := decode(object, in.replaced); err != nil {
		return err
	}
	in.replaced.Namespace = cmp.Or(in.replaced.Namespace, in.namespace)
	in.objects = slices.DeleteFunc(in.objects, func(other input.Object) bool { return keyOf(other) == keyOf(object) })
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

// applyManifests applies the admission webhooks last: until the processes are up
// they refuse whatever they match, which may be the rest of the manifests.
func (install Install) applyManifests(ctx context.Context) error {
	if err := install.each(func(p *Process) error { return p.adaptManifests(ctx) }); err != nil {
		return err
	}
	p := install[0]
	var first, last []input.Object
	var leftOut []string
	for _, object := range p.install.objects {
		absent, err := p.isForAbsentAddOn(ctx, object)
		switch {
		case err != nil:
			return p.wrap(err)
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
	if err := p.env.Apply(ctx, first); err != nil {
		return p.wrap(err)
	}
	p.awaitCaches(ctx)
	for _, p := range install {
		p.appear(ctx)
	}
	if err := p.env.Apply(ctx, last); err != nil {
		return p.wrap(err)
	}
	p.install.applied = true
	return nil
}

// awaitCaches has the API server fill its cache of each new kind. It does that at the first request, and answers
// watches with 429 meanwhile, which a process that starts at once would get. It gives up quietly: a cache may need the process's conversion webhook.
func (p *Process) awaitCaches(ctx context.Context) {
	var paths []string
	for _, object := range p.install.objects {
		if !kube.IsCRD(object.Unstructured) || !p.env.Embedded {
			continue
		}
		spec := field[map[string]any](object.Object, "spec")
		for _, version := range field[[]any](spec, "versions") {
			if field[bool](version, "served") {
				paths = append(paths, path.Join("/apis", field[string](spec, "group"), field[string](version, "name"), field[string](spec, "names", "plural")))
			}
		}
	}
	ctx, cancel := context.WithTimeout(ctx, cacheWindow)
	defer cancel()
	_ = kube.Each(ctx, 16, len(paths), func(ctx context.Context, i int) error {
		_ = kube.RetryWhile(ctx, 0, apierrors.IsTooManyRequests, func() error {
			// Only the cache answers this, and the selector keeps the answer empty.
			return p.env.Client.Typed.Discovery().RESTClient().Get().AbsPath(paths[i]).
				Param("resourceVersion", "0").Param("labelSelector", names.Process).MaxRetries(0).Do(ctx).Error()
		})
		return nil
	})
}

const cacheWindow = 5 * time.Second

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
		in.addCoreObject(accountKind.Kind, in.account, in.shipped.Source)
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
