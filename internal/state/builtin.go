package state

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"
)

//go:embed rules/*.yaml
var ruleFiles embed.FS

// bundledRules is a file of ruleFiles.
type bundledRules struct {
	Rules `json:",inline"`
	// AlsoFor names more kinds of the same group that have the same status.
	AlsoFor []string `json:"alsoFor,omitempty"`
}

// Builtin returns the classifier with the bundled rules. A kind's CEL is
// compiled when the kind is first used.
func Builtin() *Classifier { return builtin() }

var builtin = sync.OnceValue(func() *Classifier {
	c := &Classifier{kinds: map[schema.GroupKind]func() *kindRules{}, users: map[schema.GroupKind]bool{}}
	names, err := fs.Glob(ruleFiles, "rules/*.yaml")
	mustBeSound("rules", err)
	for _, name := range names {
		data, err := ruleFiles.ReadFile(name)
		mustBeSound(name, err)
		var set bundledRules
		mustBeSound(name, yaml.UnmarshalStrict(data, &set))
		rules := sync.OnceValue(func() *kindRules {
			b := builder{builtin: true}
			kind := b.build(set.Rules, unknownKind)
			mustBeSound(name, errors.Join(b.errs...))
			return kind
		})
		for _, kind := range append(set.AlsoFor, set.For.Kind) {
			gk := schema.GroupKind{Group: set.For.Group, Kind: kind}
			if c.kinds[gk] != nil {
				mustBeSound(name, fmt.Errorf("%s has rules in another file", gk))
			}
			c.kinds[gk] = rules
		}
	}
	return c
})

// mustBeSound panics on a mistake in the bundled rules, all of which the tests compile.
func mustBeSound(name string, err error) {
	if err != nil {
		panic(fmt.Sprintf("state: bundled %s: %v", name, err))
	}
}

// isPassive reports whether a kind without rules has nothing to wait for.
func isPassive(gk schema.GroupKind) bool {
	if gk == (schema.GroupKind{Kind: "Node"}) {
		return false // It has a Ready condition.
	}
	// KWOK's kinds, such as Stage, are configuration.
	return kubernetesKinds()[gk] || gk.Group == "kwok.x-k8s.io"
}

// kubernetesKinds holds whole kinds rather than groups, so that a misspelt
// workload is not taken for something with nothing to wait for.
var kubernetesKinds = sync.OnceValue(func() map[schema.GroupKind]bool {
	kinds := map[schema.GroupKind]bool{
		{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}: true,
		{Group: "apiregistration.k8s.io", Kind: "APIService"}:             true,
	}
	for gvk := range scheme.Scheme.AllKnownTypes() {
		// The extensions group held Deployments and is no longer served.
		if gvk.Group != "extensions" && !strings.HasSuffix(gvk.Kind, "List") {
			kinds[gvk.GroupKind()] = true
		}
	}
	return kinds
})
