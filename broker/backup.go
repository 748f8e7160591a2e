package broker

import "github.com/keelmq/keelmq/remoting"

var backupHandlers = map[remoting.Code]handler{}
