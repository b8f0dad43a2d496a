package manifests

import (
	"sigs.k8s.io/kwok/pkg/apis/v1alpha1"

	"github.com/scalesim/scalesim/internal/fakenode/kubelet"
	"github.com/scalesim/scalesim/internal/names"
)

// KWOK asks for a stage's delay again after every update of the pod. So a draw
// comes from the UID's random hex digits, and time counts from a recorded start.
// All times here are seconds, and null means never.
const jqClock = `def annotation($key): .metadata.annotations[$key];
def seconds: [scan("([0-9.]+)([a-zµ]+)") | (.[0] | tonumber) * {ns: 1e-9, us: 1e-6, "µs": 1e-6, ms: 1e-3, s: 1, m: 60, h: 3600}[.[1]]] | add // 0;
def instant: (sub("[.][0-9]+"; "") | fromdateiso8601) + ((scan("[.][0-9]+") | tonumber) // 0);
def hex($from; $to): reduce (.metadata.uid[$from:$to] | explode[]) as $c (0; . * 16 + $c - (if $c > 57 then 87 else 48 end));
def between($low; $high; $digit): if $high then $low + ($high - $low) * hex($digit; $digit + 3) / 4095 else $low end;
def duration($key): annotation($key) | if . then seconds else null end;
def own($low; $high; $digit): if annotation($low) // annotation($high) then between(duration($low) // 0; duration($high); $digit) else null end;
def kwok($stage; $digit): duration($stage + "` + kubelet.StageAnnotations + `jitter-delay") as $high
  | between([duration($stage + "` + kubelet.StageAnnotations + `delay") // 0, $high | values] | min; $high; $digit);
def left($total): if $total == 0 then 0 else (annotation("` + sinceAnnotation + `") // .status.startTime | instant) + $total - now end;
def deadline: if .spec.activeDeadlineSeconds and .status.startTime then (.status.startTime | instant) + .spec.activeDeadlineSeconds + 0.02 - now else null end;
`

// jqUntilRun is the time until containers start or restart.
const jqUntilRun = `if .status.phase != "Pending" then (if ` + jqCrashed + ` then duration("` + names.RestartDelay + `") // 1 else 0 end)
elif .status.startTime == null then 0
elif annotation("` + names.ImagePull + `") then (if any(.status.containerStatuses[]?; .state.waiting.reason == "ImagePullBackOff") then null else 0 end)
else left(own("` + names.StartDelay + `"; "` + names.StartDelayMax + `"; 9) // kwok("pod-create"; 9) + kwok("pod-ready"; 27) +
  if .spec.initContainers then kwok("pod-init-container-running"; 30) + kwok("pod-init-container-completed"; 33) else 0 end) end`

// jqUntilRemoved is the time that a deleted pod takes to stop, which its grace period limits.
const jqUntilRemoved = `if ` + jqUnfinished + ` and .metadata.annotations then [kwok("pod-delete"; 9), (.metadata.deletionTimestamp | instant) - now] | min else 0 end`

// jqUntilEnd is the time until running containers exit. The "end" template
// must find that they do whenever this is not null.
const jqUntilEnd = `if .metadata.deletionTimestamp then (` + jqUntilRemoved + `)
elif annotation("` + names.RunTime + `") == "` + names.Forever + `" then null
else own("` + names.RunTime + `"; "` + names.RunTimeMax + `"; 24) as $time | annotation("` + names.FailurePercent + `") as $percent
  | if $time then left($time)
    elif ` + jqOfJob + ` then left(kwok("pod-complete"; 24))
    elif .spec.restartPolicy != "Always" then (if $percent // annotation("` + names.ExitCode + `") then 0 else null end)
    elif $percent and hex(0; 8) >= ($percent | tonumber) * 42949672.96 then null
    elif (annotation("` + names.ExitCode + `") // if $percent then "1" else "0" end | tonumber) != 0 then 0
    else null end
end`

// delay holds a stage back for a time, or until the pod's deadline if that is
// sooner. If neither ever comes, the stage plays at once and changes nothing.
func delay(jqSeconds string) *v1alpha1.StageDelay {
	return &v1alpha1.StageDelay{DurationFrom: &v1alpha1.ExpressionFrom{JQ: &v1alpha1.ExpressionJQ{
		Expression: jqClock + `[(` + jqSeconds + `), deadline | values] | min // 0 | "\(. * 1000 | ceil)ms"`,
	}}}
}
