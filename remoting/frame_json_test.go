package remoting

import (
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/keelmq/keelmq/message"
)

// eachMember visits the members of a valid JSON object in order, by the standard library.
func eachMember(t require.TestingT, object []byte, visit func(name string, value jsontext.Value)) {
	in := jsontext.NewDecoder(bytes.NewReader(object), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	_, err := in.ReadToken()
	require.NoError(t, err)
	for in.PeekKind() != '}' {
		token, err := in.ReadToken()
		require.NoError(t, err)
		name := token.String()
		value, err := in.ReadValue()
		require.NoError(t, err)
		visit(name, value)
	}
}

// referenceHeader says what a header means, by the standard library.
func referenceHeader(t require.TestingT, header []byte) (c Command, ok bool) {
	if !json.Valid(header) || bytes.TrimSpace(header)[0] != '{' {
		return c, false
	}
	c.Code, ok = -1, true
	integer := func(value jsontext.Value, bits int) int32 {
		n, err := strconv.ParseInt(string(value), 10, bits)
		ok = ok && err == nil
		return int32(n)
	}
	text := func(value jsontext.Value) (s string) {
		if value.Kind() == '"' {
			require.NoError(t, json.Unmarshal(value, &s))
		}
		return s
	}
	field := func(name string, value jsontext.Value) {
		if value.Kind() == '"' {
			c.Fields = append(c.Fields, Field{name, text(value)})
		} else if value.Kind() != 'n' {
			c.Fields = append(c.Fields, Field{name, string(value)})
		}
		ok = ok && len(name) <= math.MaxInt16 && len(c.Fields) <= MaxFields
	}
	eachMember(t, header, func(name string, value jsontext.Value) {
		switch name {
		case "code":
			c.Code = Code(integer(value, 32))
		case "version":
			c.Version = integer(value, 16)
		case "opaque":
			c.Opaque = integer(value, 32)
		case "flag":
			c.Flag = integer(value, 32)
		case "language":
			c.Language = parseLanguage(text(value))
		case "remark":
			c.Remark = text(value)
		case "extFields":
			c.Fields = nil
			if value.Kind() == '{' {
				eachMember(t, value, field)
			}
		}
	})
	return c, ok && c.Code >= 0
}

// checkAgainstReference requires that both read a header alike, and that the reference reads what we write.
func checkAgainstReference(t require.TestingT, header []byte) {
	var got Command
	err := decodeJSONHeader(slices.Clone(header), &got)
	want, ok := referenceHeader(t, header)
	switch {
	case err != nil:
		require.ErrorIs(t, err, message.ErrMalformed)
		deep := bytes.Count(header, []byte("["))+bytes.Count(header, []byte("{")) > maxJSONDepth
		require.True(t, !ok || deep || !utf8.Valid(header), "refused %q: %v", header, err)
	case !ok: // the one liberty: control characters in strings
		blanked := slices.Clone(header)
		for i, b := range blanked {
			if b < ' ' {
				blanked[i] = ' '
			}
		}
		_, ok = referenceHeader(t, blanked)
		require.True(t, ok || !utf8.Valid(header), "accepted %q", header)
	case utf8.Valid(header):
		require.Equal(t, want, got, "%q", header)
	}

	// As a string, any bytes must be written as encoding/json means them.
	var written, meant string
	require.NoError(t, json.Unmarshal(appendJSONString(nil, string(header)), &written))
	require.NoError(t, json.Unmarshal(Marshal(string(header)), &meant))
	require.Equal(t, meant, written)
}

var sampleHeaders = []string{
	string(appendJSONHeader(nil, javaSend())),
	`{"code":10,"extFields":{"a":-1.5e+3,"b":null,"c":[true,{"d\n":"\ud83d\ude00"},false],"":""},"language":"CPP","x":{}}`,
	" {\n\t\"co\\u0064e\" : 0 , \"remark\" : \"\\\"\\\\\\/\\b\\f\\n\\r\\t é\\u00E9\" , \"extFields\" : { } , \"flag\" : -0 }\r\n",
	`{"code":1,"remark":"\ud83d \ude00 \ud83d\ud83d\ude00\ud83d\u0041","opaque":-2147483648,"version":32767}`,
	`{"code":1,"extFields":{"a":"1","a":"2"},"extFields":null,"remark":null,"language":7,"code":2}`,
}

func TestJSONHeadersMeanWhatTheStandardLibrarySays(t *testing.T) {
	pieces := strings.Split(`{ } [ ] " \ : , - + . 0 9 e E u _ \u \ud83d null true é`+" \x00 \x01 \n \xff", " ")
	rapid.Check(t, func(t *rapid.T) {
		header := rapid.SampledFrom(sampleHeaders).Draw(t, "header")
		checkAgainstReference(t, []byte(header))
		for range 20 {
			at := rapid.IntRange(0, len(header)).Draw(t, "at")
			end := min(at+rapid.SampledFrom([]int{0, 1, 2, len(header)}).Draw(t, "cut"), len(header))
			checkAgainstReference(t, []byte(header[:at]+rapid.SampledFrom(pieces).Draw(t, "piece")+header[end:]))
		}
	})
}

func TestJSONHeaderLimits(t *testing.T) {
	nested := func(depth int) string { return `"x":` + strings.Repeat("[", depth) + "1" + strings.Repeat("]", depth) }
	fields := func(count int) string { return `"extFields":{` + strings.Repeat(`"a":1,`, count-1) + `"a":1}` }
	for member, want := range map[string]error{
		nested(maxJSONDepth): nil, nested(maxJSONDepth + 1): message.ErrMalformed,
		fields(MaxFields): nil, fields(MaxFields + 1): message.ErrMalformed,
		"\"remark\":\"TAGS\x01unescaped\x02\"": nil,
	} {
		require.ErrorIs(t, decodeJSONHeader([]byte(`{"code":1,`+member+`}`), new(Command)), want, member)
	}
}
