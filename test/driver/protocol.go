package driver

// Request is one line to a driver program. Op picks the fields that count.
type Request struct {
	ID int64  `json:"id"`
	Op string `json:"op"`
	// Client is the ID of the request that opened the client that this request is for.
	Client int64 `json:"client"`

	Config   Config    `json:"config"`
	Mode     SendMode  `json:"mode"`
	Messages []Message `json:"messages"`
	Queue    Queue     `json:"queue"`
	Topic    string    `json:"topic"`
	Group    string    `json:"group"`
	Addr     string    `json:"addr"`
	Offset   int64     `json:"offset"`
	Count    int       `json:"count"`
	Millis   int64     `json:"millis"`
	// Handle is a receipt's RecallHandle, or the MessageID of a delivery that a simple consumer holds.
	Handle string `json:"handle"`
}

// Reply is one line from a driver program: the answer to request ID or, with Event set, news from the
// consumer that request ID opened.
type Reply struct {
	ID    int64  `json:"id"`
	Event string `json:"event"`
	Error string `json:"error"`

	Receipt    Receipt         `json:"receipt"`
	Deliveries []Delivery      `json:"deliveries"`
	Queues     []Queue         `json:"queues"`
	Topics     []string        `json:"topics"`
	Progress   []QueueProgress `json:"progress"`
	Status     PullStatus      `json:"status"`
	Offset     int64           `json:"offset"`
	Min        int64           `json:"min"`
	Max        int64           `json:"max"`
	Library    string          `json:"library"`
}

// Events.
const (
	Delivered = "delivered"
	Assigned  = "assigned"
)

// Config describes a client. What it leaves out stays at the library's default.
type Config struct {
	NameServers []string `json:"nameServers"`
	// Endpoint takes the place of NameServers for a gRPC client.
	Endpoint string `json:"endpoint"`
	Group    string `json:"group"`
	// Topic and Tags are a consumer's or reader's subscription. Empty Tags means all.
	Topic string `json:"topic"`
	Tags  string `json:"tags"`
	// FromFirst starts a new group at the first offset.
	FromFirst bool `json:"fromFirst"`
	// SendTimeoutMillis is for producers. For a gRPC client, it is the timeout of every request.
	SendTimeoutMillis int `json:"sendTimeoutMillis"`
	// AccessKey and SecretKey, if set, sign every request.
	AccessKey string `json:"accessKey"`
	SecretKey string `json:"secretKey"`
	// TLS encrypts every connection. The libraries accept any certificate. Go needs the flavor GoTLS.
	TLS bool `json:"tls"`
	// VIP turns the VIP channel on, for Java. In 4.4.0 it is on anyway.
	VIP bool `json:"vip"`
	// NamespaceV2 is for Java 5.
	NamespaceV2 string `json:"namespaceV2"`
	// Instance, for Java, replaces the unique name that a client has in its ID.
	Instance string `json:"instance"`
	// App is for an App.
	App AppConfig `json:"app"`
}

// SendMode picks the producer's call.
type SendMode string

// Send modes.
const (
	Sync   SendMode = "sync"
	Async  SendMode = "async"
	OneWay SendMode = "oneway"
	Batch  SendMode = "batch"
)

// Queue names one queue of a topic.
type Queue struct {
	Topic  string `json:"topic"`
	Broker string `json:"broker"`
	ID     int    `json:"id"`
}

// Message is what an application sends.
type Message struct {
	Topic string `json:"topic"`
	Tag   string `json:"tag"`
	// Keys are separated by spaces.
	Keys       string            `json:"keys"`
	Flag       int32             `json:"flag"`
	Properties map[string]string `json:"properties"`
	Body       []byte            `json:"body"`
	// MessageGroup and DueMillis are for gRPC clients. Python rounds DueMillis down to a second.
	MessageGroup string `json:"messageGroup"`
	DueMillis    int64  `json:"dueMillis"`
}

// Receipt is the answer to a send. For a batch, Offset is the first message's, and OffsetID lists all.
type Receipt struct {
	Queue    Queue  `json:"queue"`
	Offset   int64  `json:"offset"`
	OffsetID string `json:"offsetId"`
	// MessageID and RecallHandle are all that a gRPC client gives.
	MessageID    string `json:"messageId"`
	RecallHandle string `json:"recallHandle"`
}

// Delivery is what an application receives. Its Properties include the system's.
type Delivery struct {
	Message
	Receipt
	StoreMillis   int64  `json:"storeMillis"`
	StoreSize     int    `json:"storeSize"`
	TransactionID string `json:"transactionId"`
	// Attempt counts from 1, and is for gRPC clients.
	Attempt int `json:"attempt"`
}

// PullStatus is the outcome of a pull, by its Java name.
type PullStatus string

// Pull statuses.
const (
	Found         PullStatus = "FOUND"
	NoNewMessage  PullStatus = "NO_NEW_MSG"
	NoMatch       PullStatus = "NO_MATCHED_MSG"
	OffsetIllegal PullStatus = "OFFSET_ILLEGAL"
)

// QueueProgress is how far a group has come in a queue.
type QueueProgress struct {
	Queue     Queue `json:"queue"`
	Committed int64 `json:"committed"`
	End       int64 `json:"end"`
}
