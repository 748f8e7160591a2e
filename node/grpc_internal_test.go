package node

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyTheDefaultNodeTakesTheUsualGRPCPort(t *testing.T) {
	o := DefaultOptions()
	assert.Equal(t, "127.0.0.1:8081", o.grpcAddr())
	o.GRPCAddr = GRPCOff
	assert.Empty(t, o.grpcAddr())

	o.BrokerAddr, o.GRPCAddr = "127.0.0.1:10921", ""
	assert.Empty(t, o.grpcAddr())
	o.GRPCAddr = "127.0.0.1:8082"
	assert.Equal(t, o.GRPCAddr, o.grpcAddr())
	assert.NoError(t, o.Check())

	o.GRPCAddr = "0.0.0.0:8082"
	assert.ErrorContains(t, o.Check(), `--grpc-addr "0.0.0.0:8082" is not on loopback`)
}
