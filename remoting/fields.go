package remoting

import (
	"strconv"

	"github.com/keelmq/keelmq/message"
)

// Field is one entry of a header's extFields.
type Field struct{ Key, Value string }

// Text makes a Field.
func Text(key, value string) Field { return Field{key, value} }

// Number makes a Field of an integer.
func Number[N ~int | ~int32 | ~int64](key string, value N) Field {
	return Field{key, strconv.FormatInt(int64(value), 10)}
}

// Fields is a header's extFields, in wire order.
type Fields []Field

// Get returns a field's value, or "" if it is absent. Clients use the two
// interchangeably.
func (fields Fields) Get(key string) string {
	for i := range fields {
		// A send's keys are all of one byte, which this compares without a call.
		if k := fields[i].Key; len(k) == len(key) && (k == "" || k[0] == key[0] && (len(k) == 1 || k == key)) {
			return fields[i].Value
		}
	}
	return ""
}

// FieldReader reads typed values and remembers the first fault, so that a whole
// header needs one check.
type FieldReader struct {
	Fields Fields
	// Err is an *Error with code InvalidParameter that names the field.
	Err error
}

// Reader returns a FieldReader over c's fields.
func (c *Command) Reader() FieldReader { return FieldReader{Fields: c.Fields} }

// Text returns a required field.
func (r *FieldReader) Text(key string) string {
	value := r.Fields.Get(key)
	if value == "" && r.Err == nil {
		r.Err = message.Errorf(message.Invalid, "header field %q is missing", key)
	}
	return value
}

// Int64 returns a required integer field.
func (r *FieldReader) Int64(key string) int64 { return r.parse(key, r.Text(key), 64, 0) }

// Int32 returns a required integer field.
func (r *FieldReader) Int32(key string) int32 { return int32(r.parse(key, r.Text(key), 32, 0)) }

// Int64Or returns an optional integer field.
func (r *FieldReader) Int64Or(key string, absent int64) int64 {
	return r.parse(key, r.Fields.Get(key), 64, absent)
}

// Int32Or returns an optional integer field.
func (r *FieldReader) Int32Or(key string, absent int32) int32 {
	return int32(r.parse(key, r.Fields.Get(key), 32, int64(absent)))
}

func (r *FieldReader) parse(key, text string, bits int, absent int64) int64 {
	if text == "" {
		return absent
	}
	if len(text) == 1 && text[0]-'0' <= 9 { // as most are
		return int64(text[0] - '0')
	}
	n, err := strconv.ParseInt(text, 10, bits)
	if err != nil && r.Err == nil {
		r.Err = message.Errorf(message.Invalid, "header field %q is not a %d-bit integer: %.40q", key, bits, text)
	}
	return n
}
