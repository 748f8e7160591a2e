package remoting

import (
	"encoding/hex"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/keelmq/keelmq/message"
)

// maxJSONDepth bounds the arrays and objects within a header's values. No client sends any.
const maxJSONDepth = 100

// jsonScanner reads JSON in one pass and without allocating, since every request has a
// header. Strings are unescaped where they lie. Unlike the standard, it lets them hold
// control characters and bytes that are not UTF-8: the broker judges those.
// FuzzJSONHeader holds it to encoding/json.
type jsonScanner struct {
	text []byte
	at   int
	// err is the first fault. After it the scanner is at the end of the text.
	err error
}

func (s *jsonScanner) fail(format string, args ...any) {
	if s.err == nil {
		s.err = message.Malformed("header: "+format, args...)
	}
	s.at = len(s.text)
}

func (s *jsonScanner) unexpected(wanted string) { s.fail("expected %s at byte %d", wanted, s.at) }

// peek skips white space and returns the next byte, or 0 at the end.
func (s *jsonScanner) peek() byte {
	for ; s.at < len(s.text); s.at++ {
		if b := s.text[s.at]; b > ' ' || b != ' ' && b != '\n' && b != '\r' && b != '\t' {
			return b
		}
	}
	return 0
}

// take consumes the next token if it is the byte b.
func (s *jsonScanner) take(b byte) bool {
	s.peek()
	return s.accept(b)
}

func (s *jsonScanner) expect(b byte) {
	if !s.take(b) {
		s.unexpected(string(b))
	}
}

// enter opens an object or an array, and reports whether it has an element.
func (s *jsonScanner) enter(opening, closing byte) bool {
	s.expect(opening)
	return s.err == nil && !s.take(closing)
}

// more follows an element, and reports whether there is another.
func (s *jsonScanner) more(closing byte) bool {
	if s.accept(',') || s.take(',') {
		return true
	}
	s.expect(closing)
	return false
}

// name reads what precedes the value of an object's member.
func (s *jsonScanner) name() string {
	name := s.string(true)
	if !s.accept(':') {
		s.expect(':')
	}
	return name
}

// string reads a string. Its result has a meaning only if it may overwrite the text.
func (s *jsonScanner) string(overwrite bool) string {
	if !s.accept('"') {
		s.expect('"')
	}
	text, start := s.text, s.at
	end := plainEnd(text, start)
	if end < len(text) && text[end] == '"' {
		s.at = end + 1
		return view(text[start:end])
	}
	return s.escapedString(end, overwrite)
}

// plainEnd returns where the next quote or backslash is, or the end.
func plainEnd(text []byte, at int) int {
	for uint(at) < uint(len(text)) && text[at] != '"' && text[at] != '\\' {
		at++
	}
	return at
}

// escapedString reads the rest of a string that is plain up to end.
func (s *jsonScanner) escapedString(end int, overwrite bool) string {
	text, start := s.text, s.at
	for at := end; ; {
		plain := at
		at = plainEnd(text, at)
		if overwrite {
			copy(text[end:], text[plain:at])
		}
		end += at - plain
		if at == len(text) {
			s.fail("a string has no end")
			return ""
		}
		if text[at] == '"' {
			s.at = at + 1
			return view(text[start:end])
		}
		r, size := unescape(text[at:])
		if size == 0 {
			s.fail("a bad escape at byte %d", at)
			return ""
		}
		at += size
		if overwrite {
			end += utf8.EncodeRune(text[end:], r)
		}
	}
}

var escaped = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// unescape reads the escape that text starts with. A size of 0 means that it is none.
func unescape(text []byte) (r rune, size int) {
	if len(text) > 1 && escaped[text[1]] != 0 {
		return rune(escaped[text[1]]), 2
	}
	if r = codeUnit(text); r < 0 {
		return 0, 0
	}
	if !utf16.IsSurrogate(r) {
		return r, 6
	}
	if r = utf16.DecodeRune(r, codeUnit(text[6:])); r == utf8.RuneError {
		return r, 6
	}
	return r, 12
}

// codeUnit reads \uXXXX, or returns -1.
func codeUnit(text []byte) rune {
	if len(text) < 6 || text[0] != '\\' || text[1] != 'u' {
		return -1
	}
	var unit [2]byte
	if _, err := hex.Decode(unit[:], text[2:6]); err != nil {
		return -1
	}
	return rune(be.Uint16(unit[:]))
}

// raw checks a value of any type, and returns it as it was written.
func (s *jsonScanner) raw() string {
	s.peek()
	start := s.at
	s.skip(0)
	return view(s.text[start:s.at])
}

func (s *jsonScanner) skip(depth int) {
	if depth > maxJSONDepth {
		s.fail("values are nested more than %d deep", maxJSONDepth)
	}
	switch s.peek() {
	case '"':
		s.string(false)
	case '{':
		for more := s.enter('{', '}'); more; more = s.more('}') {
			s.string(false)
			s.expect(':')
			s.skip(depth + 1)
		}
	case '[':
		for more := s.enter('[', ']'); more; more = s.more(']') {
			s.skip(depth + 1)
		}
	case 't':
		s.skipWord("true")
	case 'f':
		s.skipWord("false")
	case 'n':
		s.skipWord("null")
	default:
		s.skipNumber()
	}
}

func (s *jsonScanner) skipWord(word string) {
	if end := s.at + len(word); end <= len(s.text) && view(s.text[s.at:end]) == word {
		s.at = end
		return
	}
	s.unexpected(word)
}

func (s *jsonScanner) skipNumber() {
	s.accept('-')
	if !s.accept('0') {
		s.skipDigits()
	}
	if s.accept('.') {
		s.skipDigits()
	}
	if s.accept('e') || s.accept('E') {
		if !s.accept('+') {
			s.accept('-')
		}
		s.skipDigits()
	}
}

func (s *jsonScanner) skipDigits() {
	start := s.at
	for s.at < len(s.text) && s.text[s.at]-'0' <= 9 {
		s.at++
	}
	if s.at == start {
		s.unexpected("a value or a digit")
	}
}

// accept is take within a token, where there is no white space.
func (s *jsonScanner) accept(b byte) bool {
	found := s.at < len(s.text) && s.text[s.at] == b
	if found {
		s.at++
	}
	return found
}
