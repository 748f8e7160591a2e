package filter

import (
	"cmp"
	"math"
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

// as converts text to a boolean or a number, if that is what it is compared with.
func (v value) as(kind valueKind) value {
	switch {
	case v.kind != text || kind == text:
		return v
	case kind == boolean:
		return truth(strings.EqualFold(v.text, "true"))
	}
	return parseNumber(strings.TrimSpace(v.text))
}

// parseNumber keeps a whole number exact. Its own form decides, and not that of
// the other side, so that 10.5 can be compared with 10.
func parseNumber(s string) value {
	if looksNumeric(s, false) {
		if n, err := strconv.ParseInt(s, 10, 64); err == nil {
			return value{kind: integer, integer: n}
		}
	}
	if looksNumeric(s, true) {
		if f, err := strconv.ParseFloat(s, 64); err == nil {
			return value{kind: decimal, decimal: f}
		}
	}
	return value{kind: failure}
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
	if a.kind != b.kind && (!a.isNumber() || !b.isNumber()) {
		return truth(false)
	}
	result := compare(a, b)
	return truth(accepted[0] <= result && result <= accepted[1])
}

// compare orders two numbers, or two booleans, without rounding either.
func compare(a, b value) int {
	switch {
	case a.kind == b.kind:
		return cmp.Or(cmp.Compare(a.integer, b.integer), cmp.Compare(a.decimal, b.decimal))
	case a.kind == decimal:
		return -compare(b, a)
	case b.decimal >= math.MaxInt64: // as a decimal, that is one above it
		return -1
	}
	return cmp.Or(cmp.Compare(float64(a.integer), b.decimal), cmp.Compare(a.integer, int64(b.decimal)))
}
