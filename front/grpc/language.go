package grpcfront

// language is that of a client, by the name that RocketMQ's tools have for it.
type language string

const (
	java   language = "JAVA"
	golang language = "GO"
	python language = "PYTHON"
	nodeJS language = "NODE_JS"
)

// languages is by the name in a call's metadata.
var languages = map[string]language{
	"JAVA": java, "GO": golang, "GOLANG": golang, "PYTHON": python, "HTTP": nodeJS, "NODE_JS": nodeJS,
	"RUST": "RUST", "CPP": "CPP", "DOTNET": "DOTNET", "PHP": "PHP",
}

func (c *call) language() language {
	if known, isKnown := languages[c.header("x-mq-language")]; isKnown {
		return known
	}
	return "OTHER"
}
