package input

import (
	"bytes"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

const byteOrderMark = "\uFEFF"

// Text returns data as UTF-8 with Unix line ends and no byte-order mark. It
// reads UTF-8, UTF-16 and UTF-32, and refuses other encodings rather than guess.
func Text(name string, data []byte) ([]byte, error) {
	if len(data) > MaxFileSize {
		return nil, problemAt(Position{File: name}, "the file is larger than the limit of %d MiB", MaxFileSize>>20)
	}
	if wide := wideEncoding(data); wide != nil {
		decoded, err := wide.NewDecoder().Bytes(data)
		if err == nil {
			// The decoder replaces what it cannot read, so damage shows only on the way back.
			var again []byte
			again, err = wide.NewEncoder().Bytes(decoded)
			if err == nil && !bytes.Equal(again, data) {
				err = encoding.ErrInvalidUTF8
			}
		}
		if err != nil {
			return nil, problemAt(Position{File: name}, "the file starts like UTF-16 or UTF-32 but is damaged or not text; save it as UTF-8")
		}
		data = decoded
	}
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	data = bytes.TrimLeft(data, byteOrderMark)
	// Files joined with cat keep their marks, and DOS tools end a file with Ctrl-Z.
	data = bytes.ReplaceAll(data, []byte("\n"+byteOrderMark), []byte("\n"))
	data = bytes.TrimSuffix(data, []byte("\x1a"))

	at := Position{File: name, Line: 1, Column: 1}
	for rest := data; len(rest) > 0; {
		r, size := utf8.DecodeRune(rest)
		switch {
		case r == utf8.RuneError && size == 1:
			return nil, problemAt(at, "byte 0x%02X is not UTF-8; save the file as UTF-8", rest[0])
		case r == '\n':
			at.Line, at.Column = at.Line+1, 0
		case r < ' ' && r != '\t':
			return nil, problemAt(at, "control character 0x%02X is not allowed in a text file", r)
		}
		at.Column++
		rest = rest[size:]
	}
	return data, nil
}

// wideEncoding recognises UTF-16 and UTF-32 by their mark or, as the YAML
// specification does, by the zero bytes of a first character that is ASCII.
func wideEncoding(data []byte) encoding.Encoding {
	starts := func(offset int, prefix string) bool {
		return len(data) >= offset && bytes.HasPrefix(data[offset:], []byte(prefix))
	}
	switch {
	case starts(0, "\x00\x00\xFE\xFF"), starts(0, "\x00\x00\x00"):
		return utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)
	case starts(0, "\xFF\xFE\x00\x00"), starts(1, "\x00\x00\x00"):
		return utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)
	case starts(0, "\xFE\xFF"), starts(0, "\x00"):
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	case starts(0, "\xFF\xFE"), starts(1, "\x00"):
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	}
	return nil
}
