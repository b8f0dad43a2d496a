package clone

import (
	"maps"
	"slices"
	"strings"

	"github.com/scalesim/scalesim/internal/text"
)

// The ways in which a copy is not like its source. Each is followed by the names of what it is about.
const (
	forbiddenNote          = "these could not be listed and were skipped"
	noNodesNote            = "no Node was found: the run fails until you add pools under `nodes`"
	noWorkloadsNote        = "no workload or running pod was found, so factor and lose have nothing to test"
	noPodsNote             = "no Pod was found, so every replica is expected to run, and pods of other kinds are missing"
	oneNamespaceNote       = "if the export was made without -A, the copy has room that the cluster lacks; all workloads are in one namespace"
	unscaledNote           = "factor leaves these ReplicaSets alone, unless you give them the label " + scaleLabel
	sharedDiskNote         = "these mount a ReadWriteOnce volume, so more replicas start in the copy, and would not on a second real node"
	patientNote            = "these tolerate a dead node for over 5 minutes, and would recover that much later than in the copy"
	zonelessNote           = "nodes without a zone are all in one, zone-0"
	cordonedNote           = "nodes that were cordoned or not Ready are cordoned, and hold only daemons"
	occupiedNote           = "cordoned nodes that held pods offer only what those requested"
	standInNote            = "the pods of these are stand-ins, which are replaced when lost and which factor leaves alone"
	mirrorNote             = "these static pods became DaemonSets"
	rolloutNote            = "these were in mid-rollout, and are copied as if it had ended"
	stuckRolloutNote       = "these had a rollout with Pending pods, and are copied as they ran, with stand-ins for the Pending pods"
	pendingNote            = "these lacked pods, and are expected to lack the same number"
	pendingDaemonNote      = "these DaemonSets had Pending pods, which get their room first in the copy"
	strandedNote           = "these pods were tied to a node that was down, and are Pending in the copy"
	unreadyNote            = "these pods had a node but were not Ready, and are Ready in the copy"
	schedulerNote          = "the default scheduler stands in for"
	autoscalerNote         = "replicas stay as the HorizontalPodAutoscalers had set them, and factor knows nothing of their bounds"
	suppliedNote           = "these were not found, and are made up from what their pods show"
	presumedZoneNote       = "the volumes of these claims were not found, and are tied to the zone of their pod"
	untiedNote             = "the volumes of these claims were not found, and are tied to no zone, so losing one may look harmless"
	missingDeviceClaimNote = "these ResourceClaims or templates were not found, so their pods will not start"
	driverClassNote        = "these DeviceClasses select all of their driver's devices in the copy, and stand for no extended resource"
	partitionedNote        = "the devices of these drivers share hardware, and count as separate in the copy"
)

// note takes no subject if it is empty.
func (t *translation) note(text, subject string) {
	if t.notes[text] == nil {
		t.notes[text] = map[string]bool{}
	}
	if subject != "" {
		t.notes[text][subject] = true
	}
}

func (t *translation) noteGaps() {
	namespaces := map[string]bool{}
	for _, w := range t.workloads {
		namespaces[w.namespace] = true
		for text, applies := range map[string]bool{
			pendingNote:    w.short,
			unscaledNote:   w.kind == replicaSetKind && w.template.Labels[standInLabel] == "",
			sharedDiskNote: w.scales() && slices.ContainsFunc(claimsOf(w.namespace, &w.template.Spec), t.isForOneNode),
		} {
			if applies {
				t.note(text, w.String())
			}
		}
	}
	if t.exported && len(namespaces) == 1 {
		t.note(oneNamespaceNote, t.workloads[0].namespace)
	}
	for text, applies := range map[string]bool{
		noNodesNote: len(t.nodes) == 0, noWorkloadsNote: len(t.workloads) == 0,
		noPodsNote: len(t.pods) == 0 && len(t.workloads) > 0, autoscalerNote: t.leftOut[autoscalerKind] > 0,
	} {
		if applies {
			t.note(text, "")
		}
	}
}

func (t *translation) sentences() (all []string) {
	if len(t.forbidden) > 0 {
		all = append(all, forbiddenNote+": "+strings.Join(t.forbidden, ", "))
	}
	for _, line := range slices.Sorted(maps.Keys(t.notes)) {
		subjects := slices.Sorted(maps.Keys(t.notes[line]))
		if len(subjects) > 0 {
			line += ": " + text.Few(subjects)
		}
		if len(subjects) > text.Examples {
			line += " (" + text.Number(len(subjects)) + " in all)"
		}
		all = append(all, printable(line))
	}
	return all
}

// printable keeps a name from an export from ending a comment, or steering a terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' {
			return '?'
		}
		return r
	}, text)
}
