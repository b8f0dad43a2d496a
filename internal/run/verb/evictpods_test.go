package verb

import (
	"strings"
	"testing"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/scalesim/scalesim/internal/verdict/judge"
)

func TestBudgetsBoundWhatGoesAtOnce(t *testing.T) {
	pod := func(name, app string, ready bool) judge.Pod {
		return judge.Pod{Namespace: "shop", Name: name, Labels: map[string]string{"app": app}, Ready: ready}
	}
	pods := []judge.Pod{pod("starting", "web", false), pod("a", "web", true), pod("b", "web", true), pod("c", "web", true), pod("db", "db", true)}
	budget := func(namespace string, allowed int32, observed int64) policyv1.PodDisruptionBudget {
		return policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Generation: 2},
			Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}},
			Status:     policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: allowed, ObservedGeneration: observed},
		}
	}
	for name, test := range map[string]struct {
		budgets []policyv1.PodDisruptionBudget
		want    string
	}{
		"none":               {nil, "a b c db"},
		"one that allows 2":  {[]policyv1.PodDisruptionBudget{budget("shop", 2, 2)}, "a b db"},
		"an outdated status": {[]policyv1.PodDisruptionBudget{budget("shop", 2, 1)}, "db"},
		"another namespace":  {[]policyv1.PodDisruptionBudget{budget("other", 0, 2)}, "a b c db"},
		"two for one pod":    {[]policyv1.PodDisruptionBudget{budget("shop", 2, 2), budget("shop", 2, 2)}, "db"},
	} {
		var got []string
		for _, allowed := range allowedAtOnce(pods, test.budgets) {
			got = append(got, allowed.Name)
		}
		if strings.Join(got, " ") != test.want {
			t.Errorf("%s: got %v, want %s", name, got, test.want)
		}
	}
}
