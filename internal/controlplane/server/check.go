package server

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apiserver/pkg/util/feature"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/component-base/featuregate"
	"k8s.io/klog/v2"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	apiserveroptions "k8s.io/kubernetes/cmd/kube-apiserver/app/options"
	managerapp "k8s.io/kubernetes/cmd/kube-controller-manager/app"
	manageroptions "k8s.io/kubernetes/cmd/kube-controller-manager/app/options"
	scheduleroptions "k8s.io/kubernetes/cmd/kube-scheduler/app/options"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	kubecontrolplane "k8s.io/kubernetes/pkg/controlplane"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	schedulerscheme "k8s.io/kubernetes/pkg/scheduler/apis/config/scheme"
	schedulervalidation "k8s.io/kubernetes/pkg/scheduler/apis/config/validation"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/kube/manifest"
)

// Check is controlplane.Check. It runs in the command's own process, and sets none of Kubernetes' gates there.
func Check(settings controlplane.Settings) []controlplane.Refusal {
	c := &checker{Settings: settings, release: utilversion.MustParse(settings.Release())}
	c.gates()
	for name, on := range settings.APIGroups {
		c.group(name, on)
	}
	for component := range settings.Flags {
		c.flags(component)
	}
	if len(settings.Scheduler) > 0 {
		c.scheduler()
	}
	return c.refusals
}

type checker struct {
	controlplane.Settings
	release  *utilversion.Version
	refusals []controlplane.Refusal
}

func (c *checker) refuse(key, format string, args ...any) {
	c.refusals = append(c.refusals, controlplane.Refusal{Key: key, Reason: fmt.Sprintf(format, args...)})
}

// knows refuses a name that is not among the known ones.
func (c *checker) knows(key, owner, what, name string, known []string) bool {
	if slices.Contains(known, name) {
		return true
	}
	c.refusals = append(c.refusals, controlplane.Refusal{Key: key, Reason: fmt.Sprintf("%s has no %s %.80q", owner, what, name), Unknown: name, Known: known})
	return false
}

func (c *checker) kubernetes() string { return "Kubernetes " + c.Release() }

func (c *checker) gates() {
	if len(c.FeatureGates) == 0 {
		return
	}
	gates := feature.DefaultMutableFeatureGate.DeepCopy()
	if err := gates.SetEmulationVersion(c.release); err != nil {
		c.refuse("featureGates", "%v", err)
		return
	}
	var known []string
	for name := range gates.GetAll() {
		known = append(known, string(name))
	}
	given := maps.Clone(c.FeatureGates)
	maps.DeleteFunc(given, func(name string, _ bool) bool {
		return !c.knows("featureGates."+name, c.kubernetes(), "feature gate", name, known)
	})
	// A gate that is locked, or that depends on another.
	if err := gates.(featuregate.MutableFeatureGateWithLogger).SetFromMapWithLogger(klog.Logger{}, given); err != nil {
		c.refuse("featureGates", "%v", err)
		return
	}
	for _, need := range controlplane.GateNeeds {
		switch key := "featureGates." + need.Gate; {
		case !slices.Contains(known, need.Gate) || !gates.Enabled(featuregate.Feature(need.Gate)):
		case c.release.Minor() < need.SinceMinor:
			c.refuse(key, "the gate %s needs an API that the embedded cluster serves only as Kubernetes 1.%d or later", need.Gate, need.SinceMinor)
		case need.Group != "" && !c.SwitchesOn(need.Group):
			c.refuse(key, "the gate %s is on, and needs cluster.apiGroups: {%s: true}", need.Gate, need.Group)
		}
	}
}

// group checks a key of --runtime-config. Upstream passes over a resource that it does not know, and a version that it no longer serves.
func (c *checker) group(name string, on bool) {
	if slices.Contains([]string{"api/all", "api/ga", "api/beta", "api/alpha"}, name) {
		return
	}
	parts := strings.Split(strings.TrimPrefix(name, "api/"), "/")
	version, resource := parts[0], parts[1:]
	if version != "v1" && len(parts) > 1 {
		version, resource = parts[0]+"/"+parts[1], parts[2:]
	}
	// To switch off what is gone is harmless.
	if parsed, err := schema.ParseGroupVersion(version); err == nil && !on && len(resource) == 0 && legacyscheme.Scheme.IsVersionRegistered(parsed) {
		return
	}
	served := c.resources()
	if c.knows("apiGroups."+name, c.kubernetes(), "API version", version, slices.Collect(maps.Keys(served))) && len(resource) > 0 {
		c.knows("apiGroups."+name, version, "resource", resource[0], served[version])
	}
}

// resources lists, by API version, those that the release can serve.
func (c *checker) resources() map[string][]string {
	resources := map[string][]string{
		apiextensionsv1.SchemeGroupVersion.String():   {"customresourcedefinitions"},
		apiregistrationv1.SchemeGroupVersion.String(): {"apiservices"},
	}
	minor := int(c.release.Minor())
	for version := range kubecontrolplane.DefaultAPIResourceConfigSource().GroupVersionConfigs {
		for kind, goType := range legacyscheme.Scheme.KnownTypes(version) {
			if manifest.IsKindOf(minor, goType) {
				plural, _ := meta.UnsafeGuessKindToResource(version.WithKind(kind))
				resources[version.String()] = append(resources[version.String()], plural.Resource)
			}
		}
	}
	return resources
}

// flagsOf returns a component's flags, and a check of the names that their values hold.
func flagsOf(component string) (sets cliflag.NamedFlagSets, validate func() []error, err error) {
	switch component {
	case controlplane.APIServer:
		opts := apiserveroptions.NewServerRunOptions()
		return opts.Flags(), opts.Admission.Validate, nil
	case controlplane.ControllerManager:
		opts, err := manageroptions.NewKubeControllerManagerOptions()
		if err != nil {
			return sets, nil, err
		}
		known, disabled, aliases := managerapp.KnownControllers(), managerapp.ControllersDisabledByDefault(), managerapp.ControllerAliases()
		return opts.Flags(known, disabled, aliases), func() []error { return opts.Generic.Validate(known, disabled, aliases) }, nil
	}
	return *scheduleroptions.NewOptions().Flags, func() []error { return nil }, nil
}

func (c *checker) flags(component string) {
	sets, validate, err := flagsOf(component)
	if err != nil {
		c.refuse("flags."+component, "%v", err)
		return
	}
	flags := mergeFlags(component, sets)
	var known []string
	flags.VisitAll(func(flag *pflag.Flag) {
		known = append(known, flag.Name)
		flag.Deprecated = "" // the component's log will say so
	})
	for name, value := range c.Flags[component] {
		key := "flags." + component + "." + name
		if !c.knows(key, component, "flag", name, known) {
			continue
		}
		if err := flags.Set(name, value); err != nil {
			c.refuse(key, "%v", err)
		} else if name == controlplane.EmulationFlag {
			c.emulation(key, value)
		} else if path, isRead := c.FileOf(name, value); isRead {
			if _, err := os.Stat(path); err != nil {
				c.refuse(key, "the flag %s: %v", name, err)
			}
		}
	}
	if err := errors.Join(validate()...); err != nil {
		c.refuse("flags."+component, "%s: %v", component, err)
	}
}

// emulation checks upstream's flag, which would override the version that was asked for.
func (c *checker) emulation(key, value string) {
	release, err := controlplane.ParseRelease(strings.TrimPrefix(value, "kube="))
	if asked := strings.TrimPrefix(c.KubernetesVersion, "v"); err == nil && asked != "" && asked != release {
		err = fmt.Errorf("the Kubernetes version is already given as %s", asked)
	}
	if err != nil {
		c.refuse(key, "the flag %s: %v", controlplane.EmulationFlag, err)
	}
}

func (c *checker) scheduler() {
	data, err := c.SchedulerConfig()
	var config schedulerconfig.KubeSchedulerConfiguration
	if err == nil {
		_, _, err = schedulerscheme.Codecs.UniversalDecoder().Decode(data, nil, &config)
	}
	if err == nil {
		if invalid := schedulervalidation.ValidateKubeSchedulerConfiguration(&config); invalid != nil {
			err = invalid
		}
	}
	if err != nil {
		c.refuse("scheduler", "the scheduler's configuration: %v", err)
		return
	}
	// Upstream passes over an unknown plugin that is disabled or given arguments.
	known := append(slices.Collect(maps.Keys(plugins.NewInTreeRegistry())), "*")
	for _, profile := range config.Profiles {
		for _, arguments := range profile.PluginConfig {
			c.knows("scheduler", controlplane.Scheduler, "plugin", arguments.Name, known)
		}
		for _, point := range reflect.ValueOf(*profile.Plugins).Fields() {
			set, _ := point.Interface().(schedulerconfig.PluginSet)
			for _, plugin := range slices.Concat(set.Enabled, set.Disabled) {
				c.knows("scheduler", controlplane.Scheduler, "plugin", plugin.Name, known)
			}
		}
	}
}
