package remoting

import (
	"math"
	"strconv"
	"unicode/utf8"
)

func appendJSONHeader(dst []byte, c *Command) []byte {
	dst = strconv.AppendInt(append(dst, `{"code":`...), int64(c.Code), 10)
	if len(c.Fields) > 0 {
		dst = append(dst, `,"extFields":{`...)
		for _, f := range c.Fields {
			dst = append(appendJSONString(dst, f.Key), ':')
			dst = append(appendJSONString(dst, f.Value), ',')
		}
		dst[len(dst)-1] = '}'
	}
	dst = strconv.AppendInt(append(dst, `,"flag":`...), int64(c.Flag), 10)
	dst = append(append(dst, `,"language":"`...), c.Language.String()...)
	dst = strconv.AppendInt(append(dst, `","opaque":`...), int64(c.Opaque), 10)
	if c.Remark != "" {
		dst = appendJSONString(append(dst, `,"remark":`...), c.Remark)
	}
	dst = strconv.AppendInt(append(dst, `,"version":`...), int64(c.Version), 10)
	return append(dst, '}')
}

// isPlain marks the bytes that stand for themselves in a JSON string, whatever follows them.
var isPlain = func() (plain [256]bool) {
	for b := ' '; b < utf8.RuneSelf; b++ {
		plain[b] = b != '"' && b != '\\'
	}
	return plain
}()

// appendJSONString is what encoding/json does for a string, without its allocation.
func appendJSONString(dst []byte, s string) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	for {
		plain := 0
		for plain < len(s) && isPlain[s[plain]] {
			plain++
		}
		dst, s = append(dst, s[:plain]...), s[plain:]
		if s == "" {
			return append(dst, '"')
		}
		r, size := utf8.DecodeRuneInString(s)
		s = s[size:]
		switch {
		case r < ' ':
			dst = append(dst, '\\', 'u', '0', '0', hex[r>>4], hex[r&0xF])
		case r < utf8.RuneSelf:
			dst = append(dst, '\\', byte(r))
		default: // a byte that is not UTF-8 becomes U+FFFD
			dst = utf8.AppendRune(dst, r)
		}
	}
}

// decodeJSONHeader overwrites header with the unescaped strings, to which c then points.
func decodeJSONHeader(header []byte, c *Command) error {
	s := jsonScanner{text: header}
	c.Code = -1
	for more := s.enter('{', '}'); more; more = s.more('}') {
		switch name := s.name(); name {
		case "code":
			c.Code = Code(s.integer(name, math.MaxInt32))
		case "version":
			c.Version = s.integer(name, math.MaxInt16)
		case "opaque":
			c.Opaque = s.integer(name, math.MaxInt32)
		case "flag":
			c.Flag = s.integer(name, math.MaxInt32)
		case "language":
			c.Language = parseLanguage(s.stringOrNothing())
		case "remark":
			c.Remark = s.stringOrNothing()
		case "extFields":
			c.Fields = s.fields()
		default:
			s.raw()
		}
	}
	if s.peek(); s.at < len(header) {
		s.unexpected("the end")
	}
	if c.Code < 0 {
		s.fail("it has no code")
	}
	return s.err
}

func (s *jsonScanner) integer(name string, limit int) int32 {
	n, err := strconv.Atoi(s.raw())
	if err != nil || n > limit || n < -limit-1 {
		s.fail("%s is not an integer of at most %d", name, limit)
	}
	return int32(n)
}

// stringOrNothing takes a value of another type for an empty string.
func (s *jsonScanner) stringOrNothing() string {
	if s.peek() == '"' {
		return s.string(true)
	}
	s.raw()
	return ""
}

// fields takes a value that is no object for no fields, and leaves out those that are null.
func (s *jsonScanner) fields() Fields {
	if s.peek() != '{' {
		s.raw()
		return nil
	}
	var room [16]Field
	found := room[:0]
	for more := s.enter('{', '}'); more; more = s.more('}') {
		key := s.name()
		if s.peek() == '"' {
			found = append(found, Field{key, s.string(true)})
		} else if value := s.raw(); value != "null" { // the C++ client writes numbers bare
			found = append(found, Field{key, value})
		}
		if len(key) > maxKeySize {
			s.fail("a field's name is longer than %d bytes", maxKeySize)
		}
		if len(found) > MaxFields {
			s.fail("more than %d fields", MaxFields)
		}
	}
	if len(found) == 0 {
		return nil
	}
	fields := make(Fields, len(found))
	copy(fields, found)
	return fields
}
