package message

import (
	"encoding/json"
	"iter"
	"slices"
	"strings"
	"unicode/utf8"
)

// Names of the properties that brokers and clients act on.
const (
	PropertyTags           = "TAGS"
	PropertyKeys           = "KEYS"
	PropertyExactKeys      = "__EXACT_KEYS"
	PropertyUniqueKey      = "UNIQ_KEY"
	PropertyCluster        = "CLUSTER"
	PropertyRegion         = "MSG_REGION"
	PropertyTraceOn        = "TRACE_ON"
	PropertyDelayLevel     = "DELAY"
	PropertyTimerDelaySec  = "TIMER_DELAY_SEC"
	PropertyTimerDelayMs   = "TIMER_DELAY_MS"
	PropertyTimerDeliverMs = "TIMER_DELIVER_MS"
	PropertyTransaction    = "TRAN_MSG"
	PropertyProducerGroup  = "PGROUP"
	PropertyCheckImmunity  = "CHECK_IMMUNITY_TIME_IN_SECONDS"
	PropertyCheckTimes     = "TRANSACTION_CHECK_TIMES"
	PropertyRealTopic      = "REAL_TOPIC"
	PropertyRealQueue      = "REAL_QID"
	PropertyRetryTopic     = "RETRY_TOPIC"
	PropertyOriginID       = "ORIGIN_MESSAGE_ID"
	PropertyReplyToClient  = "REPLY_TO_CLIENT"
	PropertyPushReplyTime  = "PUSH_REPLY_TIME"
)

const (
	nameEnd  = "\x01"
	valueEnd = "\x02"
)

// Properties is a message's properties in their wire form: name, 0x01, value,
// 0x02, repeated, with no escaping. Of two with one name, the later counts.
type Properties string

// All yields each name and value in order.
func (p Properties) All() iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for rest := string(p); rest != ""; {
			var pair string
			pair, rest, _ = cut(rest, valueEnd[0])
			if name, value, ok := cut(pair, nameEnd[0]); ok && !yield(name, value) {
				return
			}
		}
	}
}

// cut is strings.Cut for one byte, in half the time.
func cut(s string, separator byte) (before, after string, found bool) {
	if i := strings.IndexByte(s, separator); i >= 0 {
		return s[:i], s[i+1:], true
	}
	return s, "", false
}

// Get returns a property's value, or "" if it is absent.
func (p Properties) Get(name string) (value string) {
	for n, v := range p.All() {
		if n == name {
			value = v
		}
	}
	return value
}

// Join returns p followed by later, whose values win.
func (p Properties) Join(later Properties) Properties {
	if p == "" || strings.HasSuffix(string(p), valueEnd) {
		return p + later
	}
	return p + valueEnd + later
}

// With returns p with a property added. Name and value must be PropertyText.
func (p Properties) With(name, value string) Properties {
	return p.Join(Properties(name + nameEnd + value + valueEnd))
}

// Without returns p with the named properties removed.
func (p Properties) Without(names ...string) Properties {
	var kept strings.Builder
	for name, value := range p.All() {
		if !slices.Contains(names, name) {
			kept.WriteString(name + nameEnd + value + valueEnd)
		}
	}
	return Properties(kept.String())
}

// Check calls visit with each name, and refuses properties that some client would read
// differently from how they were set. An empty value is no fault: it stands for none.
func (p Properties) Check(visit func(name string) error) error {
	if !utf8.ValidString(string(p)) {
		return Errorf(Illegal, "the properties are not UTF-8")
	}
	for rest := string(p); rest != ""; {
		var pair string
		pair, rest, _ = cut(rest, valueEnd[0])
		if pair == "" {
			continue
		}
		name, value, paired := cut(pair, nameEnd[0])
		if !paired || name == "" || strings.IndexByte(value, nameEnd[0]) >= 0 {
			return Errorf(Illegal, "the properties are malformed at %.60q: each needs a name, and none can hold the bytes 0x01 and 0x02", pair)
		}
		if err := visit(name); err != nil {
			return err
		}
	}
	return nil
}

// IsPropertyText reports whether s can be a name or a value: the wire form has
// no way to carry its own separators.
func IsPropertyText(s string) bool { return !strings.ContainsAny(s, nameEnd+valueEnd) }

// Keys returns the message's keys. PropertyKeys has them between spaces, so if one
// holds a space, PropertyExactKeys has them all in JSON as well.
func (p Properties) Keys() (keys []string) {
	joined, exact := p.Get(PropertyKeys), p.Get(PropertyExactKeys)
	// A client that sends a message on with other keys leaves the exact ones as they were.
	if exact != "" && json.Unmarshal([]byte(exact), &keys) == nil && strings.Join(keys, " ") == joined {
		return keys
	}
	return strings.FieldsFunc(joined, func(r rune) bool { return r == ' ' })
}
