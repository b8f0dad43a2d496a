package clone

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/scalesim/scalesim/internal/scenario/input"
)

// pieceSize bounds memory: parsed text takes up to a hundred times its size.
const pieceSize = 256 << 10

var errObjectTooLarge = fmt.Errorf("one object is larger than the limit of %d MiB, or the list is not in UTF-8 and laid out as kubectl writes it", input.MaxFileSize>>20)

// piece is a part of a file that can be parsed by itself.
type piece struct {
	text []byte
	// skipped is what to add to a line of the piece to get the file's.
	skipped int
	// continues says that it starts inside a list that an earlier piece began.
	continues bool
}

// splitter cuts text between documents and between the items of a list. It
// judges nothing: whatever is wrong with the text is left for the parser to find.
type splitter struct {
	piece
	size int
	emit func(piece) error
}

// split hands on YAML or JSON in pieces of a little over a size.
func split(text io.Reader, size int, emit func(piece) error) error {
	s, in := &splitter{size: size, emit: emit}, bufio.NewReader(text)
	start, _ := in.Peek(in.Size()) // an error comes again when the text is read
	scan := s.yaml
	if jsonStart.Match(start) {
		scan = s.json
	}
	if err := scan(in); err != nil {
		return err
	}
	return emit(s.piece)
}

// cut ends a full piece with closing, and starts the next with opening.
func (s *splitter) cut(closing, opening string) error {
	if len(s.text) < s.size {
		return nil
	}
	done := s.piece
	skipped := s.skipped + bytes.Count(s.text, []byte("\n")) - bytes.Count([]byte(opening), []byte("\n"))
	s.piece, done.text = piece{[]byte(opening), skipped, opening != ""}, append(done.text, closing...)
	return s.emit(done)
}

var (
	jsonStart = regexp.MustCompile(`^\x{FEFF}?\s*(\[\s*)?\{\s*"`)
	jsonItems = regexp.MustCompile(`"items"\s*:\s*$`)
	yamlItems = regexp.MustCompile(`^items:\s*(#.*)?\s*$`)
)

func (s *splitter) yaml(in *bufio.Reader) error {
	const outside, unknown = -2, -1
	itemIndent := outside
	for {
		line, err := in.ReadSlice('\n')
		content := bytes.TrimLeft(line, " ")
		indent := len(line) - len(content)
		var cutErr error
		switch {
		case len(s.text) > input.MaxFileSize:
			return errObjectTooLarge
		case len(s.text) > 0 && s.text[len(s.text)-1] != '\n': // the rest of a long line
		case len(bytes.TrimSpace(content)) == 0 || content[0] == '#':
		case startsWith(line, "---"):
			itemIndent, cutErr = outside, s.cut("", "")
		case startsWith(content, "-") && itemIndent == unknown:
			itemIndent = indent
		case startsWith(content, "-") && itemIndent == indent:
			cutErr = s.cut("", "items:\n")
		case indent == 0 && yamlItems.Match(line):
			itemIndent = unknown
		case indent == 0 || itemIndent == unknown:
			itemIndent = outside
		}
		s.text = append(s.text, line...)
		switch {
		case cutErr != nil:
			return cutErr
		case errors.Is(err, io.EOF):
			return nil
		case err != nil && !errors.Is(err, bufio.ErrBufferFull):
			return err
		}
	}
}

// startsWith looks for a YAML indicator, which white space must follow.
func startsWith(line []byte, indicator string) bool {
	rest, found := bytes.CutPrefix(line, []byte(indicator))
	return found && len(rest) > 0 && rest[0] <= ' '
}

func (s *splitter) json(in *bufio.Reader) error {
	var inString, escaped bool
	// The commas between the items of a list are at listDepth, if that is not 0.
	var depth, listDepth int
	var closing, opening string
	for {
		c, err := in.ReadByte()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
		case len(s.text) > input.MaxFileSize:
			err = errObjectTooLarge
		case inString:
			inString, escaped = escaped || c != '"', !escaped && c == '\\'
		case c == '"':
			inString = true
		case c == '{' || c == '[':
			switch {
			case depth == 0 && c == '[':
				listDepth, closing, opening = 1, "]", "["
			case depth == 1 && c == '[' && jsonItems.Match(s.text[max(0, len(s.text)-64):]):
				listDepth, closing, opening = 2, "]}", `{"items":[`
			}
			if depth == 0 {
				err = s.cut("", "")
			}
			depth++
		case c == '}' || c == ']':
			depth--
			if depth < listDepth {
				listDepth = 0
			}
		case c == ',' && depth == listDepth && listDepth > 0 && len(s.text) >= s.size:
			c, err = ' ', s.cut(closing, opening)
		}
		if err != nil {
			return err
		}
		s.text = append(s.text, c)
	}
}
