package input

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"
)

// jsonParser exists because a YAML parser refuses some valid JSON: surrogate
// pairs, very long keys and several values in a row.
type jsonParser struct {
	text     []byte
	decoder  *json.Decoder
	offset   int
	at       Position
	problems Problems
}

// parseJSON returns no documents if the text is not JSON.
func parseJSON(name string, text []byte) ([]*Node, error) {
	p := &jsonParser{text: text, decoder: json.NewDecoder(bytes.NewReader(text)), at: Position{name, 1, 1}}
	p.decoder.UseNumber()
	var documents []*Node
	for p.advance(); p.offset < len(text); p.advance() {
		document, err := p.value(0)
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return nil, ProblemAt(p.at, "invalid JSON: the file ends in the middle of a value")
		}
		if err != nil {
			return nil, ProblemAt(p.at, "invalid JSON: %v", err)
		}
		documents = append(documents, document)
	}
	return documents, p.problems.Err()
}

// advance moves the position to the start of the next token.
func (p *jsonParser) advance() Position {
	consumed := int(p.decoder.InputOffset())
	for p.offset < len(p.text) && (p.offset < consumed || strings.IndexByte(" \t\n,:", p.text[p.offset]) >= 0) {
		if b := p.text[p.offset]; b == '\n' {
			p.at.Line, p.at.Column = p.at.Line+1, 1
		} else if utf8.RuneStart(b) {
			p.at.Column++
		}
		p.offset++
	}
	return p.at
}

func (p *jsonParser) value(depth int) (*Node, error) {
	node := &Node{Position: p.advance(), Kind: Scalar}
	token, err := p.decoder.Token()
	if err != nil {
		return nil, err
	}
	switch token := token.(type) {
	case json.Delim:
		if depth >= MaxDepth {
			return nil, fmt.Errorf("values are nested more than %d deep", MaxDepth)
		}
		return node, p.collection(node, token, depth)
	case json.Number:
		node.Text = token.String()
		if node.Value, err = token.Int64(); err != nil {
			f, err := token.Float64()
			if err != nil {
				return nil, fmt.Errorf("the number %.40s is out of range", token)
			}
			node.Value = Number(f)
		}
	case nil:
		node.Kind = Null
	default:
		node.Value, node.Text = token, fmt.Sprint(token)
	}
	return node, nil
}

func (p *jsonParser) collection(node *Node, open json.Delim, depth int) error {
	var fields fieldSet
	for p.decoder.More() {
		first, err := p.value(depth + 1)
		if err != nil {
			return err
		}
		if open == '[' {
			node.Items = append(node.Items, first)
			continue
		}
		value, err := p.value(depth + 1)
		if err != nil {
			return err
		}
		fields.add(Field{first.Position, first.Text, value}, &p.problems)
	}
	node.Kind, node.Fields = Mapping, fields.fields
	if open == '[' {
		node.Kind = List
	}
	p.advance()
	_, err := p.decoder.Token()
	return err
}
