package openwire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/spillway-mq/spillway/codec"
)

// The versions that the broker speaks.
const (
	MinVersion = 9
	MaxVersion = 12
)

const (
	magic            = "ActiveMQ"
	maxHandshakeSize = 64 << 10
)

// WireFormatInfo is the first frame from each side.
type WireFormatInfo struct {
	Version int
	// MaxInactivity is how long a side may be silent; 0 turns keep-alives off.
	MaxInactivity, InitialDelay   time.Duration
	MaxFrameSize                  int64 // or 0 for no limit
	ProviderName, ProviderVersion string
}

const initialDelayKey = "MaxInactivityDurationInitalDelay" // as ActiveMQ spells it

// AppendWireFormatInfo appends a handshake that forces the one encoding of this package.
func AppendWireFormatInfo(b []byte, info *WireFormatInfo) []byte {
	w := writer{b: append(b, 0, 0, 0, 0, byte(TypeWireFormatInfo)), start: len(b)}
	w.b = binary.BigEndian.AppendUint32(append(w.b, magic...), uint32(info.Version))
	frameSize := info.MaxFrameSize
	if frameSize <= 0 {
		frameSize = math.MaxInt64
	}
	w.properties(codec.PropertiesOf(map[string]any{
		"TightEncodingEnabled":  false,
		"CacheEnabled":          false,
		"StackTraceEnabled":     false,
		"SizePrefixDisabled":    false,
		"TcpNoDelayEnabled":     true,
		"MaxInactivityDuration": info.MaxInactivity.Milliseconds(),
		initialDelayKey:         info.InitialDelay.Milliseconds(),
		"MaxFrameSize":          frameSize,
		"ProviderName":          info.ProviderName,
		"ProviderVersion":       info.ProviderVersion,
	}).Encoded())
	return w.end()
}

func (r *reader) wireFormatInfo() (info WireFormatInfo) {
	if len(r.rest) > maxHandshakeSize {
		r.fail(fmt.Errorf("it is over the limit of %d bytes", maxHandshakeSize))
	}
	if string(r.fixed(len(magic))) != magic {
		r.fail(errors.New("it does not start with " + magic))
	}
	info.Version = int(r.int32())
	encoded, err := new(Converter).appendMap(nil, r.bytes())
	if err != nil {
		r.fail(err)
		return info
	}
	options := codec.EncodedProperties(encoded)
	duration := func(name string) time.Duration {
		ms, _ := options.Int(name)
		return time.Duration(min(max(ms, 0), math.MaxInt32)) * time.Millisecond
	}
	info.MaxInactivity, info.InitialDelay = duration("MaxInactivityDuration"), duration(initialDelayKey)
	if size, _ := options.Int("MaxFrameSize"); size > 0 && size < math.MaxInt64 {
		info.MaxFrameSize = size
	}
	info.ProviderName, _ = options.Text("ProviderName")
	info.ProviderVersion, _ = options.Text("ProviderVersion")
	return info
}

// Peer is what the broker must know of a client to write to it.
type Peer struct {
	Version int  // the one that both sides speak
	Jakarta bool // its exceptions are in jakarta.jms, not javax.jms

	// Every client writes the strings of properties and maps in the modified
	// form, but some read the standard one. A wrong guess of standard makes a
	// client throw, so one that does not name its release is sent the modified.
	values, keys textForm
}

// Peer returns the traits of the client that sent info, or an error if it is too old.
func (info *WireFormatInfo) Peer() (Peer, error) {
	if info.Version < MinVersion {
		return Peer{}, codec.Errorf(codec.CodeVersion, "the client speaks OpenWire %d, and the broker %d to %d: use ActiveMQ's client 5.7 or later",
			info.Version, MinVersion, MaxVersion)
	}
	peer := Peer{Version: min(info.Version, MaxVersion)}
	if info.ProviderName != "ActiveMQ" {
		return peer, nil
	}
	release := make([]int, 3)
	_, _ = fmt.Sscanf(info.ProviderVersion, "%d.%d.%d", &release[0], &release[1], &release[2]) // what is missing is 0
	since := func(first ...int) bool { return slices.Compare(release, first) >= 0 }
	peer.Jakarta, peer.values = since(6), standard
	peer.keys = textForm(since(6, 2, 7) || since(5, 19, 8) && !since(6))
	return peer, nil
}

// JMSClass returns the full name of an exception such as "InvalidSelectorException".
func (p Peer) JMSClass(name string) string {
	if p.Jakarta {
		return "jakarta.jms." + name
	}
	return "javax.jms." + name
}
