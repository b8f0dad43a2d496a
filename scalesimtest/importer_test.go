package scalesimtest_test

import (
	"archive/zip"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const (
	module  = "github.com/scalesim/scalesim"
	version = "v0.0.1-unreleased"
)

// TestImportingCompilesNoKubernetes publishes the checkout to a proxy on disk
// and depends on it as any other project would: no replace, no workspace.
func TestImportingCompilesNoKubernetes(t *testing.T) {
	if testing.Short() {
		t.Skip("unpacks every dependency again")
	}
	project, proxy, cache := t.TempDir(), t.TempDir(), t.TempDir()
	var env []string
	goCommand := func(args ...string) string {
		t.Helper()
		var stderr strings.Builder
		cmd := exec.Command("go", args...)
		cmd.Dir, cmd.Env, cmd.Stderr = project, append(os.Environ(), env...), &stderr
		output, err := cmd.Output()
		if err != nil {
			t.Fatalf("go %s: %v\n%s", strings.Join(args, " "), err, &stderr)
		}
		return strings.TrimSpace(string(output))
	}
	publish(t, "..", filepath.Join(proxy, module, "@v"))
	// Other modules come from the real cache, and the made-up version stays out of it.
	downloads := filepath.Join(goCommand("env", "GOMODCACHE"), "cache", "download")
	env = []string{
		"GOPROXY=file://" + proxy + ",file://" + downloads + "," + goCommand("env", "GOPROXY"),
		"GOMODCACHE=" + cache, "GOFLAGS=-mod=mod -modcacherw", "GOSUMDB=off", "GOWORK=off", "GOPRIVATE=", "GONOPROXY=none",
	}
	write(t, filepath.Join(project, "go.mod"), "module example.com/project\n\ngo 1.26.0\n\nrequire "+module+" "+version+"\n")
	write(t, filepath.Join(project, "project.go"), "package project\n\nimport (\n\t_ \""+module+"/install\"\n\t_ \""+module+"/scalesimtest\"\n)\n")

	packages := "\n" + goCommand("list", "-deps", ".") + "\n"
	for _, wanted := range []string{module + "/install", module + "/scalesimtest", "k8s.io/client-go/rest"} {
		if !strings.Contains(packages, "\n"+wanted+"\n") {
			t.Errorf("the project would not compile %s", wanted)
		}
	}
	for _, path := range strings.Fields(packages) {
		if strings.HasPrefix(path, "k8s.io/kubernetes/") || strings.HasPrefix(path, "go.etcd.io/etcd/server/") {
			t.Errorf("the project would compile %s", path)
		}
	}
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
}

// publish writes the module at root in the layout of a module proxy.
func publish(t *testing.T, root, dir string) {
	t.Helper()
	goMod, err := os.ReadFile(filepath.Join(root, "go.mod"))
	if err != nil {
		t.Fatal(err)
	}
	write(t, filepath.Join(dir, version+".mod"), string(goMod))
	write(t, filepath.Join(dir, version+".info"), `{"Version": "`+version+`"}`)

	var archive strings.Builder
	files := zip.NewWriter(&archive)
	source := os.DirFS(root)
	err = fs.WalkDir(source, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || path == ".":
			return err
		case entry.IsDir():
			_, notModule := fs.Stat(source, path+"/go.mod")
			if notModule == nil || strings.HasPrefix(entry.Name(), ".") || entry.Name() == "testdata" {
				return fs.SkipDir
			}
			return nil
		}
		if info, err := entry.Info(); err != nil || !info.Mode().IsRegular() || info.Size() > 1<<20 {
			return err // a built binary is no part of the module
		}
		data, err := fs.ReadFile(source, path)
		if err != nil {
			return err
		}
		file, err := files.Create(module + "@" + version + "/" + path)
		if err == nil {
			_, err = file.Write(data)
		}
		return err
	})
	if err := errors.Join(err, files.Close()); err != nil {
		t.Fatal(err)
	}
	write(t, filepath.Join(dir, version+".zip"), archive.String())
}
