package redact

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"
)

func parse(t *testing.T, text string) (object map[string]any) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &object); err != nil {
		t.Fatal(err)
	}
	return object
}

func TestMessageHidesValues(t *testing.T) {
	for text, want := range map[string]string{
		`Job.batch "a" is invalid: spec.template: Invalid value: {"env":[{"value":"x}y"}]}: field is immutable`:   `Job.batch "a" is invalid: spec.template: Invalid value: (hidden): field is immutable`,
		`spec.template: Invalid value: core.PodSpec{Env:[]core.EnvVar{{Value:"x}y"}}}: field is immutable`:        `spec.template: Invalid value: core.PodSpec(hidden): field is immutable`,
		`[spec.args: Invalid value: ["x"]: too few, spec.dsn: Invalid value: "x\"y": too short]`:                  `[spec.args: Invalid value: (hidden): too few, spec.dsn: Invalid value: (hidden): too short]`,
		`spec.tier: Unsupported value: "x": supported values: "a b", "c"`:                                         `spec.tier: Unsupported value: (hidden): supported values: "a b", "c"`,
		`.spec.containers[name="main"].args: expected list, got &{x} y}`:                                          `.spec.containers[name="main"].args: expected list, got &(hidden)`,
		`patch: Invalid value: "map[a:x]": cannot restore slice`:                                                  `patch: Invalid value: (hidden): cannot restore slice`,
		"spec: Forbidden: pod updates may not change `spec.containers[*].image`\n@@ -1,2 +1,2 @@\n-  x\n+  y\n":   "spec: Forbidden: pod updates may not change `spec.containers[*].image` (hidden)",
		`admission webhook "a.example.com" denied the request: password "x" is invalid, 'it's x' too, map[a:x y]`: `admission webhook "a.example.com" denied the request: password (hidden) is invalid, (hidden) too, map(hidden)`,
		"cannot unmarshal !!str `x` into int":                                                                     "cannot unmarshal !!str (hidden) into int",
		`cannot reach postgres://me:x@db/shop`:                                                                    `cannot reach postgres://(hidden)@db/shop`,
		`cut short: {"a":{"b":1},"c":"x`:                                                                          `cut short: (hidden)`,
		"errors:\n  .spec.a: expected boolean, got &{x\ny}\n  .spec.b: expected list, got &{x}":                   "errors:\n  .spec.a: expected boolean, got &(hidden)\n  .spec.b: expected list, got &(hidden)",
		`cut short: "x y`: `cut short: (hidden)`,
	} {
		if got := Message(text); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestMessageKeepsNamesAndRules(t *testing.T) {
	for _, text := range []string{
		`0/3 nodes are available: 1 node(s) had untolerated taint {gpu: true}, 2 node(s) didn't match Pod's node affinity/selector.`,
		`pods "web-0" is forbidden: error looking up service account shop/absent: serviceaccount "absent" not found`,
		`widgets.example.com is forbidden: User "system:serviceaccount:a:b" cannot update resource "widgets/status" in API group "example.com" in the namespace "a"`,
		`user "me" (groups=["a" "system:authenticated"]) is attempting to grant RBAC permissions not currently held:` + "\n" + `{APIGroups:[""], Resources:["pods"], Verbs:["get" "list"]}`,
		`Operation cannot be fulfilled on deployments.apps "web": the object has been modified`,
		`violates PodSecurity "restricted:latest": (containers "a", "b" must set securityContext.capabilities.drop=["ALL"]), (must set securityContext.seccompProfile.type to "RuntimeDefault" or "Localhost")`,
		`spec.containers[0].name: Invalid value: "Bad_Name": must consist of letters or '-' (e.g. 'my-name',  or '123-abc', regex used for validation is '[a-z0-9]([-a-z0-9]*[a-z0-9])?')`,
		`[spec.replicas: Invalid value: -1: must be 0 or more, spec.restartPolicy: Unsupported value: "Sometimes": supported values: "Always", "Never"]`,
		`spec.containers[0].resources.requests: Invalid value: "2Gi": must be less than or equal to memory limit of 1Gi`,
		`failed calling webhook "a.example.com": failed to call webhook: Post "https://a.b.svc:443/validate?timeout=10s": EOF`,
		`ValidatingAdmissionPolicy 'few' with binding 'few' denied request: too many replicas`,
		`strict decoding error: unknown field "spec.containers[0].imag"`,
		`ReplicaSet "web-5d9" has timed out progressing.`,
	} {
		if got := Message(text); got != text {
			t.Errorf("got  %s\nwant %s", got, text)
		}
	}
}

func TestLog(t *testing.T) {
	const text = `E0101 00:00:00.1 1 set.go:5] "Unhandled Error" err="Pod \"a\" is invalid: spec.x: Invalid value: \"x\": no" pod="a/b"
E0101 00:00:00.2 1 set.go:5] "Failed" err=<
	may not change
	@@ -1 +1 @@
	- x
 >
W0101 00:00:00.3 1 old.go:1] cannot use {"a":"x"} or "x"
{"level":"warn","msg":"slow \"x\"","request":{"value":"x"}}
`
	const want = `E0101 00:00:00.1 1 set.go:5] "Unhandled Error" err="Pod \"a\" is invalid: spec.x: Invalid value: (hidden): no" pod="a/b"
E0101 00:00:00.2 1 set.go:5] "Failed" err=<
	may not change
 (hidden)
W0101 00:00:00.3 1 old.go:1] cannot use (hidden) or (hidden)
{"level":"warn","msg":"slow (hidden)","request":{"value":"(hidden 3)"}}
`
	if diff := cmp.Diff(want, Log(text)); diff != "" {
		t.Error(diff)
	}
}

func TestObject(t *testing.T) {
	const text = `
apiVersion: example.com/v1
kind: Database
metadata:
  name: db
  labels: {env: prod}
  annotations: {note: hunter2, scalesim/run-time: forever}
  managedFields: [{manager: a}]
spec:
  dsn: hunter2
  embedded: {kind: Secret, stringData: {name: swordfish, pin: 1234}}
  extraEnv: [{name: A, value: b}]
  replicas: 3
  tier: gold
  template:
    spec:
      containers: [{name: main, image: "db:1", args: ["1234"], resources: {requests: {cpu: 500m, memory: "1073741824"}}}]
      restartPolicy: Never
      tolerations: [{key: gpu, value: a100}]
status:
  conditions: [{type: Ready, status: "False", reason: BadLogin, message: 'hunter2 was refused: {"a":1}'}]
  seenDSN: hunter2
  step: Copying
  token: Zx9-k2
`
	want := parse(t, `
apiVersion: example.com/v1
kind: Database
metadata:
  name: db
  labels: {env: prod}
  annotations: {note: (hidden 1), scalesim/run-time: forever}
spec:
  dsn: (hidden 1)
  embedded: {kind: Secret, stringData: {name: (hidden 2), pin: (hidden)}}
  replicas: 3
  tier: gold
  template:
    spec:
      containers: [{name: main, image: "db:1", args: [(hidden 3)], resources: {requests: {cpu: 500m, memory: "1073741824"}}}]
      restartPolicy: Never
      tolerations: [{key: gpu, value: a100}]
status:
  conditions: [{type: Ready, status: "False", reason: BadLogin, message: "(hidden) was refused: (hidden)"}]
  seenDSN: (hidden 1)
  step: Copying
  token: (hidden 4)
`)
	var s Secrets
	s.AllowLiterals(`self.text('spec.tier') == "gold"`)
	object := parse(t, text)
	if diff := cmp.Diff(want, s.Object(object)); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(parse(t, text), object); diff != "" {
		t.Errorf("the object was changed: %s", diff)
	}
}

func TestHide(t *testing.T) {
	var s Secrets
	s.Learn(parse(t, `
metadata: {name: orders-db}
data: {a: c3dvcmRmaXNo}
spec:
  args: [--verbose, --login=opensesame, --certs=/etc/certs, webhook]
  env: [{name: SETTING, value: orders}, {name: B, value: 'two "words"'}]
  dsn: postgres://me:letmein@db/shop
  file: "port: 1\nkey: hunter2\n"`))
	s.Learn(parse(t, `{apiVersion: admissionregistration.k8s.io/v1, spec: {message: too many replicas here}}`))
	for text, want := range map[string]string{
		"swordfish, c3dvcmRmaXNo, letmein and hunter2":           "(hidden), (hidden), (hidden) and (hidden)",
		`bad flag --login=opensesame in "two \"words\""`:         `bad flag --login=(hidden) in "(hidden)"`,
		"postgres://me:letmein@db/shop or postgres://me:letm...": "(hidden) or (hidden)...",
		"swordfishes --verbose /etc/certs webhook orders":        "swordfishes --verbose /etc/certs webhook orders",
		"SETTING: too many replicas here":                        "SETTING: too many replicas here",
	} {
		if got := s.Hide(text); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestFingerprintTellsValuesApart(t *testing.T) {
	a := Fingerprint("p", "a")
	if !IsFingerprint(a) || a != Fingerprint("p", "a") || a != Fingerprint("p", a) || a == Fingerprint("p", "b") || a == Fingerprint("q", "a") {
		t.Errorf("got %s", a)
	}
}

// Whatever surrounds a marker in a value, it leaves by none of the ways in which values are quoted.
func FuzzNoValueLeaves(f *testing.F) {
	for _, seed := range []string{"", `"`, `}`, `]`, `\`, "\n", `name "`, `'`, "@@ -1", "://a", "\xff"} {
		f.Add(seed, seed)
	}
	f.Fuzz(func(t *testing.T, before, after string) {
		const marker = "m4rk3r0fs3cr3t"
		value, path := before+marker+after, field.NewPath("spec", "dsn")
		object := map[string]any{"spec": map[string]any{"dsn": value}, "status": map[string]any{"message": "cannot use " + value}}
		kept, err := json.Marshal(Object(object)["spec"])
		if err != nil {
			t.Fatal(err)
		}
		outputs := []string{string(kept)}
		for _, message := range []string{
			field.Invalid(path, value, "no").Error(), field.Invalid(path, object, "no").Error(), field.Invalid(path, []string{value}, "no").Error(),
			fmt.Sprintf("%#v", object),
		} {
			outputs = append(outputs, Message(message), Log(fmt.Sprintf("a.go:1] \"Failed\" err=%q\n", message)))
		}
		for _, output := range outputs {
			if strings.Contains(output, marker) {
				t.Errorf("%q leaves in %s", value, output)
			}
		}
	})
}
