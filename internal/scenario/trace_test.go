package scenario_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/scalesim/scalesim/internal/run/verb"
)

// applying is a scenario whose step makes ConfigMaps with that data.
func applying(keys, data string) string {
	return `steps: [{name: a, apply: {` + keys + `, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: "m-${{ index }}"}, data: {` + data + `}}}}]`
}

// expanded loads a scenario, and returns its last step and the values that its copies have for each key.
func expanded(t *testing.T, body string) (*verb.Apply, map[string][]string) {
	t.Helper()
	plan, err := load(body, nil)
	if err != nil {
		t.Fatal(err)
	}
	apply, values := plan.Steps[len(plan.Steps)-1].Action.(*verb.Apply), map[string][]string{}
	for i := range apply.Count {
		objects, err := apply.Objects(i)
		if err != nil {
			t.Fatal(err)
		}
		for key, value := range objects[0].Object["data"].(map[string]any) {
			values[key] = append(values[key], value.(string))
		}
	}
	return apply, values
}

const jobsTrace = "trace: {file: jobs.csv, at: submitted}"

func TestTrace(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, "jobs.csv", "Submitted;Team name;GPUs;Hours;Priority\n160;b;8;0,00001;\n100;$"+"{{ 1 }};4;2;5\n")
	apply, got := expanded(t, "timeScale: 30\n"+applying(jobsTrace,
		`v: "${{ row.team_name }} ${{ row['Team name'] }} ${{ row.gpus * 2 }} ${{ row.hours * 2.0 }} ${{ has(row.priority) ? row.priority : 0 }}"`))
	if want := []string{"${{ 1 }} ${{ 1 }} 8 4 5", "b b 16 0.00002 0"}; !slices.Equal(got["v"], want) {
		t.Errorf("got %q, want %q", got["v"], want)
	}
	if times := fmt.Sprint(apply.Pace.Times); times != "[0s 2s]" {
		t.Errorf("the rows arrive at %s", times)
	}
}

func TestACellIsTextUntilItIsUsedAsSomethingElse(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, "jobs.csv", `submitted|id|python|ids|hours|gpus|elapsed|ended|spot|size
2026-03-02T09:00:00|007|3.10|1,2|1.200|2|1-02:00:00|2026-03-02T10:30:00|TRUE|s
2026-03-02T09:00:01|8|3.9|3|1,5|4|9:00:00||false|l
`)
	for template, want := range map[string]string{
		"${{ row.python }}":                                                          "3.10 3.9",
		"py${{ row.python }}-${{ row.id }}":                                          "py3.10-007 py3.9-8",
		"${{ string(row.python) + row.size }}":                                       "3.10s 3.9l",
		"${{ string(row.python == '3.10') }}":                                        "true false",
		"ids=${{ row.ids }}":                                                         "ids=1,2 ids=3",
		"${{ row.hours }}h":                                                          "1200h 1.5h",
		"x${{ row.hours * 2 }}":                                                      "x2400 x3",
		"x${{ row.gpus + row.gpus + 1 }}-${{ row.gpus * 0.25 }}":                     "x5-0.5 x9-1",
		"x${{ int(row.id) }}-${{ math.greatest(row.gpus, 3, 1) }}":                   "x7-3 x8-4",
		"x${{ row.gpus in [4, 8] }}-${{ 2 in [row.gpus] }}-${{ [2] == [row.gpus] }}": "xfalse-true-true xtrue-false-false",
		"x${{ {'s': 1, 'l': 2}[row.size] }}-${{ {2: 'a', 4: 'b'}[row.gpus] }}":       "x1-a x2-b",
		"x${{ row.spot == true }}-${{ row.size.upperAscii() }}":                      "xtrue-S xfalse-L",
		"${{ [row.id, row.python].join('/') }}":                                      "007/3.10 8/3.9",
		"${{ '%s:%d'.format([row.id, row.gpus]) }}":                                  "007:2 8:4",
		"${{ duration(row.elapsed) }}":                                               "26h0m0s 9h0m0s",
		"x${{ row.elapsed > duration('10h') }}":                                      "xtrue xfalse",
		"${{ row.ended != '' ? string(row.ended - row.submitted) : 'none' }}":        "5400s none",
		"${{ random.choice([row.python, row.id], [row.gpus, 0]) }}":                  "3.10 3.9",
	} {
		if _, got := expanded(t, applying(jobsTrace, `v: "`+template+`"`)); strings.Join(got["v"], " ") != want {
			t.Errorf("%s gave %q, want %s", template, got["v"], want)
		}
	}

	const pod = `{metadata: {labels: {v: "${{ row.python }}"}}, spec: {containers: [{name: c, resources: {requests: {cpu: "${{ row.hours }}"}}}]}}`
	for _, kind := range []string{"apiVersion: batch/v1, kind: Job", "apiVersion: x.io/v1, kind: Run"} {
		plan, err := load(`steps: [{name: a, apply: {`+jobsTrace+`, pods: {runTime: "${{ row.elapsed }}"}, object: {`+kind+
			`, metadata: {name: "${{ row.id }}"}, spec: {parallelism: "${{ row.gpus }}", template: `+pod+`}}}}]`, nil)
		if err != nil {
			t.Fatal(err)
		}
		objects, err := plan.Steps[0].Action.(*verb.Apply).Objects(0)
		if err != nil {
			t.Fatal(err)
		}
		written, _ := objects[0].MarshalJSON()
		for _, want := range []string{`"name":"007"`, `"parallelism":2`, `"v":"3.10"`, `"cpu":1200`, `run-time":"26h0m0s"`} {
			if !strings.Contains(string(written), want) {
				t.Errorf("no %s in %s", want, written)
			}
		}
	}
	for keys, want := range map[string]string{
		`object: {apiVersion: x.io/v1, kind: Run, metadata: {generateName: r}, spec: {python: "${{ row.python }}"}}`: `row 2, column "python": "3.10" could be text or a number`,
		`object: $JOB, pods: {runTime: "${{ row.gpus }}"}`:                                                           `row 2, column "gpus": "2" has no unit`,
		`object: $JOB, pods: {exitCode: "${{ row.elapsed * 2 }}"}`:                                                   "do not go together",
		`object: $JOB, pods: {runTime: "${{ {'s': '1s'}[row.size] }}"}`:                                              `row 3, column "size": "l" is not among the keys`,
	} {
		_, err := load("steps: [{name: a, apply: {"+jobsTrace+", "+keys+"}}]", nil)
		wantProblems(t, err, want)
	}
}

func TestTraceProblems(t *testing.T) {
	t.Chdir(t.TempDir())
	// The mistakes are in the middle, where copies that are counted go unchecked.
	rows := strings.Repeat("0,a,1,1\n", 30)
	writeFile(t, "jobs.csv", "submitted,team,gpus,minutes\n"+rows+"0,Team B,many,\n"+rows+"60,a,1,1\n")
	job := func(keys string) string { return "steps: [{name: a, apply: {" + jobsTrace + ", " + keys + "}}]" }
	for body, want := range map[string]string{
		applying(jobsTrace, `v: "x${{ row.gpus * 2 }}"`):                `jobs.csv:32:3: row 32, column "gpus": "many" is not a number`,
		job(`object: $JOB, pods: {runTime: "${{ row.minutes }}m"}`):     `jobs.csv:32:4: row 32, column "minutes": the cell is empty`,
		applying(jobsTrace, `v: "${{ row.teem }}"`):                     `jobs.csv has no column "teem"; did you mean "team"?`,
		applying(jobsTrace, `v: "${{ params.teem }}"`):                  `"teem" is not defined`,
		applying("count: 2", `v: "${{ row.team }}"`):                    "row exists only in the objects and pods of an apply step with a trace",
		applying(jobsTrace+", count: 2", ""):                            "apply takes trace or count, not both",
		applying(jobsTrace+", rate: 2/s", ""):                           "apply takes trace or rate, not both",
		applying(jobsTrace+", namespaces: 99", ""):                      "at least 99",
		applying("trace: {file: none.csv, at: x}", `v: "${{ row.x }}"`): "none.csv: no such file",
		applying("trace: {file: jobs.csv}", `v: "${{ row.x }}"`):        `trace needs the key "at"`,
		job("object: $MAP"):                                             `rows 2 and 3 would both be the ConfigMap "map"`,
		job(`object: {apiVersion: v1, kind: ConfigMap, metadata: {generateName: m, labels: {team: "${{ row.team }}"}}}`): "at each end (for row 32 of jobs.csv)",
		"steps: [{name: a, timeout: 1m, apply: {" + jobsTrace + ", object: $JOB}}]":                                      "longer than the step's duration of 1m0s",
	} {
		_, err := load(body, nil)
		wantProblems(t, err, want)
	}
}

func BenchmarkValidateTrace(b *testing.B) {
	path := filepath.Join(b.TempDir(), "jobs.csv")
	if err := os.WriteFile(path, []byte("at,minutes\n"+strings.Repeat("2024-03-01T09:00:00Z,4.5\n", 100_000)), 0o600); err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		if _, err := load(`steps: [{name: a, apply: {trace: {file: "`+path+`", at: at}, object: $JOB, pods: {runTime: "${{ row.minutes }}m"}}}]`, nil); err != nil {
			b.Fatal(err)
		}
	}
}

func TestDrawsAreFixedBySeedStepAndIndex(t *testing.T) {
	const draw = `"x${{ random.uniform(0, 1) }}"`
	body := applying("count: 3", "a: "+draw+", b: &b "+draw+`, alias: *b, two: "${{ random.uniform(0, 1) }} ${{ random.uniform(0, 1) }}"`)
	_, first := expanded(t, body)
	all := slices.Concat(first["a"], first["b"], strings.Fields(strings.Join(first["two"], " ")))
	if slices.Sort(all); len(slices.Compact(all)) != 12 {
		t.Errorf("draws repeat: %v", first)
	}
	if !slices.Equal(first["b"], first["alias"]) {
		t.Errorf("an alias is another draw: %v", first)
	}
	for edited, same := range map[string]bool{
		body:                   true,
		"# a comment\n" + body: true,
		strings.Replace(body, " data: {", " data: {earlier: "+draw+", ", 1):     true,
		strings.Replace(body, "steps: [", "steps: [{name: before, $EXEC}, ", 1): true,
		strings.Replace(body, "name: a,", "name: other,", 1):                    false,
		"seed: 2\n" + body: false,
	} {
		if _, got := expanded(t, edited); slices.Equal(got["a"], first["a"]) != same {
			t.Errorf("%s drew %v, and the original %v", edited, got["a"], first["a"])
		}
	}
}

func TestStepsThatShareAFileDrawApart(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, "map.yaml", `{apiVersion: v1, kind: ConfigMap, metadata: {generateName: m}, data: {v: "x${{ random.uniform(0, 1) }}"}}`)
	_, a := expanded(t, "steps: [{name: a, apply: {file: map.yaml}}]")
	_, b := expanded(t, "steps: [{name: b, apply: {file: map.yaml}}]")
	if slices.Equal(a["v"], b["v"]) {
		t.Errorf("both drew %v", a)
	}
}

func TestDistributions(t *testing.T) {
	for call, want := range map[string]struct{ mean, median float64 }{
		"uniform(2, 4.0)":                 {3, 3},
		"exponential(10)":                 {10, 10 * math.Ln2},
		"lognormal(10, 0.5)":              {10 * math.Exp(0.125), 10},
		"choice([1, 2, 9])":               {4, 2},
		"choice([1, 99, 5], [3, 0, 1.0])": {2, 1},
	} {
		const n = 3000
		_, got := expanded(t, applying(fmt.Sprint("count: ", n), `v: "${{ string(random.`+call+`) }}"`))
		var values []float64
		var mean float64
		for _, text := range got["v"] {
			value, _ := strconv.ParseFloat(text, 64)
			values, mean = append(values, value), mean+value/n
		}
		slices.Sort(values)
		if math.Abs(mean/want.mean-1) > 0.08 || math.Abs(values[n/2]/want.median-1) > 0.08 {
			t.Errorf("%s has the mean %v and the median %v, want %v", call, mean, values[n/2], want)
		}
	}
}

func TestRandomProblems(t *testing.T) {
	for call, want := range map[string]string{
		"uniform(2, 1)":           "random.uniform needs a number and one that is no smaller, not 2 and 1",
		"uniform('1', 2)":         `not "1" and 2`,
		"uniform(0, 1.0 / 0.0)":   "random.uniform needs",
		"uniform(1)":              "no matching overload",
		"exponential(0)":          "needs a mean above 0",
		"exponential(50 - index)": "needs a mean above 0, not 0 (when index is 50)",
		"lognormal(1, -1)":        "a sigma of 0 or more",
		"choice([])":              "at least one value",
		"choice([1, 2], [1])":     "as many weights as values, not 1 and 2",
		"choice([1, 2], [0, 0])":  "not all 0",
		"choice([1, 2], [2, -1])": "0 or more",
		"choice([1], ['a'])":      "weights that are numbers",
		"unifrom(1, 2)":           `did you mean "uniform"`,
	} {
		_, err := load(applying("count: 100", `v: "x${{ random.`+call+` }}"`), nil)
		wantProblems(t, err, want)
	}
	_, err := load(`nodes: [{name: a, count: "${{ random.choice([1]) }}"}]`+"\n"+applying("count: 1", ""), nil)
	wantProblems(t, err, "random exists only in steps")
}
