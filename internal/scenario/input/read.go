package input

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/scalesim/scalesim/internal/text"
)

// stdinName stands for standard input in messages.
const stdinName = "<stdin>"

// ChartFile makes its folder a Helm chart.
const ChartFile = "Chart.yaml"

// Reader says how paths are read. The zero value reads whole folders, and refuses charts.
type Reader struct {
	// TopLevel leaves out the folders inside a folder.
	TopLevel bool
	// Chart renders the Helm chart in a folder or archive. The caller supplies
	// it, so that the public packages do not link Helm.
	Chart func(path string) ([]*Node, error)
}

// Read reads with the zero Reader.
func Read(paths []string, stdin io.Reader) ([]Object, error) { return Reader{}.Read(paths, stdin) }

// ReadDocuments reads with the zero Reader.
func ReadDocuments(path string, stdin io.Reader) ([]*Node, error) {
	return Reader{}.ReadDocuments(path, stdin)
}

// Read returns the objects in files, folders, kustomizations, charts and, for
// "-", stdin. A path that holds no object is an error. Errors are Problems.
func (r Reader) Read(paths []string, stdin io.Reader) ([]Object, error) {
	var problems Problems
	var documents []*Node
	for _, path := range paths {
		found, err := r.ReadDocuments(path, stdin)
		problems.Include(Position{File: path}, err)
		documents = append(documents, found...)
	}
	return objectsUnless(problems, documents)
}

// ReadDocuments is Read for one path, but stops before the documents are taken
// for objects. Like Documents, it may return some together with an error.
func (r Reader) ReadDocuments(path string, stdin io.Reader) ([]*Node, error) {
	return (&walk{Reader: r}).read(path, stdin)
}

func (r *walk) read(path string, stdin io.Reader) ([]*Node, error) {
	switch {
	case path == "-" && stdin != nil:
		path = stdinName
		data, err := text.ReadAll(path, stdin)
		r.parse(path, data, err)
	case isKustomization(path) && isFile(path):
		r.search(filepath.Dir(path))
	case filepath.Base(path) == ChartFile && isFile(path):
		r.chart(filepath.Dir(path))
	case (strings.HasSuffix(path, ".tgz") || strings.HasSuffix(path, ".tar.gz")) && isFile(path):
		r.chart(path)
	default:
		r.search(path)
	}
	if len(r.problems) == 0 && len(Unpack(r.documents)) == 0 {
		r.problems.Add(Position{File: path}, "holds no objects")
	}
	return r.documents, r.problems.Err()
}

// ReadFile is text.ReadFile, with Problems for errors.
func ReadFile(path string) ([]byte, error) { return withProblems(text.ReadFile(path)) }

// Text is text.Decode, with Problems for errors.
func Text(name string, data []byte) ([]byte, error) { return withProblems(text.Decode(name, data)) }

func withProblems(data []byte, err error) ([]byte, error) {
	return data, ProblemsIn(Position{}, err).Err()
}

// walk is the reading of one path.
type walk struct {
	Reader
	documents []*Node
	problems  Problems
}

func (r *walk) parse(name string, data []byte, err error) {
	if err == nil {
		var documents []*Node
		documents, err = Documents(name, data)
		r.documents = append(r.documents, documents...)
	}
	r.problems.Include(Position{File: name}, err)
}

// search reads a file, or the files, kustomizations and charts in a folder.
func (r *walk) search(root string) {
	paths, err := text.Search{
		Wanted: func(entry fs.DirEntry) bool { return MayHoldObjects(entry) && (!entry.IsDir() || !r.TopLevel) },
		Whole: func(entry fs.DirEntry) bool {
			return !entry.IsDir() && (entry.Name() == ChartFile || isKustomization(entry.Name()))
		},
	}.In(root)
	if err == nil && len(paths) > 1 && totalSize(paths) > MaxFolderSize {
		err = fmt.Errorf("the folder's manifests are larger than the limit of %d MiB", MaxFolderSize>>20)
	}
	if err != nil {
		r.problems.Include(Position{File: root}, err)
		return
	}
	for _, path := range paths {
		switch info, err := os.Stat(path); {
		case err != nil || !info.IsDir():
			data, err := text.ReadFile(path)
			r.parse(path, data, err)
		case hasKustomization(path):
			data, err := kustomize(path)
			r.parse(path+" (kustomize output)", data, err)
		case isFile(filepath.Join(path, ChartFile)):
			r.chart(path)
		default:
			r.problems.Add(Position{File: path}, "is a directory")
		}
	}
}

func totalSize(paths []string) (size int64) {
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			size += info.Size()
		}
	}
	return size
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

// MayHoldObjects picks folders, and YAML and JSON files. It leaves out hidden ones, such as .git and editors' lock files.
func MayHoldObjects(entry fs.DirEntry) bool {
	return !strings.HasPrefix(entry.Name(), ".") && (entry.IsDir() || isManifest(entry.Name()))
}

func (r *walk) chart(path string) {
	if r.Chart == nil {
		r.problems.Add(Position{File: path}, "is a Helm chart, which only `up -f` and scenarios render; use the output of `helm template` here")
		return
	}
	documents, err := r.Chart(path)
	r.documents = append(r.documents, documents...)
	r.problems.Include(Position{File: path}, err)
}

func isManifest(path string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path)))
}
