package chart

import (
	"crypto/sha256"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/scenario/input"
)

// Release is how a chart is installed. The zero value takes the chart's name and
// values, and the cluster's namespace.
type Release struct {
	Name, Namespace string
	Values          Values
	// After, if set, is what a scenario will have done by then.
	After *Past
}

// Past is what earlier steps leave in the cluster. They have not run when a chart is rendered.
type Past struct {
	// Objects are in the order in which they are applied.
	Objects func() []input.Object
	// Revision is 0 for a release that is not installed.
	Revision func(ID) int
	// Rendered gets the releases that are rendered after this past.
	Rendered []ID
}

// ID names a release.
type ID struct{ Namespace, Name string }

func (id ID) String() string { return id.Namespace + "/" + id.Name }

// Compare orders releases.
func (id ID) Compare(other ID) int { return strings.Compare(id.String(), other.String()) }

// IsKept reports whether an object stays when an upgrade drops it.
func IsKept(object metav1.Object) bool {
	return object.GetAnnotations()["helm.sh/resource-policy"] == "keep"
}

func (id ID) mark(kind, name string) string {
	return fmt.Sprintf("%.12x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q", id.Namespace, id.Name, kind, name)))
}

// Has reports whether an object is one of the release's own, as its hooks and the files of crds/ are not.
func (id ID) Has(kind, name string, labels map[string]string) bool {
	return labels[names.Release] == id.mark(kind, name)
}
