package freeport

import (
	"net"
	"testing"
)

func TestAnAddressIsFreeAndIsNotGivenAgain(t *testing.T) {
	address, err := Address()
	if err != nil {
		t.Fatal(err)
	}
	if claim(address) == nil {
		t.Errorf("%s could be given twice", address)
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	listener.Close()
}
