package remoting

// Requests of POP consumers, and of the tools that set them up.
const (
	QueryAssignment     Code = 400
	SetConsumeMode      Code = 401
	PopMessage          Code = 200050
	AckMessage          Code = 200051
	ChangeInvisibleTime Code = 200053
	BatchAckMessage     Code = 200151
)

// Response codes of POP.
const (
	// NoMessage refuses a handle that is not valid.
	NoMessage Code = 208
	// PollingTimeout is a pop that has found nothing.
	PollingTimeout Code = 210
)

// whyNotSupported has the requests that are left out on purpose.
var whyNotSupported = map[Code]string{
	200052: "to look at messages without taking them, pull them",
	200054: "a pop waits for messages by itself",
	200055: "waiting pops are not listed",
}

// widen returns the code that a binary header stands for. It has only the low 16 bits, which tell POP's from all others.
func widen(low uint16) Code {
	for _, code := range [...]Code{PopMessage, AckMessage, ChangeInvisibleTime, BatchAckMessage} {
		if uint16(code) == low {
			return code
		}
	}
	return Code(int16(low))
}

// FromClients reports whether a client may send a request with this code: it is not
// one of those between nodes, and it is still the same after it has been relayed.
func (c Code) FromClients() bool { return widen(uint16(c)) == c && Code(int16(c)) < EndSession }
