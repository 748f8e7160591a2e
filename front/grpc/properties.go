package grpcfront

import (
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	v2 "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/keelmq/keelmq/message"
)

// What gRPC has as a message's fields is stored as the properties that remoting clients know.

const (
	propertyBornHost     = "__BORNHOST"
	propertyTraceContext = "TRACE_CONTEXT"
)

// isReserved reports whether a property is the broker's or a client library's. A producer cannot set one, and no consumer sees one.
func isReserved(name string) bool {
	switch name {
	case message.PropertyTags, message.PropertyKeys, message.PropertyUniqueKey, message.PropertyCluster, message.PropertyRegion,
		message.PropertyTraceOn, message.PropertyDelayLevel, message.PropertyTimerDelaySec, message.PropertyTimerDelayMs,
		message.PropertyTimerDeliverMs, message.PropertyTransaction, message.PropertyProducerGroup, message.PropertyCheckImmunity,
		message.PropertyCheckTimes, message.PropertyRealTopic, message.PropertyRealQueue, message.PropertyRetryTopic,
		message.PropertyOriginID, message.PropertyReplyToClient, message.PropertyPushReplyTime, message.PropertyMessageGroup,
		message.PropertyPriority, propertyBornHost, propertyTraceContext, message.PropertyExactKeys,
		"WAIT", "RECONSUME_TIME", "MAX_RECONSUME_TIMES", "CONSUME_START_TIME", "MIN_OFFSET", "MAX_OFFSET", "POP_CK", "1ST_POP_TIME", "__LITE_TOPIC":
		return true
	}
	return false
}

// propertyWriter builds properties, and remembers the first that cannot be stored.
type propertyWriter struct {
	message.PropertiesBuilder
	err error
}

// set takes the code with which to refuse the property.
func (w *propertyWriter) set(name, value string, code v2.Code) {
	if w.err == nil && (name == "" || !message.IsPropertyText(name) || !message.IsPropertyText(value)) {
		w.err = refuse(code, "property %.60q has no name, or holds the byte 0x01 or 0x02", name)
	}
	w.Add(name, value)
}

func (w *propertyWriter) setUnlessEmpty(name, value string, code v2.Code) {
	if value != "" {
		w.set(name, value, code)
	}
}

// storedProperties returns those of a message that is sent.
func storedProperties(m *v2.Message) (message.Properties, error) {
	system := m.SystemProperties
	switch {
	case system.GetMessageId() == "":
		return "", refuse(v2.Code_ILLEGAL_MESSAGE_ID, "the message has no ID")
	case strings.Contains(system.GetTag(), "|"):
		return "", refuse(v2.Code_ILLEGAL_MESSAGE_TAG, "the tag %.60q holds a |, so no filter could name it", system.GetTag())
	case slices.Contains(system.Keys, ""):
		return "", refuse(v2.Code_ILLEGAL_MESSAGE_KEY, "a key is empty")
	case system.GetPriority() < 0:
		return "", refuse(v2.Code_BAD_REQUEST, "the priority is negative")
	case system.DeliveryTimestamp != nil && !system.DeliveryTimestamp.IsValid():
		return "", refuse(v2.Code_ILLEGAL_DELIVERY_TIME, "the delivery time is no valid timestamp")
	}
	var w propertyWriter
	for name, value := range m.UserProperties {
		if isReserved(name) {
			return "", refuse(v2.Code_ILLEGAL_MESSAGE_PROPERTY_KEY, "the property name %s is reserved", name)
		}
		w.set(name, value, v2.Code_ILLEGAL_MESSAGE_PROPERTY_KEY)
	}
	w.set(message.PropertyUniqueKey, system.MessageId, v2.Code_ILLEGAL_MESSAGE_ID)
	w.setUnlessEmpty(message.PropertyTags, system.GetTag(), v2.Code_ILLEGAL_MESSAGE_TAG)
	w.setUnlessEmpty(message.PropertyMessageGroup, system.GetMessageGroup(), v2.Code_ILLEGAL_MESSAGE_GROUP)
	w.setUnlessEmpty(propertyBornHost, system.BornHost, v2.Code_BAD_REQUEST)
	w.setUnlessEmpty(propertyTraceContext, system.GetTraceContext(), v2.Code_BAD_REQUEST)
	keys := strings.Join(system.Keys, " ")
	w.setUnlessEmpty(message.PropertyKeys, keys, v2.Code_ILLEGAL_MESSAGE_KEY)
	if strings.Count(keys, " ") > max(len(system.Keys)-1, 0) {
		exact, _ := json.Marshal(system.Keys) // text cannot fail
		w.Add(message.PropertyExactKeys, string(exact))
	}
	if system.Priority != nil {
		w.Add(message.PropertyPriority, strconv.Itoa(int(*system.Priority)))
	}
	if due := system.DeliveryTimestamp; due != nil { // rounded up, since nothing may be early
		w.Add(message.PropertyTimerDeliverMs, strconv.FormatInt(due.AsTime().Add(time.Millisecond-1).UnixMilli(), 10))
	}
	if system.MessageType == v2.MessageType_TRANSACTION {
		w.Add(message.PropertyTransaction, "true")
		w.Add(message.PropertyProducerGroup, producerGroup(m.Topic.GetName()))
		if wait := system.OrphanedTransactionRecoveryDuration.AsDuration(); wait > 0 {
			w.Add(message.PropertyCheckImmunity, strconv.Itoa(int(math.Ceil(wait.Seconds()))))
		}
	}
	return w.Properties(), w.err
}

// readProperties gives a message the fields that its stored properties stand for.
func readProperties(m *v2.Message, properties message.Properties) {
	if !utf8.ValidString(string(properties)) { // format 1 took such, and protobuf cannot carry them
		properties = message.Properties(strings.ToValidUTF8(string(properties), "\uFFFD"))
	}
	system := m.SystemProperties
	for name, value := range properties.All() {
		if !isReserved(name) {
			if m.UserProperties == nil {
				m.UserProperties = map[string]string{}
			}
			m.UserProperties[name] = value
		} else if value != "" {
			readSystemProperty(system, name, value)
		}
	}
	system.Keys = properties.Keys()
}

func readSystemProperty(system *v2.SystemProperties, name, value string) {
	switch name {
	case message.PropertyUniqueKey:
		system.MessageId = value
	case message.PropertyTags:
		system.Tag = new(value)
	case message.PropertyMessageGroup:
		system.MessageGroup = new(value)
	case propertyBornHost:
		system.BornHost = value
	case propertyTraceContext:
		system.TraceContext = new(value)
	case message.PropertyPriority:
		if priority, err := strconv.ParseInt(value, 10, 32); err == nil {
			system.Priority = new(int32(priority))
		}
	case message.PropertyTimerDeliverMs:
		if ms, err := strconv.ParseInt(value, 10, 64); err == nil {
			system.DeliveryTimestamp = timestampOf(ms)
		}
	case message.PropertyTransaction:
		if strings.EqualFold(value, "true") {
			system.MessageType = v2.MessageType_TRANSACTION
		}
	}
}

// timestampOf stays within the years that clients accept, whatever a producer has sent.
func timestampOf(ms int64) *timestamppb.Timestamp {
	const endOfYear9999 = 253402300799999
	return timestamppb.New(time.UnixMilli(min(max(ms, 0), endOfYear9999)))
}

// typeOf returns the type that a message's fields give it.
func typeOf(system *v2.SystemProperties) v2.MessageType {
	switch {
	case system.MessageType == v2.MessageType_TRANSACTION:
		return v2.MessageType_TRANSACTION
	case system.DeliveryTimestamp != nil:
		return v2.MessageType_DELAY
	case system.GetMessageGroup() != "":
		return v2.MessageType_FIFO
	case system.Priority != nil:
		return v2.MessageType_PRIORITY
	}
	return v2.MessageType_NORMAL
}
