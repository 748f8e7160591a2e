package broker

import "github.com/keelmq/keelmq/remoting"

var adminHandlers = map[remoting.Code]handler{}
