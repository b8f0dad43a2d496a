package apicost

import (
	"net/http"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/scalesim/scalesim/internal/verdict/result"
)

const (
	// hidden stands for a selector's values. They are the user's data, and often differ for each object.
	hidden = "?"
	// maxQueries bounds the counts of a client whose label keys differ for each object too.
	maxQueries = 100
)

// Queries tells one client's lists and watches apart. It may be used concurrently.
type Queries struct {
	mu   sync.Mutex
	seen map[string]bool
}

// Of says what a list or watch asks for. The namespace and name are empty unless its path or selector has one.
func (q *Queries) Of(r *http.Request, namespace, name string) result.Query {
	asked := r.URL.Query()
	query := result.Query{
		Scope: result.ScopeCluster, LabelSelector: q.bounded(labelKeys(asked.Get("labelSelector"))), FieldSelector: q.bounded(fieldKeys(asked.Get("fieldSelector"))),
	}
	if namespace != "" {
		query.Scope = result.ScopeNamespace
	}
	if name != "" && query.FieldSelector == "" {
		query.FieldSelector = "metadata.name=" + hidden
	}
	preferred, _, _ := strings.Cut(r.Header.Get("Accept"), ",")
	query.MetadataOnly = strings.Contains(preferred, "as=PartialObjectMetadata")
	return query
}

func (q *Queries) bounded(selector string) string {
	q.mu.Lock()
	defer q.mu.Unlock()
	if selector == "" || q.seen[selector] {
		return selector
	}
	if len(q.seen) == maxQueries {
		return hidden
	}
	if q.seen == nil {
		q.seen = map[string]bool{}
	}
	q.seen[selector] = true
	return selector
}

func labelKeys(selector string) string {
	requirements, err := labels.ParseToRequirements(selector)
	if err != nil {
		return hidden
	}
	var terms []string
	for _, requirement := range requirements {
		terms = append(terms, term(requirement.Key(), requirement.Operator()))
	}
	return joined(terms)
}

func fieldKeys(selector string) string {
	parsed, err := fields.ParseSelector(selector)
	if err != nil {
		return hidden
	}
	var terms []string
	for _, requirement := range parsed.Requirements() {
		terms = append(terms, term(requirement.Field, requirement.Operator))
	}
	return joined(terms)
}

func term(key string, operator selection.Operator) string {
	switch operator {
	case selection.Exists:
		return key
	case selection.DoesNotExist:
		return "!" + key
	case selection.In, selection.NotIn:
		return key + " " + string(operator) + " (" + hidden + ")"
	case selection.DoubleEquals:
		operator = selection.Equals
	case selection.GreaterThan:
		operator = ">"
	case selection.LessThan:
		operator = "<"
	}
	return key + string(operator) + hidden
}

func joined(terms []string) string {
	slices.Sort(terms)
	return strings.Join(slices.Compact(terms), ",")
}
