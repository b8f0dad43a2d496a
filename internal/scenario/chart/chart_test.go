package chart

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/scalesim/scalesim/internal/scenario/input"
)

type files = map[string]string

func chartFile(name string) string { return "apiVersion: v2\nname: " + name + "\nversion: 1.0.0\n" }

// inFolder writes the chart "widget" into the folder c of a new working directory.
func inFolder(t *testing.T, content files) {
	t.Helper()
	t.Chdir(t.TempDir())
	all := files{"Chart.yaml": chartFile("widget")}
	maps.Copy(all, content)
	for name, text := range all {
		path := filepath.Join("c", name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
}

func newRenderer() *Renderer {
	return NewRenderer(func() (Cluster, error) { return Embedded("1.33", nil) })
}

// read gives each object as "Kind namespace/name" and its data.v.
func read(r *Renderer, path string, release Release) (described []string, err error) {
	objects, err := r.Reader(release).Read([]string{path}, nil)
	if err == nil {
		objects, err = input.ForApply(objects)
	}
	for _, object := range objects {
		text := fmt.Sprintf("%s %s/%s", object.GetKind(), object.GetNamespace(), object.GetName())
		if data, ok := object.Object["data"].(map[string]any); ok {
			text += fmt.Sprint(" ", data["v"])
		}
		described = append(described, text)
	}
	return described, err
}

func showing(value string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Chart.Name }}\ndata:\n  v: \"" + value + "\"\n"
}

func hook(kind, name, annotations string) string {
	version := map[string]string{"Job": "batch/"}[kind] + "v1"
	return fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {name: %s, annotations: {%s}}}\n", version, kind, name, annotations)
}

const crd = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: ws.example.com, annotations: {a: "{{ raw }}"}},
  spec: {group: example.com, names: {kind: W}, versions: [{name: v1, served: true}, {name: v2, served: false}]}}`

func utf16(text string) string {
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	return wide
}

func TestRender(t *testing.T) {
	dependencies := files{
		"Chart.yaml": chartFile("widget") + `dependencies:
- {name: db, version: 1.x, alias: one, condition: one.enabled}
- {name: db, version: 1.x, alias: two, tags: [extra]}
- {name: absent, version: 1.x, condition: absent.enabled}
`,
		"values.yaml":          "absent: {enabled: false}\none: {v: parent}\nglobal: {g: G}\n",
		"charts/db/Chart.yaml": chartFile("db"), "charts/db/values.yaml": "v: own", "charts/db/crds/w.yaml": crd,
		"charts/db/templates/a.yaml": showing("{{ .Values.v }} {{ .Values.global.g }}"),
	}
	const theCRD = "CustomResourceDefinition /ws.example.com"
	for name, tc := range map[string]struct {
		files   files
		set     string
		want    []string
		warning string
	}{
		"release": {files: files{"templates/a.yaml": showing("{{ .Release.Name }} {{ .Release.Namespace }} {{ .Release.IsInstall }}")}, want: []string{"ConfigMap default/widget widget default true"}},
		"namespaces": {
			files: files{"templates/a.yaml": hook("Namespace", "a", "") + "---\n{apiVersion: v1, kind: Secret, metadata: {name: b, namespace: own}}\n---\n{apiVersion: v1, kind: Secret, metadata: {name: c, namespace: null}}"},
			want:  []string{"Namespace /a", "Secret own/b", "Secret default/c"},
		},
		"capabilities": {
			files: files{"crds/w.yaml": crd, "templates/a.yaml": showing(`{{ .Capabilities.KubeVersion.Version }}` +
				`{{ range list "apps/v1/Deployment" "policy/v1beta1" "resource.k8s.io/v1" "example.com/v1/W" "example.com/v2" }} {{ $.Capabilities.APIVersions.Has . }}{{ end }}`)},
			want: []string{"ConfigMap default/widget v1.33.0 true false false true false", theCRD},
		},
		"aliases":   {files: dependencies, want: []string{"ConfigMap default/one parent G", "ConfigMap default/two own G", theCRD}},
		"condition": {files: dependencies, set: "one.enabled=false", want: []string{"ConfigMap default/two own G", theCRD}},
		"tag":       {files: dependencies, set: "tags.extra=false", want: []string{"ConfigMap default/one parent G", theCRD}},
		"hooks": {
			files: files{"templates/NOTES.txt": "\x1b[1mnot: [yaml", "templates/a.yaml": hook("Secret", "plain", "") + hook("Secret", "plain", "helm.sh/hook: pre-install") +
				hook("Secret", "kept", `helm.sh/hook: "pre-upgrade, post-install"`) + hook("Job", "migrate", "helm.sh/hook: pre-install") +
				hook("Secret", "gone", "helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-succeeded") +
				hook("Pod", "test", "helm.sh/hook: test") + hook("Secret", "later", "helm.sh/hook: pre-delete")},
			want: []string{"Secret default/plain", "Secret default/kept"}, warning: "is not done: Job migrate",
		},
		"no lookups": {files: files{"templates/a.yaml": showing(`{{ lookup "v1" "Secret" "a" "b" | len }}{{ getHostByName "localhost" }}`)}, want: []string{"ConfigMap default/widget 0"}},
		"what Helm forgives": {
			files: files{"templates/a.yaml": "---\n{{- if true -}}\n" + showing("first") + "  v: last\n{{ end }}", "templates/empty.yaml": "# nothing\n"},
			want:  []string{"ConfigMap default/widget last"},
		},
		"an indented first line": {files: files{"templates/a.yaml": "  " + showing("a") + "---\n\n\t" + hook("Secret", "b", "")[4:]}, want: []string{"ConfigMap default/widget a", "Secret default/b"}},
		"rendered twice":         {files: files{"templates/a.yaml": showing("a"), "templates/b.yaml": showing("a")}, want: []string{"ConfigMap default/widget a"}},
		"rendered twice and differently": {
			files: files{"templates/a.yaml": showing("a"), "templates/b.yaml": showing("b")}, want: []string{"ConfigMap default/widget b"}, warning: "is rendered twice",
		},
		"a CRD that is a hook": {
			files: files{"templates/a.yaml": strings.Replace(crd, `a: "{{ raw }}"`, "helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-succeeded", 1) + "\n" +
				hook("Secret", "unknown", `helm.sh/hook: "pre-install,crd-install"`)},
			want: []string{theCRD},
		},
		"a subchart without its dependency": {
			files: files{"charts/db/Chart.yaml": chartFile("db") + "dependencies: [{name: deep}]", "charts/db/templates/a.yaml": showing("a")},
			want:  []string{"ConfigMap default/db a"}, warning: "the dependency deep is not in charts/",
		},
		"a subchart with its parent's library": {
			files: files{
				"charts/db/Chart.yaml": chartFile("db") + "dependencies: [{name: lib}]", "charts/db/templates/a.yaml": showing(`{{ include "v" . }}`),
				"charts/lib/Chart.yaml": chartFile("lib") + "type: library", "charts/lib/templates/_v.tpl": `{{ define "v" }}shared{{ end }}`,
			},
			want: []string{"ConfigMap default/db shared"},
		},
		"saved on Windows": {
			files: files{"values.yaml": "\uFEFFv: é\r\n", "templates/a.yaml": utf16(strings.ReplaceAll(showing("{{ .Values.v }}"), "\n", "\r\n"))},
			want:  []string{"ConfigMap default/widget é"},
		},
		"value that lacks its last letter": {
			files: files{"values.yaml": "workers: 1", "templates/a.yaml": showing("{{ .Values.workers }}")}, set: "worker=2",
			want: []string{"ConfigMap default/widget 1"}, warning: `does not seem to use the value "worker"`,
		},
		"misspelt value": {
			files: files{"values.yaml": "workers: 1", "templates/a.yaml": showing("{{ .Values.workers }}{{ .Values.extra }}")}, set: "wrokers=2,extra=x",
			want: []string{"ConfigMap default/widget 1x"}, warning: `does not seem to use the value "wrokers"`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			inFolder(t, tc.files)
			archive, err := chartutil.Save(must(loader.Load("c"))(t), t.TempDir())
			if err != nil {
				t.Fatal(err)
			}
			for _, path := range []string{"c", ".", "c/Chart.yaml", archive} {
				var release Release
				if err := release.Values.ParseSet(tc.set); err != nil {
					t.Fatal(err)
				}
				r := newRenderer()
				if diff := cmp.Diff(tc.want, must(read(r, path, release))(t)); diff != "" {
					t.Errorf("%s: %s", path, diff)
				}
				if warnings := r.Warnings(); len(warnings) != min(len(tc.warning), 1) || !strings.Contains(strings.Join(warnings, ""), tc.warning) {
					t.Errorf("%s: warnings %q", path, warnings)
				}
			}
		})
	}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func TestErrorsNameThePlace(t *testing.T) {
	const schema = `{"properties": {"size": {"type": "integer"}}}`
	for want, content := range map[string]files{
		`c/templates/a.yaml:6:1: function "nope" not defined`:                  {"templates/a.yaml": showing("{{ nope }}")},
		"c/templates/a.yaml:6:10: give a size":                                 {"templates/a.yaml": showing(`{{ required "give a size" .Values.size }}`)},
		"c/templates/a.yaml:6:17: executing":                                   {"templates/a.yaml": showing("{{ .Values.a.b }}")},
		"widget/templates/_h.tpl:2:":                                           {"templates/a.yaml": showing(`{{ include "h" . }}`), "templates/_h.tpl": "{{ define \"h\" }}\n{{ .Values.a.b }}{{ end }}"},
		"c/templates/NOTES.txt:1:4: bad values":                                {"templates/NOTES.txt": `{{ fail "bad values" }}`},
		"c/charts/db/templates/a.yaml:1:":                                      {"charts/db/Chart.yaml": chartFile("db"), "charts/db/templates/a.yaml": "{{ end }}"},
		`; the line has the key "b"`:                                           {"templates/a.yaml": "a: 1\nb: c: {{ 1 }}\n"},
		`c/templates/a.yaml (rendered):7:1: ConfigMap: unknown field "dta"`:    {"templates/a.yaml": showing("") + "dta: {}"},
		"c/crds/w.yaml:2:":                                                     {"crds/w.yaml": "a: 1\nb: c: d"},
		"c/values.yaml:2:":                                                     {"values.yaml": "a: 1\n\tb: 2"},
		"c: validation: chart.metadata.version":                                {"Chart.yaml": "apiVersion: v2\nname: widget"},
		"c/Chart.yaml: the dependency db 1.x is not in charts/":                {"Chart.yaml": chartFile("widget") + "dependencies: [{name: db, version: 1.x}]"},
		`c/templates/a.yaml (rendered):12:1: ConfigMap: unknown field "dta"`:   {"templates/a.yaml": "\n---\n# nothing\n---\n\n  " + showing("") + "dta: {}"},
		`kubeVersion is ">=1.34", and the cluster is Kubernetes v1.33.0`:       {"Chart.yaml": chartFile("widget") + `kubeVersion: ">=1.34"`},
		"c/values.schema.json: the values do not fit: at '/size': got string":  {"values.yaml": "size: big", "values.schema.json": schema},
		"c/charts/db/values.schema.json: the values do not fit: at '/size': g": {"values.yaml": "db: {size: big}", "charts/db/Chart.yaml": chartFile("db"), "charts/db/values.schema.json": schema},
		"c: holds no objects":                                                  {"templates/a.yaml": "{{ if false }}a{{ end }}"},
	} {
		inFolder(t, content)
		_, err := read(newRenderer(), "c", Release{})
		if _, isProblems := errors.AsType[input.Problems](err); !isProblems || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v\nwant %s", err, want)
		}
	}
}

func TestErrorsHoldNoValue(t *testing.T) {
	const values = `password: "@hunter2"`
	for want, content := range map[string]files{
		`(rendered):2:1: invalid YAML`:         {"templates/a.yaml": "a: 1\npassword: {{ .Values.password }}\n"},
		"unknown anchor":                       {"templates/a.yaml": `a: *{{ trimPrefix "@" .Values.password }}`},
		"(hidden) is too weak":                 {"templates/a.yaml": `{{ fail (printf "%s is too weak" .Values.password) }}`},
		"error calling tpl":                    {"templates/a.yaml": `{{ tpl (print .Values.password "{{") . }}`},
		"data must be a mapping, not text":     {"templates/a.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: a}, data: {{ quote .Values.password }} }"},
		"expected a Kubernetes object":         {"templates/a.yaml": "{{ quote .Values.password }}"},
		"(hidden) does not match pattern '^a'": {"values.schema.json": `{"properties": {"password": {"pattern": "^a"}}}`},
	} {
		content["values.yaml"] = values
		inFolder(t, content)
		if _, err := read(newRenderer(), "c", Release{}); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v\nwant %s", err, want)
		}
	}
}

func TestSchemasFetchNothing(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("fetched %s", r.URL) }))
	defer server.Close()
	inFolder(t, files{"templates/a.yaml": showing("{{ .Values.size }}"), "values.schema.json": fmt.Sprintf(
		`{"$schema": "%s/meta", "$defs": {"n": {"type": "integer"}}, "properties": {"far": {"$ref": "%[1]s/s.json#/definitions/x"}, "size": {"$ref": "#/$defs/n"}}}`, server.URL)})
	for set, fits := range map[string]bool{"size=1": true, "size=big": false} {
		var release Release
		r := newRenderer()
		err := release.Values.ParseSet(set)
		_, readErr := read(r, "c", release)
		if err != nil || (readErr == nil) != fits || !strings.Contains(fmt.Sprint(r.Warnings()), "nothing is fetched") {
			t.Errorf("%s: %v, %v, warnings %q", set, err, readErr, r.Warnings())
		}
	}
}

func TestValuesOverrideInOrder(t *testing.T) {
	inFolder(t, files{
		"values.yaml": "a: {own: 0, gone: 0}", "more.yaml": utf16("a: {file: 1, both: 1}\nlist: [p, q]\n"),
		"templates/a.yaml": showing("{{ .Values }} {{ kindOf .Values.a.file }} {{ kindOf .Values.a.both }}"),
	})
	var release Release
	v := &release.Values
	err := errors.Join(v.MergeFile("c/more.yaml"), v.Merge(map[string]any{"a": map[string]any{"inline": "i"}}), v.Set("a.both", int64(2)),
		v.Set("a", map[string]any{"x.y": true}), v.Set("a.gone", nil), v.Set("list[1]", "r,s"), v.ParseSet("a.flag=f"))
	want := []string{"ConfigMap default/widget map[a:map[both:2 file:1 flag:f inline:i own:0 x.y:true] list:[p r,s]] float64 int64"}
	if got := must(read(newRenderer(), "c", release))(t); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
	for _, err := range []error{v.Set("a=b", 1), v.Set("list[x]", 1), v.ParseSet("lonely"), v.MergeFile("missing.yaml"), v.Merge([]any{1})} {
		if err == nil {
			t.Error("a bad value was accepted")
		}
	}
}

func TestRandomOutputIsDrawnOnce(t *testing.T) {
	inFolder(t, files{"templates/a.yaml": showing("{{ randAlphaNum 20 }}")})
	r := newRenderer()
	first, again, other := must(read(r, "c", Release{}))(t), must(read(r, "c", Release{}))(t), must(read(r, "c", Release{Name: "other"}))(t)
	if !slices.Equal(first, again) || slices.Equal(first, other) {
		t.Errorf("got %q, then %q, and %q for another release", first, again, other)
	}
}

func TestLookups(t *testing.T) {
	asked, refused := 0, errors.New("forbidden")
	render := func(template string) ([]string, *Renderer, error) {
		inFolder(t, files{"templates/a.yaml": showing(template)})
		r := NewRenderer(func() (Cluster, error) {
			return Cluster{Version: "v1.34.0", Installed: func(id ID) (bool, error) { return id == ID{"default", "widget"}, nil }, Lookup: func(l Lookup) ([]unstructured.Unstructured, error) {
				if asked++; l.Kind == "Node" {
					return nil, refused
				}
				return []unstructured.Unstructured{{Object: map[string]any{"data": map[string]any{"key": "hunter2-secret"}, "n": int64(1)}}}, nil
			}}, nil
		})
		got, err := read(r, "c", Release{})
		return got, r, err
	}
	const secret = `(lookup "v1" "Secret" "default" "a")`
	got, _, err := render(`{{ .Release.IsUpgrade }} {{ $_ := set ` + secret + ` "n" 2 }}{{ ` + secret + `.n }} {{ tpl "{{ kindOf (lookup ` + "`v1` `Secret` `default` `a`" + `).n }}" . }}`)
	if want := []string{"ConfigMap default/widget true 1 int64"}; !slices.Equal(got, want) || asked != 1 {
		t.Errorf("got %q, %v after %d requests", got, err, asked)
	}
	if _, _, err := render(`{{ fail (print "bad " ` + secret + `.data.key) }}`); err == nil || !strings.Contains(err.Error(), "bad (hidden)") {
		t.Errorf("a value that was looked up: %v", err)
	}
	if _, r, err := render(`{{ lookup "v1" "Node" "" "" }}`); err == nil || !errors.Is(r.ClusterErr(), refused) {
		t.Errorf("a refusal: %v", err)
	}
	if _, _, err := render(`{{ range until 2000 }}{{ $_ := lookup "v1" "Secret" "a" (print .) }}{{ end }}`); err == nil || !strings.Contains(err.Error(), "limit of 1,000") {
		t.Errorf("lookups without end: %v", err)
	}
}

func TestClusterIsAskedOnlyForAChart(t *testing.T) {
	inFolder(t, files{"../plain.yaml": hook("Secret", "a", "")})
	down := errors.New("down")
	r := NewRenderer(func() (Cluster, error) { return Cluster{}, down })
	if _, err := read(r, "plain.yaml", Release{}); err != nil || r.ClusterErr() != nil || r.Used() {
		t.Errorf("a plain file: %v, %v", err, r.ClusterErr())
	}
	if _, err := read(r, "c", Release{}); err == nil || !errors.Is(r.ClusterErr(), down) {
		t.Errorf("a chart: %v, %v", err, r.ClusterErr())
	}
	if _, err := input.Read([]string{"."}, nil); err == nil || !strings.Contains(err.Error(), "c: is a Helm chart") {
		t.Errorf("without a renderer: %v", err)
	}
}

func TestAPIGroupsSwitchVersions(t *testing.T) {
	c := must(Embedded("1.33", map[string]bool{"api/beta": true, "batch/v1": false}))(t)
	for api, want := range map[string]bool{"resource.k8s.io/v1beta1": true, "policy/v1beta1": false, "batch/v1": false, "v1/Pod": true, "v1/PodList": false} {
		if slices.Contains(c.APIs, api) != want {
			t.Errorf("%s: want %v", api, want)
		}
	}
}

func TestHelmDoesNotChangeWhatIsBuiltIn(t *testing.T) {
	if input.IsBuiltin(schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1beta1", Kind: "CustomResourceDefinition"}) {
		t.Error("Helm's additions to client-go's scheme show through")
	}
}
