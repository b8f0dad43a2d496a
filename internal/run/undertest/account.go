package undertest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
)

const (
	// tokenLifetime outlasts a long soak test. The token dies with its account.
	tokenLifetime = 7 * 24 * time.Hour
	// settleWindow is how long the cluster may take to act on the manifests.
	settleWindow = 15 * time.Second
)

func (p *Process) serverURL() *url.URL {
	server, _, err := rest.DefaultServerUrlFor(p.env.Client.Config)
	if err != nil { // the client was built from the same value
		return &url.URL{Host: p.env.Client.Config.Host}
	}
	return server
}

// writeKubeconfig gives the process its account's token and none of the user's credentials.
func (p *Process) writeKubeconfig(ctx context.Context) (err error) {
	if p.token, err = p.requestToken(ctx, ""); err != nil {
		return err
	}
	config := p.env.Client.Config
	server := &clientcmdapi.Cluster{
		Server: p.serverURL().String(), TLSServerName: config.ServerName, InsecureSkipTLSVerify: config.Insecure,
		CertificateAuthorityData: config.CAData,
	}
	if len(config.CAData) == 0 {
		server.CertificateAuthority = config.CAFile
	}
	if config.Proxy != nil {
		if proxy, err := config.Proxy(&http.Request{URL: p.serverURL()}); err == nil && proxy != nil {
			server.ProxyURL = proxy.String()
		}
	}
	const name = "scalesim"
	kubeconfig := clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: server},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: p.token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name, Namespace: p.install.account.Namespace}},
		CurrentContext: name,
	}
	if err := clientcmdapi.FlattenConfig(&kubeconfig); err != nil {
		return err
	}
	return clientcmd.WriteToFile(kubeconfig, p.runtime.Kubeconfig)
}

// requestToken takes an empty audience for the API server.
func (p *Process) requestToken(ctx context.Context, audience string) (string, error) {
	account := p.install.account
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(tokenLifetime.Seconds()))}}
	if audience != "" {
		request.Spec.Audiences = []string{audience}
	}
	// A new namespace gets its default account a moment later.
	notYet := func(err error) bool {
		return kube.Transient(err) || apierrors.IsNotFound(err) && account.Name == "default"
	}
	var granted *authenticationv1.TokenRequest
	err := kube.RetryWhile(ctx, settleWindow, notYet, func() (err error) {
		granted, err = p.env.Client.Typed.CoreV1().ServiceAccounts(account.Namespace).CreateToken(ctx, account.Name, request, metav1.CreateOptions{})
		return err
	})
	if apierrors.IsNotFound(err) && p.spec.ServiceAccount != "" {
		return "", outcome.BadInput("ServiceAccount %s is in neither its manifests nor the cluster: %v", account, err)
	}
	if err != nil {
		return "", fmt.Errorf("get a token for ServiceAccount %s: %w", account, err)
	}
	if left := time.Until(granted.Status.ExpirationTimestamp.Time); left < tokenLifetime-time.Hour {
		p.env.Warn(fmt.Sprintf("process %s: the cluster limits its token to %s, and it is not renewed", p.spec.Name, left.Round(time.Minute)))
	}
	return granted.Status.Token, nil
}

// awaitPermissions waits until the authorizer knows the manifests' bindings, so
// that a quick process is not refused what it has been granted. It gives up
// quietly: a lasting refusal is the process's to run into.
func (p *Process) awaitPermissions(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, settleWindow)
	defer cancel()
	notYet := errors.New("not allowed yet")
	for _, object := range p.install.objects {
		granted := p.install.grantOf(object)
		if granted == nil {
			continue
		}
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{User: p.User(), ResourceAttributes: granted}}
		_ = kube.RetryWhile(ctx, 0, func(err error) bool { return errors.Is(err, notYet) }, func() error {
			answer, err := p.env.Client.Typed.AuthorizationV1().SubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
			if err == nil && !answer.Status.Allowed {
				return notYet
			}
			return err
		})
	}
}

// rulesOf returns what a binding allows an account, and in which namespace if not in all. It has
// no rules if the object is no such binding or its role is not spelt out in the manifests.
func (in *installation) rulesOf(object input.Object, account types.NamespacedName) (rules []rbacv1.PolicyRule, namespace string) {
	var binding rbacv1.RoleBinding // a ClusterRoleBinding has the same fields
	if object.GroupVersionKind().Group != rbacv1.GroupName || !strings.HasSuffix(object.GetKind(), "Binding") || decode(object, &binding) != nil {
		return nil, ""
	}
	if object.GetKind() == "RoleBinding" {
		namespace = cmp.Or(binding.Namespace, in.namespace)
	}
	isAccount := func(s rbacv1.Subject) bool {
		return s.Kind == rbacv1.ServiceAccountKind && s.Name == account.Name && sameNamespace(cmp.Or(s.Namespace, namespace), account.Namespace)
	}
	roleName := types.NamespacedName{Name: binding.RoleRef.Name}
	if binding.RoleRef.Kind == "Role" {
		roleName.Namespace = namespace
	}
	var role rbacv1.ClusterRole // and so has a Role
	roleObject, ok := in.find(schema.GroupKind{Group: rbacv1.GroupName, Kind: binding.RoleRef.Kind}, roleName)
	if !ok || !slices.ContainsFunc(binding.Subjects, isAccount) || decode(roleObject, &role) != nil || role.AggregationRule != nil {
		return nil, ""
	}
	return role.Rules, namespace
}

// mayCreate reports whether the manifests allow an account to create a source of the pod's.
func (in *installation) mayCreate(account types.NamespacedName, what source) bool {
	has := func(list []string, item string) bool {
		return slices.Contains(list, item) || slices.Contains(list, "*")
	}
	allows := func(rule rbacv1.PolicyRule) bool {
		return has(rule.Verbs, "create") && has(rule.APIGroups, "") && has(rule.Resources, strings.ToLower(what.kind)+"s")
	}
	return slices.ContainsFunc(in.objects, func(object input.Object) bool {
		rules, namespace := in.rulesOf(object, account)
		return sameNamespace(namespace, in.pod.Namespace) && slices.ContainsFunc(rules, allows)
	})
}

// grantOf returns one request that a binding allows the process, or nil.
func (in *installation) grantOf(object input.Object) *authorizationv1.ResourceAttributes {
	rules, namespace := in.rulesOf(object, in.account)
	for _, rule := range rules {
		if len(rule.Verbs) > 0 && len(rule.APIGroups) > 0 && len(rule.Resources) > 0 {
			resource, subresource, _ := strings.Cut(rule.Resources[0], "/")
			return &authorizationv1.ResourceAttributes{
				Namespace: namespace, Verb: rule.Verbs[0], Group: rule.APIGroups[0],
				Resource: resource, Subresource: subresource, Name: cmp.Or(rule.ResourceNames...),
			}
		}
	}
	return nil
}

// SharesAccount names another process that the API server cannot tell from the named one, if there is one.
func SharesAccount(specs []scenario.Process, name string) (other string) {
	accounts := map[string]types.NamespacedName{}
	for _, group := range Installs(specs) {
		installations, _ := readInstallations(group, "") // CheckManifests reports the error
		for i, in := range installations {
			accounts[group[i].Name] = in.account
		}
	}
	for _, spec := range specs {
		if own, known := accounts[name]; known && accounts[spec.Name] == own && spec.Name != name {
			return spec.Name
		}
	}
	return ""
}
