package filter

import (
	"regexp"
	"slices"
	"strings"
)

// tokenKind is a keyword in upper case, a symbol, or one of the constants below.
type tokenKind string

const (
	endToken    tokenKind = "the end"
	nameToken   tokenKind = "a name"
	stringToken tokenKind = "a quoted string"
	numberToken tokenKind = "a number"
)

type token struct {
	kind tokenKind
	text string
	at   int // byte offset
}

var (
	keywords = []tokenKind{"AND", "OR", "NOT", "BETWEEN", "IN", "IS", "NULL", "TRUE", "FALSE", "CONTAINS", "STARTSWITH", "ENDSWITH"}

	blanks       = regexp.MustCompile(`^(?:\s|--[^\r\n]*|(?s:/\*.*?\*/))*`)
	tokenPattern = regexp.MustCompile(`^(?:[A-Za-z_$][\w$]*|'(?:[^']|'')*'|\d+[lL]|(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?|<[>=]?|>=?|[=(),+-])`)
)

// advance returns the current token and reads the next.
func (p *parser) advance() token {
	current := p.token
	at := current.at + len(current.text)
	at += len(blanks.FindString(p.source[at:]))
	rest := p.source[at:]
	text := tokenPattern.FindString(rest)
	p.token = token{kind: tokenKind(strings.ToUpper(text)), text: text, at: at}
	switch {
	case rest == "":
		p.token.kind = endToken
	case text == "":
		p.fail(at, "%s", whyNoToken(rest))
	case text[0] == '\'':
		p.token.kind = stringToken
	case strings.Contains("0123456789.", text[:1]):
		p.token.kind = numberToken
	case !strings.Contains("<>=(),+-", text[:1]) && !slices.Contains(keywords, p.token.kind):
		p.token.kind = nameToken
	}
	return current
}

func whyNoToken(rest string) string {
	switch {
	case rest[0] == '\'':
		return "the string is not closed"
	case rest[0] == '"':
		return "strings take single quotes"
	case strings.HasPrefix(rest, "/*"):
		return "the comment is not closed"
	case strings.HasPrefix(rest, "!="):
		return "write <> for !="
	}
	return "unexpected " + quote(string([]rune(rest)[:1]))
}
