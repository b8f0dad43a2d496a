package scenario_test

import (
	"fmt"
	"testing"
)

func TestAutoRefusesTimersThatItCannotKnow(t *testing.T) {
	const pod = `template: {spec: {restartPolicy: Never, containers: [{name: main, image: "app:1"}]%s}}`
	job := func(spec, podSpec string) string {
		return fmt.Sprintf("steps: [{name: a, apply: {object: {apiVersion: batch/v1, kind: Job, metadata: {name: a}, spec: {%s"+pod+"}}}}]", spec, podSpec)
	}
	toleration := func(key string) string {
		return ", tolerations: [{key: " + key + ", operator: Exists, effect: NoExecute, tolerationSeconds: 60}]"
	}
	const patch = "steps: [{name: a, apply: {object: $WEB}}, {name: b, patch: {target: a, %s}}]"
	for _, test := range []struct{ body, want string }{
		{job("activeDeadlineSeconds: 1, ", toleration("node.kubernetes.io/not-ready")), ""},
		{job("ttlSecondsAfterFinished: 0, ", ""), "with ttlSecondsAfterFinished: 0, because Kubernetes counts it in real time"},
		{job("", toleration("spot")), "with tolerationSeconds: 60"},
		{fmt.Sprintf(patch, "body: {spec: {minReadySeconds: 0}}"), ""},
		{fmt.Sprintf(patch, "type: json, body: [{op: add, path: /spec/minReadySeconds, value: 5}]"), "with minReadySeconds: 5"},
		{"steps: [{name: a, apply: {object: {apiVersion: batch/v1, kind: CronJob, metadata: {name: a}, spec: {schedule: '@daily', jobTemplate: {spec: {" + fmt.Sprintf(pod, "") + "}}}}}}]", "with a CronJob"},
		{"installed: [{namespace: a, selector: {app: a}}]\n" + job("", ""), "with an installed operator"},
		{"processes: [{name: op, command: [op]}]\n" + job("", ""), "when process op is at work, but not its timers: give it reactsWithin"},
		{"processes: [{name: op, command: [op], reactsWithin: 0s}]\n" + job("", ""), ""},
	} {
		if _, err := load(test.body, nil); err != nil {
			t.Errorf("without auto: %v", err)
		}
		plan, err := load("timeScale: auto\n"+test.body, nil)
		if test.want != "" {
			wantProblems(t, err, test.want)
		} else if err != nil || !plan.SkipsIdleTime || plan.TimeScale != 1 {
			t.Errorf("%s: %v", test.body, err)
		}
	}
}

func TestATracesWindowBeginsAtOnce(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, "jobs.csv", "at,name\n30,c\n0,a\n10,b\n70,d\n")
	window := func(keys string) string {
		return applying("trace: {file: jobs.csv, at: at, "+keys+"}", `v: "${{ row.name }}${{ index }}"`)
	}
	for keys, want := range map[string]string{
		"rows: 2": "[a0 b1] [0s 10s]", "skip: 1, rows: 2": "[b0 c1] [0s 20s]", "skip: 2": "[c0 d1] [0s 40s]", "skip: 3, rows: 9": "[d0] [0s]",
	} {
		if apply, values := expanded(t, window(keys)); fmt.Sprint(values["v"], apply.Pace.Times) != want {
			t.Errorf("%s gives %v at %v, want %s", keys, values["v"], apply.Pace.Times, want)
		}
	}
	_, err := load(window("skip: 4"), nil)
	wantProblems(t, err, "skip leaves nothing of the 4 rows in jobs.csv")
}
