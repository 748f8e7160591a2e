package filter

import (
	"strings"

	"github.com/keelmq/keelmq/message"
)

// evaluator gives a term's value for a message.
type evaluator func(message.Properties) value

// property searches for the name, which is several times quicker than splitting
// the properties. An empty value is NULL: Java clients never see one.
func property(name string) evaluator {
	needle := name + "\x01"
	return func(properties message.Properties) (v value) {
		for from := 0; ; {
			i := strings.Index(string(properties[from:]), needle)
			if i < 0 {
				return v
			}
			start := from + i
			if from = start + len(needle); start > 0 && properties[start-1] != '\x02' {
				continue
			}
			v = value{}
			if s, _, _ := strings.Cut(string(properties[from:]), "\x02"); s != "" {
				v = value{kind: text, text: s}
			}
		}
	}
}

// junction is OR if decisive is true, and else AND.
func junction(items []evaluator, decisive bool) evaluator {
	return func(properties message.Properties) value {
		result := truth(!decisive)
		for _, item := range items {
			switch v := item(properties); {
			case v.kind == failure || v.is(decisive):
				return v
			case v.kind == null:
				result = v
			}
		}
		return result
	}
}

func notIf(negated bool, condition evaluator) evaluator {
	if !negated {
		return condition
	}
	return func(properties message.Properties) value {
		v := condition(properties)
		if v.kind == boolean {
			v.integer ^= 1
		}
		return v
	}
}

func isNull(subject evaluator) evaluator {
	return func(properties message.Properties) value {
		v := subject(properties)
		if v.kind == failure {
			return v
		}
		return truth(v.kind == null)
	}
}

// equal follows RocketMQ where the right side is NULL: that equals NULL, and
// differs from all else.
func equal(left, right evaluator) evaluator {
	return func(properties message.Properties) value {
		switch a, b := left(properties), right(properties); {
		case a.kind == text && b.kind == text:
			return truth(a.text == b.text)
		case b.kind == failure:
			return b
		case b.kind == null && a.kind != failure:
			return truth(a.kind == null)
		default:
			return order(a, b, [2]int{0, 0})
		}
	}
}

func ordered(left, right evaluator, accepted [2]int) evaluator {
	return func(properties message.Properties) value {
		return order(left(properties), right(properties), accepted)
	}
}

// between evaluates its subject once, or nesting would double the work at each level.
func between(subject, low, high evaluator) evaluator {
	return func(properties message.Properties) value {
		v := subject(properties)
		above := order(v, low(properties), [2]int{0, 1})
		if above.kind == failure || above.is(false) {
			return above
		}
		if below := order(v, high(properties), [2]int{-1, 0}); !below.is(true) {
			return below
		}
		return above
	}
}

// textTest applies a test to a subject that is text. Any other gives otherwise.
func textTest(subject evaluator, otherwise value, test func(string) bool) evaluator {
	return func(properties message.Properties) value {
		switch v := subject(properties); v.kind {
		case text:
			return truth(test(v.text))
		case failure:
			return v
		}
		return otherwise
	}
}
