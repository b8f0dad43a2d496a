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
	noPodsNote             = "no Pod was found, so the scheduler places every replica, and pods of other kinds are missing"
	oneNamespaceNote       = "if the export was made without -A, the copy has room that the cluster lacks; all workloads are in one namespace"
	passedOverNote         = "these files hold no Kubernetes object, and were passed over"
	addOnNote              = "factor leaves these alone, as the cluster's own add-ons"
	neverRunsNote          = "factor leaves these alone, since no node would take their pods even if it were empty"
	cordonedNote           = "these nodes were cordoned or unwell, and are cordoned"
	standInNote            = "the pods of these belong to stand-ins"
	mirrorNote             = "these static pods became DaemonSets"
	rolloutNote            = "these were in mid-rollout, which goes no further in the copy"
	pendingNote            = "these lacked pods, and are expected to lack the same number"
	displacedNote          = "these pods' nodes were down or not found, so they are placed anew"
	strandedNote           = "these pods were tied to a node that was down, and are Pending in the copy"
	unreadyNote            = "these pods had a node but were not Ready, and are Ready in the copy"
	schedulerNote          = "the default scheduler stands in for"
	autoscalerNote         = "replicas stay as the HorizontalPodAutoscalers had set them, and factor knows nothing of their bounds"
	suppliedNote           = "these were not found, and are made up from what their pods show"
	presumedZoneNote       = "the volumes of these claims were not found, and are tied to the zone of their pod"
	untiedNote             = "the volumes of these claims were not found, and are tied to no zone"
	missingDeviceClaimNote = "these ResourceClaims or templates were not found, so their pods will not start"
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
	for _, w := range t.workloads {
		if w.short {
			t.note(pendingNote, w.String())
		}
	}
	for _, name := range t.passedOver {
		t.note(passedOverNote, name)
	}
	for _, d := range t.differences() {
		line := "some answers are not shown, because " + d.Why
		t.note(line, "")
		for _, name := range d.Workloads {
			t.note(line, name)
		}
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
