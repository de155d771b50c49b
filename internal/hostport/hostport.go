// Package hostport reads the addresses in a broker's URL.
package hostport

import (
	"net"
	"strconv"
	"strings"
)

// Parse reads HOST, HOST:PORT, [IPV6] or [IPV6]:PORT, with any space around it.
// The address that it returns has a port.
func Parse(text, defaultPort string) (address, host string, ok bool) {
	address = strings.TrimSpace(text)
	if !strings.Contains(address[strings.LastIndex(address, "]")+1:], ":") {
		address += ":" + defaultPort
	}
	host, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	return address, host, err == nil && host != ""
}
