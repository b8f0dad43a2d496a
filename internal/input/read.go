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

// Read returns the objects in files, folders, kustomizations and, for "-",
// stdin. A path that holds no object is an error. Errors are Problems.
func Read(paths []string, stdin io.Reader) ([]Object, error) { return reader{}.read(paths, stdin) }

// ReadTopLevel is Read without the folders inside a folder.
func ReadTopLevel(paths []string, stdin io.Reader) ([]Object, error) {
	return reader{topLevel: true}.read(paths, stdin)
}

func (r reader) read(paths []string, stdin io.Reader) ([]Object, error) {
	var problems Problems
	var documents []*Node
	for _, path := range paths {
		found, err := r.readDocuments(path, stdin)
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
func ReadDocuments(path string, stdin io.Reader) ([]*Node, error) {
	return reader{}.readDocuments(path, stdin)
}

// readDocuments works on a copy of r, so each path starts afresh.
func (r reader) readDocuments(path string, stdin io.Reader) ([]*Node, error) {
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

type reader struct {
	topLevel  bool
	documents []*Node
	problems  Problems
}

func (r *reader) parse(name string, data []byte, err error) {
	if err == nil {
		var documents []*Node
		documents, err = Documents(name, data)
		r.documents = append(r.documents, documents...)
	}
	r.problems.Include(Position{File: name}, err)
}

func (r *reader) path(path string) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		r.problems.Include(Position{}, fileProblem(path, err))
	case info.IsDir():
		r.folder(path)
	case isKustomization(path):
		r.folder(filepath.Dir(path))
	default:
		data, err := ReadFile(path)
		r.parse(path, data, err)
	}
}

// folder reads in name order. It skips hidden entries, such as .git and
// editors' lock files, and does not follow links to folders, which can loop.
func (r *reader) folder(dir string) {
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
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		switch {
		case strings.HasPrefix(entry.Name(), "."), entry.IsDir() && r.topLevel:
		case entry.IsDir():
			r.folder(path)
		case isManifest(path):
			data, err := ReadFile(path)
			r.parse(path, data, err)
		}
	}
}

func isManifest(path string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path)))
}
