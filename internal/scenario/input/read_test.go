package input

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// inFolder writes files into a new working directory.
func inFolder(t *testing.T, files map[string]string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for path, text := range files {
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func configMap(name string) string {
	return "{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + "}}\n"
}

func TestRead(t *testing.T) {
	inFolder(t, map[string]string{
		"app/1.yaml": configMap("one"), "app/2/deep.YML": configMap("two"), "app/3.json": jsonB, "app/empty.yaml": "# later\n",
		"app/README.md": "not: [yaml", "app/.hidden/x.yaml": configMap("hidden"), "app/.#1.yaml": "[",
		"app/overlay/kustomization.yaml": "\uFEFFresources: [../../base]\r\nnamePrefix: dev-\r\n", "app/overlay/patch.yaml": "not an object",
		"base/kustomization.yaml": "resources: [map.yaml]\ncommonAnnotations: {docs: 'https://example.com'}\n", "base/map.yaml": configMap("base"),
		"plain.txt": configMap("plain"),
	})
	for paths, want := range map[string][]string{
		"app":                            {"one", "two", "b", "dev-base"},
		"app/overlay/kustomization.yaml": {"dev-base"},
		"plain.txt - base":               {"plain", "piped", "base"},
	} {
		objects, err := Read(strings.Fields(paths), strings.NewReader(configMap("piped")))
		if err != nil {
			t.Fatal(err)
		}
		var names []string
		for _, object := range objects {
			names = append(names, object.GetName())
		}
		if diff := cmp.Diff(want, names); diff != "" {
			t.Errorf("%s: %s", paths, diff)
		}
	}
}

func TestReadReportsEveryPath(t *testing.T) {
	inFolder(t, map[string]string{
		"blank.yaml": "---\n", "docs/README.md": "", "list.json": `{"kind": "List", "items": []}`, "nameless.yaml": "apiVersion: v1\nkind: Pod\n",
		"overlay/kustomization.yaml": "resources: [gone.yaml]\n",
	})
	_, err := Read([]string{"missing.yaml", "blank.yaml", "docs", "list.json", "nameless.yaml", "overlay", "-"}, strings.NewReader(""))
	wantProblems(t, err, "<stdin>: holds no objects", "blank.yaml: holds no objects", "docs: holds no objects", "list.json: holds no objects",
		"missing.yaml: no such file", "nameless.yaml:1:1: the object has no metadata.name", "overlay: kustomize: ")
}

func TestRemoteSourcesAreNeverFetched(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("fetched %s", r.URL) }))
	defer server.Close()
	url := server.URL + "/org/repo/x.yaml"
	plugin := "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: p}, path: '" + url + "'}"
	for name, kustomization := range map[string]string{
		"resource":      "resources: ['" + url + "']",
		"other case":    "Resources: ['" + strings.ToUpper(url) + "']",
		"git":           "components: ['git::" + url + "']",
		"nested":        "resources: [../base]",
		"patch":         "patches: [{path: '" + url + "'}]",
		"generator":     "configMapGenerator: [{name: c, files: ['key=" + url + "']}]",
		"openapi":       "openapi: {path: '" + url + "'}",
		"plugin":        "transformers: [plugin.yaml]",
		"inline plugin": `transformers: ["` + plugin + `"]`,
	} {
		t.Run(name, func(t *testing.T) {
			inFolder(t, map[string]string{"top/kustomization.yaml": kustomization, "top/plugin.yaml": plugin, "base/kustomization.yaml": "bases: ['" + url + "']"})
			_, err := Read([]string{"top"}, nil)
			wantProblems(t, err, "is remote")
		})
	}
	_, err := Read([]string{url}, nil)
	wantProblems(t, err, "only local files are read")
}

func TestGitShorthandsCountAsRemote(t *testing.T) {
	for source, want := range map[string]bool{
		"github.com/org/repo//config?ref=v1": true, "git@example.com:org/repo": true, "ssh://example.com/org/repo": true,
		"../base": false, "httproute.yaml": false, "config/github.com.yaml": false,
	} {
		if got := remoteSource.MatchString(source); got != want {
			t.Errorf("%s: remote = %v", source, got)
		}
	}
}

func TestLargeFoldersAreRefusedUnread(t *testing.T) {
	inFolder(t, map[string]string{"app/a.yaml": "", "app/b.yaml": "", "overlay/kustomization.yaml": "resources: [a.yaml]", "overlay/a.yaml": ""})
	for _, path := range []string{"app/a.yaml", "overlay/a.yaml"} {
		if err := os.Truncate(path, MaxFolderSize+1); err != nil {
			t.Fatal(err)
		}
	}
	_, err := Read([]string{"overlay", "app"}, nil)
	wantProblems(t, err, "overlay/a.yaml: the file is larger than the limit of 32 MiB", "app: the folder's manifests are larger than the limit of 256 MiB")
}

func TestBasesThatMultiplyAreRefused(t *testing.T) {
	files := map[string]string{"10/kustomization.yaml": "namePrefix: a"}
	for level := range 10 {
		files[fmt.Sprint(level, "/kustomization.yaml")] = fmt.Sprintf("resources: [../%d, ../%[1]d]", level+1)
	}
	inFolder(t, files)
	_, err := Read([]string{"0"}, nil)
	wantProblems(t, err, "more often than the limit of 1,000 times")
}
