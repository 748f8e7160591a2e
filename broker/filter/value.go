package filter

import (
	"cmp"
	"strconv"
	"strings"
)

type valueKind uint8

const (
	null valueKind = iota
	// failure is a property that is not the number it is compared as. Unlike NULL,
	// it spoils all of the expression, whatever surrounds it.
	failure
	text
	boolean // in integer, as 0 or 1
	integer
	decimal
)

// value is what a term gives for one message. The zero value is NULL.
type value struct {
	kind    valueKind
	integer int64
	decimal float64
	text    string
}

func truth(b bool) value {
	if b {
		return value{kind: boolean, integer: 1}
	}
	return value{kind: boolean}
}

func (v value) is(b bool) bool { return v.kind == boolean && (v.integer != 0) == b }
func (v value) isNumber() bool { return v.kind == integer || v.kind == decimal }

func (v value) negated() value {
	if !v.isNumber() && v.kind != failure {
		return value{}
	}
	return value{kind: v.kind, integer: -v.integer, decimal: -v.decimal}
}

// as converts text to the kind of what it is compared with, and an integer to a decimal.
func (v value) as(kind valueKind) value {
	var err error
	switch {
	case v.kind == integer && kind == decimal:
		return value{kind: decimal, decimal: float64(v.integer)}
	case v.kind != text || kind == text:
		return v
	case kind == boolean:
		return truth(strings.EqualFold(v.text, "true"))
	case kind == integer && looksNumeric(v.text, false):
		v.integer, err = strconv.ParseInt(v.text, 10, 64)
	case kind == decimal && looksNumeric(strings.TrimSpace(v.text), true):
		v.decimal, err = strconv.ParseFloat(strings.TrimSpace(v.text), 64)
	default:
		kind = failure
	}
	if v.kind = kind; err != nil {
		v.kind = failure
	}
	return v
}

// looksNumeric keeps ordinary text from strconv, whose errors allocate, and which
// would take "inf" and "nan" for numbers.
func looksNumeric(s string, fraction bool) bool {
	points, last := 0, byte('e')
	for i := range len(s) {
		switch c := s[i]; {
		case '0' <= c && c <= '9', (c == '+' || c == '-') && last == 'e':
		case fraction && c == '.' && points == 0:
			points++
		case !fraction || i == 0 || c|0x20 != 'e':
			return false
		}
		last = s[i] | 0x20
	}
	return s != ""
}

// order reports whether comparing a with b gives a result within accepted.
func order(a, b value, accepted [2]int) value {
	if a.kind == text && b.kind == text {
		a = a.as(decimal)
	}
	if a.kind > failure && b.kind > failure {
		a, b = a.as(b.kind), b.as(a.kind)
	}
	switch {
	case a.kind <= failure:
		return a
	case b.kind <= failure:
		return b
	}
	result := cmp.Or(cmp.Compare(a.integer, b.integer), cmp.Compare(a.decimal, b.decimal))
	return truth(a.kind == b.kind && accepted[0] <= result && result <= accepted[1])
}
