package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/scalesim/scalesim/internal/text/redact"
)

// oldBooleans are the words that YAML 1.1, and so kubectl, reads as booleans.
var oldBooleans = map[string]bool{
	"y": true, "Y": true, "yes": true, "Yes": true, "YES": true, "on": true, "On": true, "ON": true,
	"n": false, "N": false, "no": false, "No": false, "NO": false, "off": false, "Off": false, "OFF": false,
}

// versionDirective matches "%YAML 1.2", which the parser refuses although it
// reads such files.
var versionDirective = regexp.MustCompile(`(?m)^%YAML 1\.2\b`)

func parseYAML(name string, text []byte, lastKeyWins bool) ([]*Node, error) {
	if bytes.Contains(text, []byte("%YAML")) {
		text = versionDirective.ReplaceAll(text, []byte("%YAML 1.1"))
	}
	trees, err := decodeYAML(text)
	if err != nil {
		return nil, syntaxProblem(name, text, err)
	}
	c := converter{file: name, lastKeyWins: lastKeyWins, anchors: map[*yaml.Node]*measured{}}
	var documents []*Node
	for _, tree := range trees {
		if document := c.convert(tree, 0).node; document.Kind != Null {
			documents = append(documents, document)
		}
	}
	if c.refused {
		return nil, c.problems.Err()
	}
	return documents, c.problems.Err()
}

func decodeYAML(text []byte) ([]*yaml.Node, error) {
	var trees []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return trees, nil
		} else if err != nil {
			return nil, err
		}
		trees = append(trees, document.Content...)
	}
}

var (
	yamlError     = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)
	unquotedBound = regexp.MustCompile(`: +>[= ]`)
)

const noBreakSpaceHint = "; the line has a no-break space, as text copied from a web page does"

// syntaxProblem finds the line at fault. The parser names the start of the
// enclosing block, or no line at all, so this looks for the shortest beginning
// of the file that fails in the same way.
func syntaxProblem(name string, text []byte, err error) error {
	parts := yamlError.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1])
	lines := bytes.SplitAfter(text, []byte("\n"))
	if len(text) <= 1<<20 {
		line = 1 + sort.Search(len(lines), func(i int) bool {
			_, shorter := decodeYAML(bytes.Join(lines[:i+1], nil))
			return shorter != nil && shorter.Error() == err.Error()
		})
	}
	line = min(max(line, 1), len(lines))
	written := string(lines[line-1])
	content := strings.TrimLeft(written, " \t")
	indent := written[:len(written)-len(content)]
	comment := slices.IndexFunc(lines[:line], func(l []byte) bool { return bytes.HasPrefix(bytes.TrimSpace(l), []byte("// ")) })
	if comment < line-3 {
		comment = -1 // Too far above to be the cause; it may be code in a block of text.
	}
	hint := ""
	switch {
	case strings.HasPrefix(content, "```"):
		hint = "; remove the Markdown fence"
	case strings.Contains(indent, "\t"):
		hint = "; indent with spaces, not tabs"
	case strings.Contains(content, "\u00A0"):
		hint = noBreakSpaceHint
	case line > 1 && bytes.Contains(lines[line-2], []byte(":\u00A0")):
		// The parser takes such a line for text, and stumbles only on the next.
		line, hint = line-1, noBreakSpaceHint
	case comment >= 0:
		line, indent, hint = comment+1, "", "; // does not start a comment in YAML or JSON"
	case unquotedBound.MatchString(content):
		hint = `; put quotes around a value that starts with ">"`
	case strings.Contains(content, "${{"):
		hint = `; put quotes around a value with ${{ }} if it is inside { } or [ ], or holds ": "`
	case strings.Contains(content, "{{"):
		hint = "; render a Helm or Go template first"
	}
	return ProblemAt(Position{name, line, len(indent) + 1}, "invalid YAML: %s%s", redact.Message(parts[2]), hint)
}

// measured is a node with the size and depth it has once aliases are expanded.
type measured struct {
	node         *Node
	bytes, depth int
}

// bytesPerNode is a rough cost of one value, so that many tiny ones count too.
const bytesPerNode = 16

var tooManyAliases = fmt.Sprintf("aliases expand to more than the limit of %d MiB", MaxAliasBytes>>20)

type converter struct {
	file        string
	lastKeyWins bool
	// anchors holds nil for an anchor whose value is still being converted.
	anchors    map[*yaml.Node]*measured
	aliasBytes int
	problems   Problems
	// refused means a limit was passed, and the nodes must not be used.
	refused bool
}

func (c *converter) position(source *yaml.Node) Position {
	return Position{c.file, source.Line, source.Column}
}

func (c *converter) refuse(source *yaml.Node, format string, args ...any) measured {
	if !c.refused {
		c.problems.Add(c.position(source), format, args...)
	}
	c.refused = true
	return measured{node: &Node{}}
}

func (c *converter) convert(source *yaml.Node, depth int) measured {
	if c.refused || depth > MaxDepth {
		return c.refuse(source, "values are nested more than %d deep", MaxDepth)
	}
	if source.Kind == yaml.AliasNode {
		return c.alias(source, depth)
	}
	if source.Anchor != "" {
		c.anchors[source] = nil
	}
	whole := measured{node: &Node{Position: c.position(source)}, bytes: bytesPerNode + len(source.Value)}
	children := make([]*Node, len(source.Content))
	for i, content := range source.Content {
		child := c.convert(content, depth+1)
		children[i] = child.node
		whole.bytes += child.bytes
		whole.depth = max(whole.depth, child.depth+1)
	}
	switch {
	case c.refused:
	case source.Kind == yaml.SequenceNode:
		whole.node.Kind, whole.node.Items = List, children
	case source.Kind == yaml.MappingNode:
		whole.node.Kind, whole.node.Fields = Mapping, c.fields(source, children)
	default:
		c.scalar(source, whole.node)
	}
	if source.Anchor != "" {
		anchored := whole
		c.anchors[source] = &anchored
	}
	return whole
}

func (c *converter) alias(source *yaml.Node, depth int) measured {
	target := c.anchors[source.Alias]
	if target == nil {
		return c.refuse(source, "alias *%s is inside its own anchor", source.Value)
	}
	c.aliasBytes += target.bytes
	if c.aliasBytes > MaxAliasBytes {
		return c.refuse(source, "%s", tooManyAliases)
	}
	if depth+target.depth > MaxDepth {
		return c.refuse(source, "values are nested more than %d deep", MaxDepth)
	}
	return *target
}

// fields pairs keys with values. A key is kept as written, so "on" and "n" stay words.
func (c *converter) fields(source *yaml.Node, children []*Node) []Field {
	own := fieldSet{lastWins: c.lastKeyWins}
	var merged []*Node
	for i := 0; i+1 < len(children); i += 2 {
		key, value := children[i], children[i+1]
		switch {
		case source.Content[i].Tag == "!!merge" && value.Kind == List:
			merged = append(merged, value.Items...)
		case source.Content[i].Tag == "!!merge":
			merged = append(merged, value)
		case key.Kind == Mapping:
			c.problems.Add(key.Position, "a key must be text, not a mapping; render a Helm or Go template first, or put {{ }} in quotes")
		case key.Kind != Scalar:
			c.problems.Add(key.Position, "a key must be text, not %s", key.Describe())
		case source.Content[i].Style == 0 && (strings.Trim(key.Text, "\u00A0") != key.Text || strings.Contains(key.Text, ":\u00A0")):
			c.problems.Add(key.Position, "invalid key %.60q%s", redact.Key(key.Text), noBreakSpaceHint)
		default:
			own.add(Field{c.position(source.Content[i]), key.Text, value}, &c.problems)
		}
	}
	for _, mapping := range merged {
		if mapping.Kind != Mapping {
			c.problems.Add(mapping.Position, "<< merges mappings, not %s", mapping.DescribeSafely())
		}
		for _, field := range mapping.Fields {
			if _, overridden := own.lines[field.Key]; !overridden {
				own.add(field, &c.problems)
			}
		}
	}
	return own.fields
}

func (c *converter) scalar(source *yaml.Node, node *Node) {
	node.Kind, node.Value, node.Text = Scalar, source.Value, source.Value
	tag := source.ShortTag()
	if truth, isWord := oldBooleans[source.Value]; isWord && (source.Style == 0 || tag == "!!bool") {
		node.Value = truth
		return
	}
	switch tag {
	case "!!null":
		node.Kind, node.Value = Null, nil
	case "!!bool", "!!int", "!!float", "!!binary":
		var value any
		if err := source.Decode(&value); err != nil {
			c.problems.Add(node.Position, "the value is not a valid %s", tag)
			return
		}
		switch value := value.(type) {
		case int:
			node.Value = int64(value)
		case uint64:
			node.Value = float64(value)
		case float64:
			if math.IsInf(value, 0) || math.IsNaN(value) {
				c.problems.Add(node.Position, "%s is not a number that Kubernetes can store; put it in quotes if it is text", source.Value)
				return
			}
			node.Value = Number(value)
		case string:
			node.Text = strings.ToValidUTF8(value, "\uFFFD")
			node.Value = node.Text
		default:
			node.Value = value
		}
	}
}
