package input

import (
	"bytes"
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/text/redact"
)

// kustomizeLock guards the OpenAPI schema, which kustomize keeps in globals.
var kustomizeLock sync.Mutex

func isKustomization(path string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), filepath.Base(path))
}

func hasKustomization(dir string) bool {
	return slices.ContainsFunc(konfig.RecognizedKustomizationFileNames(), func(name string) bool { return isFile(filepath.Join(dir, name)) })
}

// maxUses of one file ends bases that each name the next several times, which multiplies them without bound.
const maxUses = 1000

// kustomize builds a folder, with Helm and external plugins off.
func kustomize(dir string) ([]byte, error) {
	// A relative path such as github.com/org/repo would be taken for a repository.
	root, err := filepath.Abs(dir)
	if err != nil {
		return nil, text.InFile(dir, err)
	}
	kustomizeLock.Lock()
	defer kustomizeLock.Unlock()
	files := &localFiles{FileSystem: filesys.MakeFsOnDisk(), dir: dir, uses: map[string]int{}}
	built, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(files, root)
	if len(files.problems) > 0 {
		return nil, files.problems.Err()
	}
	if err != nil {
		return nil, ProblemAt(Position{File: dir}, "kustomize: %s", files.explain(err))
	}
	return built.AsYaml()
}

// localFiles keeps kustomize off the network. It has no option for that, so a
// file that names a remote source is withheld before kustomize can act on it.
type localFiles struct {
	filesys.FileSystem
	dir  string
	uses map[string]int
	// size counts a file each time that it is used.
	size int
	// problems are kept here because kustomize discards some read errors.
	problems Problems
	secrets  redact.Secrets
}

// explain is kustomize's error without the values in it. Its single quotes hold paths and whole inner errors.
func (f *localFiles) explain(err error) string {
	const stand = "\x00"
	return strings.ReplaceAll(redact.Message(strings.ReplaceAll(f.secrets.Hide(err.Error()), "'", stand)), stand, "'")
}

func (f *localFiles) ReadFile(path string) ([]byte, error) {
	data, err := text.ReadFile(path)
	if errors.Is(err, text.ErrTooLarge) {
		f.problems.Include(Position{}, err)
	}
	if err != nil {
		return nil, err
	}
	if f.uses[path]++; f.uses[path] > maxUses {
		f.problems.Add(Position{File: f.dir}, "the kustomization uses %s more often than the limit of %s times", path, text.Number(maxUses))
	}
	if f.size += len(data); f.size > MaxFolderSize {
		f.problems.Add(Position{File: f.dir}, "the kustomization's files are larger than the limit of %d MiB", MaxFolderSize>>20)
	}
	documents, err := Documents(path, data)
	// A file that does not parse may be a generator's data, so most errors are left to kustomize.
	tooLarge := err != nil && strings.Contains(err.Error(), tooManyAliases)
	if tooLarge || isKustomization(path) || bytes.Contains(data, []byte(konfig.BuiltinPluginApiVersion)) && isManifest(path) {
		f.problems.Include(Position{File: path}, err)
	}
	f.secrets.Allow(path)
	for _, document := range Unpack(documents) {
		f.secrets.Learn(document.Plain())
		if isKustomization(path) || document.TextAt("apiVersion") == konfig.BuiltinPluginApiVersion {
			f.refuseRemote(document, "", nil)
		}
	}
	if len(f.problems) > 0 {
		return nil, f.problems
	}
	if err == nil && (isManifest(path) || isKustomization(path)) {
		return Text(path, data)
	}
	return data, nil
}

var (
	// sourceKeys are where a kustomization or a built-in plugin names a file.
	sourceKeys = []string{
		"resources", "bases", "components", "crds", "configurations", "generators", "transformers", "validators",
		"patches", "patchesstrategicmerge", "path", "paths", "files", "env", "envs", "targetfilepath",
	}
	// remoteSource matches URLs and git's short forms, after a generator's optional "key=".
	remoteSource = regexp.MustCompile(`(?i)^([^=\s]*=)?(git::|https?:|(ssh|file)://|github\.com[/:]|[a-z][a-z0-9-]*@)`)
)

// refuseRemote reports remote sources under node. Inside an inline plugin
// configuration, outer is the position of the text that holds it.
func (f *localFiles) refuseRemote(node *Node, key string, outer *Position) {
	for _, field := range node.Fields {
		f.refuseRemote(field.Value, strings.ToLower(field.Key), outer)
	}
	for _, item := range node.Items {
		f.refuseRemote(item, key, outer)
	}
	source := node.TextAt()
	if source == "" || !slices.Contains(sourceKeys, key) {
		return
	}
	if outer == nil {
		outer = &node.Position
	}
	f.secrets.Allow(source)
	if remoteSource.MatchString(source) {
		address, _, _ := strings.Cut(source, "?")
		f.problems.Add(*outer, "%q is remote, and only local files are read; run `kustomize build` and use its output", redact.Message(address))
	}
	if key == "generators" || key == "transformers" || key == "validators" {
		inline, err := Documents(node.File, []byte(source))
		if err != nil {
			f.problems.Add(*outer, "the inline plugin configuration is not valid YAML")
		}
		for _, document := range inline {
			f.refuseRemote(document, "", outer)
		}
	}
}
