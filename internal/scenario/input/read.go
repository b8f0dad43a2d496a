package input

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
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
	objects, err := Objects(documents)
	problems.Include(Position{}, err)
	if len(problems) > 0 {
		return nil, problems.Err()
	}
	return objects, nil
}

// ReadDocuments is Read for one path, but stops before the documents are taken
// for objects. Like Documents, it may return some together with an error.
func (r Reader) ReadDocuments(path string, stdin io.Reader) ([]*Node, error) {
	return (&walk{Reader: r}).read(path, stdin)
}

func (r *walk) read(path string, stdin io.Reader) ([]*Node, error) {
	if path == "-" && stdin != nil {
		path = stdinName
		data, err := readLimited(stdin)
		r.parse(path, data, err)
	} else {
		r.path(path)
	}
	if len(r.problems) == 0 && len(Unpack(r.documents)) == 0 {
		r.problems.Add(Position{File: path}, "holds no objects")
	}
	return r.documents, r.problems.Err()
}

// ReadFile reads a file, or as much of it as shows that it is too large for Text.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fileProblem(path, err)
	}
	defer func() { _ = file.Close() }()
	data, err := readLimited(file)
	if err != nil {
		return nil, fileProblem(path, err)
	}
	return data, nil
}

func readLimited(source io.Reader) ([]byte, error) {
	return io.ReadAll(io.LimitReader(source, MaxFileSize+1))
}

func fileProblem(path string, err error) error {
	if strings.Contains(path, "://") {
		return problemAt(Position{File: path}, "only local files are read; download it first")
	}
	if pathErr := (*fs.PathError)(nil); errors.As(err, &pathErr) {
		err = pathErr.Err
	}
	return problemAt(Position{File: path}, "%v", err)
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

func (r *walk) path(path string) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		r.problems.Include(Position{}, fileProblem(path, err))
	case info.IsDir():
		r.folder(path)
	case isKustomization(path):
		r.folder(filepath.Dir(path))
	case filepath.Base(path) == ChartFile:
		r.chart(filepath.Dir(path))
	case strings.HasSuffix(path, ".tgz"), strings.HasSuffix(path, ".tar.gz"):
		r.chart(path)
	default:
		data, err := ReadFile(path)
		r.parse(path, data, err)
	}
}

// folder reads in name order. It skips hidden entries, such as .git and
// editors' lock files, and does not follow links to folders, which can loop.
func (r *walk) folder(dir string) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		r.problems.Include(Position{}, fileProblem(dir, err))
		return
	}
	if slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return !entry.IsDir() && isKustomization(entry.Name()) }) {
		data, err := kustomize(dir)
		r.parse(dir+" (kustomize output)", data, err)
		return
	}
	if slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == ChartFile }) {
		r.chart(dir)
		return
	}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		switch {
		case strings.HasPrefix(entry.Name(), "."), entry.IsDir() && r.TopLevel:
		case entry.IsDir():
			r.folder(path)
		case isManifest(path):
			data, err := ReadFile(path)
			r.parse(path, data, err)
		}
	}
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
