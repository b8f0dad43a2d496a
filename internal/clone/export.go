package clone

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/text"
)

// MaxExportSize is in bytes, for each file of an export.
const MaxExportSize = 2 << 30

var errExportTooLarge = fmt.Errorf("the export is larger than the limit of %d GiB; clone the cluster itself, with --context", MaxExportSize>>30)

// ReadExport reads what `kubectl get` wrote: files, folders, archives and, for "-", stdin.
// It holds only a small piece of a file at a time. Errors are input.Problems.
func ReadExport(ctx context.Context, paths []string, stdin io.Reader) (*Source, error) {
	s := &Source{exported: true}
	for _, path := range paths {
		names, err := exportFiles(path)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			err := s.readFile(ctx, name, stdin, name != path)
			if ctx.Err() != nil {
				return nil, context.Cause(ctx)
			}
			if err != nil {
				return nil, input.ProblemsIn(input.Position{File: name}, err).Err()
			}
		}
	}
	return s, nil
}

func exportFiles(path string) ([]string, error) {
	if path == "-" {
		return []string{path}, nil
	}
	names, err := text.Search{Wanted: input.MayHoldObjects}.In(path)
	return names, input.ProblemsIn(input.Position{}, err).Err()
}

func (s *Source) readFile(ctx context.Context, name string, stdin io.Reader, inBundle bool) error {
	if name == "-" {
		return s.read(ctx, "<stdin>", stdin, false)
	}
	file, err := os.Open(name)
	if err != nil {
		return errors.Unwrap(err) // without the name, which the problem has
	}
	defer file.Close()
	if isArchive(name) {
		return s.readArchive(ctx, name, file)
	}
	if info, err := file.Stat(); err == nil && info.Size() > MaxExportSize {
		return errExportTooLarge
	}
	return s.read(ctx, name, file, inBundle)
}

func (s *Source) read(ctx context.Context, name string, from io.Reader, inBundle bool) error {
	limited := &io.LimitedReader{R: from, N: MaxExportSize + 1}
	content := newWithoutLogs(limited)
	start, err := io.ReadAll(io.LimitReader(content, input.MaxFileSize+1))
	if err != nil {
		return err
	}
	file, before := exportFile{source: s, name: name, inBundle: inBundle}, s.objects
	err = file.read(ctx, start, content)
	switch {
	case limited.N == 0:
		return errExportTooLarge
	case err != nil && (!inBundle || s.objects > before || mayHoldLoad(name, start)):
		return err
	case err != nil || file.others && !file.objects:
		s.passedOver = append(s.passedOver, filepath.Base(name))
	}
	return nil
}

func (f *exportFile) read(ctx context.Context, start []byte, rest io.Reader) (err error) {
	// A file that is too large for input.Text goes through it piece by piece, when each is parsed.
	if len(start) <= input.MaxFileSize {
		start, err = input.Text(f.name, start)
		if err != nil {
			return err
		}
	}
	err = split(io.MultiReader(bytes.NewReader(start), rest), pieceSize, func(p piece) error { return cmp.Or(ctx.Err(), f.add(p)) })
	// kubectl ends a List with its kind. JSON that is cut short does not parse.
	if err == nil && f.list != nil && !jsonStart.Match(start) {
		return input.Problems{{File: f.name, Line: f.list.Line, Message: "the list has no kind: was the export cut short?"}}
	}
	return err
}

// exportFile takes the pieces of one file in order.
type exportFile struct {
	source *Source
	name   string
	// inBundle lets it hold what is no object. objects and others say which it has held.
	inBundle, objects, others bool
	// apiVersion and kind are those of the list that the latest piece is in.
	apiVersion, kind string
	// list is the start of one whose kind has yet to come.
	list *input.Position
}

func (f *exportFile) add(p piece) error {
	documents, err := input.Documents(f.name, p.text)
	problems := input.ProblemsIn(input.Position{File: f.name}, err)
	for i := range problems {
		problems[i].Message = withoutValues(problems[i].Message)
	}
	for i, document := range documents {
		if i > 0 || !p.continues {
			f.apiVersion, f.kind = "", ""
		}
		for _, item := range f.items(document, p.skipped) {
			if len(problems) == 0 {
				problems.Include(item.Position, f.addObject(item))
			}
		}
	}
	for i := range problems {
		problems[i].Line += p.skipped
	}
	return problems.Err()
}

// items unpacks a list, or a piece of one, which need not be the piece that has its kind.
func (f *exportFile) items(document *input.Node, skipped int) []*input.Node {
	items := document.Get("items")
	if items == nil || textAt(document, "metadata", "name") != "" {
		return input.Unpack([]*input.Node{document})
	}
	f.apiVersion, f.kind = cmp.Or(textAt(document, "apiVersion"), f.apiVersion), cmp.Or(textAt(document, "kind"), f.kind)
	if f.kind == "" {
		f.list = cmp.Or(f.list, &input.Position{Line: document.Line + skipped})
	} else {
		f.list = nil
	}
	return input.Unpack([]*input.Node{items})
}

func (f *exportFile) addObject(node *input.Node) error {
	// The API server leaves the kind out of the items of a PodList.
	kind := cmp.Or(textAt(node, "kind"), strings.TrimSuffix(f.kind, "List"))
	apiVersion := cmp.Or(textAt(node, "apiVersion"), f.apiVersion)
	if kind == "" && f.inBundle && cmp.Or(node.Get("spec"), node.Get("provisioner")) != nil {
		if k := kindByPath(f.name); k != nil {
			kind, apiVersion = k.name, k.resource.GroupVersion().String()
		}
	}
	if kind == "" || apiVersion == "" || textAt(node, "metadata", "name") == "" {
		if f.others = true; f.inBundle {
			return nil
		}
		return errors.New("expected an object with an apiVersion, a kind and a name, as `kubectl get -o yaml` writes it")
	}
	f.objects = true
	fields, _ := node.Plain().(map[string]any)
	object := &unstructured.Unstructured{Object: fields}
	object.SetAPIVersion(apiVersion)
	object.SetKind(kind)
	return f.source.add(object)
}

func textAt(node *input.Node, path ...string) string {
	if value := node.Get(path...); value != nil {
		return value.Text
	}
	return ""
}

var quoted = regexp.MustCompile("(?s)[\"'`].*[\"'`]|number [-+.0-9eE]+")

// withoutValues takes out of a parser's message what it quotes of the input, which may be secret.
func withoutValues(message string) string { return quoted.ReplaceAllString(message, "(not shown)") }
