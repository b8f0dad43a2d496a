package storage

import (
	"cmp"
	"hash/fnv"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/component-helpers/storage/volume"

	"github.com/scalesim/scalesim/internal/fakenode/kubelet"
)

// reach is which nodes can get at a provisioner's volumes. Only a running driver says, so well-known ones are listed.
type reach int

const (
	unknown reach = iota
	oneNode
	oneZone
	// anyNode is a disk that attaches anywhere, and share needs no attaching.
	anyNode
	share
)

// Some drivers get a prefix when they are installed, so these are ends of names.
var knownDrivers = map[reach][]string{
	oneNode: {"rancher.io/local-path", "openebs.io/local", "local.csi.openebs.io", "topolvm.io", "microk8s.io/hostpath", "hostpath.csi.k8s.io"},
	oneZone: {
		"ebs.csi.aws.com", "ebs.csi.eks.amazonaws.com", "pd.csi.storage.gke.io", "disk.csi.azure.com", "cinder.csi.openstack.org",
		"kubernetes.io/aws-ebs", "kubernetes.io/gce-pd", "kubernetes.io/azure-disk", "kubernetes.io/cinder",
	},
	anyNode: {"rbd.csi.ceph.com", "driver.longhorn.io"},
	share:   {"efs.csi.aws.com", "file.csi.azure.com", "kubernetes.io/azure-file", "nfs.csi.k8s.io", "nfs-subdir-external-provisioner"},
}

func reachOf(provisioner string) reach {
	for reach, drivers := range knownDrivers {
		if slices.ContainsFunc(drivers, func(end string) bool { return strings.HasSuffix(provisioner, end) }) {
			return reach
		}
	}
	return unknown
}

// isCSI rules out the provisioners whose names no CSIDriver can have.
func isCSI(provisioner string) bool { return !strings.Contains(provisioner, "/") }

// spansZones knows the parameters of Google's regional disks and Azure's zone-redundant ones.
func spansZones(class *storagev1.StorageClass) bool {
	for _, value := range class.Parameters {
		if value == "regional-pd" || value == "hyperdisk-balanced-high-availability" || strings.HasSuffix(value, "_ZRS") {
			return true
		}
	}
	return false
}

// tiedBy lists the node labels in which the users of a claim's volume must agree. A class of
// an unknown driver that waits for a pod, or names topologies, does so because its disks have a place.
func tiedBy(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass, driver *storagev1.CSIDriver) (keys []string) {
	placed := len(class.AllowedTopologies) > 0 || claim.Annotations[volume.AnnSelectedNode] != ""
	switch reach := reachOf(class.Provisioner); {
	case reach == oneNode:
		return []string{corev1.LabelHostname}
	case spansZones(class), reach == anyNode, reach == share:
		return nil
	case reach == unknown && (!placed || kubelet.ForManyNodes(claim.Spec.AccessModes) || !attaches(class.Provisioner, driver)):
		return nil
	}
	keys = []string{corev1.LabelTopologyZone}
	for _, term := range class.AllowedTopologies {
		for _, requirement := range term.MatchLabelExpressions {
			keys = append(keys, requirement.Key)
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// allowed is the affinity for every node that a class allows, or nil if that is all.
func allowed(class *storagev1.StorageClass) *corev1.NodeSelector {
	if len(class.AllowedTopologies) == 0 {
		return nil
	}
	selector := &corev1.NodeSelector{}
	for _, topology := range class.AllowedTopologies {
		var term corev1.NodeSelectorTerm
		for _, r := range topology.MatchLabelExpressions {
			term.MatchExpressions = append(term.MatchExpressions, corev1.NodeSelectorRequirement{Key: r.Key, Operator: corev1.NodeSelectorOpIn, Values: r.Values})
		}
		selector.NodeSelectorTerms = append(selector.NodeSelectorTerms, term)
	}
	return selector
}

// place ties a volume to the nodes that agree in keys with one of the candidates that its class allows.
func place(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass, keys []string, candidates []*corev1.Node) *corev1.NodeSelector {
	selector, places := allowed(class), map[string]labels.Set{}
	matcher := nodeaffinity.NewLazyErrorNodeSelector(cmp.Or(selector, &corev1.NodeSelector{}))
	for _, node := range candidates {
		// The API server has validated the terms.
		if matches, _ := matcher.Match(node); selector != nil && !matches {
			continue
		}
		at := labels.Set{}
		for _, key := range keys {
			if value, has := node.Labels[key]; has {
				at[key] = value
			}
		}
		if len(at) > 0 {
			places[at.String()] = at
		}
	}
	if len(places) == 0 {
		return selector
	}
	at := places[slices.Sorted(maps.Keys(places))[turn(claim.Name)%uint64(len(places))]]
	var term corev1.NodeSelectorTerm
	for _, key := range slices.Sorted(maps.Keys(at)) {
		term.MatchExpressions = append(term.MatchExpressions, corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{at[key]}})
	}
	return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}}
}

// turn deals out places as the CSI provisioner does: a StatefulSet's replicas take them
// in turn, and the claims of one replica, which differ in what precedes its name, agree.
func turn(claim string) uint64 {
	parts, ordinal := strings.Split(claim, "-"), uint64(0)
	if n, err := strconv.ParseUint(parts[len(parts)-1], 10, 32); err == nil && len(parts) > 1 {
		claim, ordinal = parts[len(parts)-2], n
	}
	hash := fnv.New32()
	_, _ = hash.Write([]byte(claim)) // A hash never fails.
	return uint64(hash.Sum32()) + ordinal
}
