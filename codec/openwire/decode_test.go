package openwire_test

import (
	"bytes"
	"encoding/binary"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/codec/openwire"
	"github.com/spillway-mq/spillway/codec/openwire/openwiretest"
)

func TestJavasCommandsDecode(t *testing.T) {
	commands := []openwire.Command{
		{Type: openwire.TypeConnectionInfo, ID: 11, ResponseRequired: true, Connection: openwire.ConnectionInfo{
			ID: connection, ClientID: []byte("client"), User: []byte("user"), Password: []byte("secret"), FaultTolerant: true,
		}},
		{Type: openwire.TypeSessionInfo, Session: openwire.SessionID{connection, 3}},
		{Type: openwire.TypeProducerInfo, Producer: openwire.ProducerInfo{producer, orders, 1000}},
		{Type: openwire.TypeConsumerInfo, Consumer: openwire.ConsumerInfo{
			ID: consumer, Destination: openwire.Destination{codec.Topic, []byte("a.>,b")}, Prefetch: 100, MaxPending: 2, Selector: []byte("n > 1"),
			SubscriptionName: []byte("sub"), NoLocal: true, Retroactive: true, Priority: 3, OptimizedAcknowledge: true,
		}},
		{Type: openwire.TypeMessageAck, Ack: openwire.MessageAck{
			Type: openwire.AckPoison, Consumer: consumer, Destination: orders, Transaction: transaction, Count: 2,
			Last:        openwire.MessageID{Present: true, Producer: producer, Sequence: 7, BrokerSequence: 12},
			PoisonCause: openwire.Throwable{[]byte("java.lang.Throwable"), []byte("bad")},
		}},
		{Type: openwire.TypeMessagePull, Pull: openwire.MessagePull{consumer, orders, -1}},
		{Type: openwire.TypeDestinationInfo, Destination: openwire.DestinationInfo{connection, openwire.Destination{codec.TemporaryTopic, []byte("ID:host-1-2-1:1:9")}, true}},
		{Type: openwire.TypeTransactionInfo, Transaction: openwire.TransactionInfo{connection, transaction, openwire.Commit}},
		{Type: openwire.TypeTransactionInfo, Transaction: openwire.TransactionInfo{connection, openwire.TransactionID{Type: openwire.TypeXATransactionID}, openwire.Begin}},
		{Type: openwire.TypeRemoveSubscriptionInfo, RemoveSubscription: openwire.RemoveSubscriptionInfo{connection, []byte("sub"), []byte("client")}},
		{Type: openwire.TypeRemoveInfo, Remove: openwire.RemoveInfo{openwire.TypeConnectionID, connection, 0, 0, 12}},
		{Type: openwire.TypeRemoveInfo, Remove: openwire.RemoveInfo{openwire.TypeSessionID, connection, 3, 0, 12}},
		{Type: openwire.TypeRemoveInfo, Remove: openwire.RemoveInfo{openwire.TypeConsumerID, connection, 3, 5, 12}},
		{Type: openwire.TypeRemoveInfo, Remove: openwire.RemoveInfo{openwire.TypeProducerID, connection, 3, 4, 12}},
		{Type: openwire.TypeConsumerControl, ConsumerControl: openwire.ConsumerControl{consumer, orders, 10}},
		{Type: openwire.TypeConnectionControl, ConnectionControl: openwire.ConnectionControl{true}},
		{Type: openwire.TypeKeepAliveInfo},
		{Type: openwire.TypeFlushCommand},
		{Type: openwire.TypeShutdownInfo},
		{Type: openwire.TypeTextMessage, Message: openwire.Message{
			Type: openwire.TypeTextMessage, ID: openwire.MessageID{Present: true, Producer: producer, Sequence: 7}, Producer: producer, Destination: orders,
			Persistent: true, Priority: 6, Timestamp: 1700000000123, Content: openwiretest.Text("hello"),
		}},
	}
	for _, r := range recordings(t) {
		for i, want := range commands {
			if got := decode(t, r.frames[1+i], r.peer.Version); !reflect.DeepEqual(*got, want) {
				t.Errorf("version %d: got %+v, want %+v", r.peer.Version, *got, want)
			}
			if built := openwiretest.Frame(&want, r.peer.Version); !bytes.Equal(built, r.frames[1+i]) {
				t.Errorf("version %d: the test client's %v is\n%q, and Java's\n%q", r.peer.Version, want.Type, built, r.frames[1+i])
			}
		}
	}
}

func TestHandshake(t *testing.T) {
	got := decode(t, recordings(t)[1].frames[0], 0).WireFormat
	want := openwire.WireFormatInfo{12, 30 * time.Second, 10 * time.Second, 0, "ActiveMQ", "6.3.3"}
	if got != want {
		t.Errorf("Java's is %+v", got)
	}
	want.MaxFrameSize = 1 << 20
	if got := decode(t, openwire.AppendWireFormatInfo(nil, &want), 0).WireFormat; got != want {
		t.Errorf("the broker's is %+v", got)
	}
	_, err := (&openwire.WireFormatInfo{Version: 8}).Peer()
	wantError(t, err, codec.CodeVersion, "OpenWire 8")
	if peer, _ := (&openwire.WireFormatInfo{Version: 13}).Peer(); peer.Version != 12 || peer.JMSClass("X") != "javax.jms.X" {
		t.Errorf("a later client is %+v", peer)
	}
	if peer, _ := want.Peer(); peer.JMSClass("X") != "jakarta.jms.X" {
		t.Errorf("a Jakarta client is %+v", peer)
	}
}

func TestRepliesDecode(t *testing.T) {
	failure := openwire.Throwable{[]byte("javax.jms.JMSException"), []byte(mixed)}
	for _, c := range []struct {
		frame []byte
		want  openwire.Command
	}{
		{openwire.AppendResponse(nil, 5), openwire.Command{Type: openwire.TypeResponse, Response: openwire.Response{Correlation: 5}}},
		{openwire.AppendExceptionResponse(nil, 5, "javax.jms.JMSException", mixed), openwire.Command{Type: openwire.TypeExceptionResponse, Response: openwire.Response{5, failure}}},
		{openwire.AppendConnectionError(nil, connection, "javax.jms.JMSException", mixed), openwire.Command{Type: openwire.TypeConnectionError, Response: openwire.Response{0, failure}}},
		{openwire.AppendProducerAck(nil, producer, 1030), openwire.Command{Type: openwire.TypeProducerAck, ProducerAck: openwire.ProducerAck{producer, 1030}}},
		{openwire.AppendNullDispatch(nil, consumer, orders), openwire.Command{Type: openwire.TypeMessageDispatch, Dispatch: openwire.MessageDispatch{Consumer: consumer, Destination: orders}}},
		{openwire.AppendKeepAlive(nil), openwire.Command{Type: openwire.TypeKeepAliveInfo}},
		{openwire.AppendBrokerInfo(nil, "id", "name", "url"), openwire.Command{Type: openwire.TypeBrokerInfo}},
	} {
		if got := decode(t, c.frame, 12); !reflect.DeepEqual(*got, c.want) {
			t.Errorf("got %+v, want %+v", *got, c.want)
		}
	}
	info := openwire.DestinationInfo{connection, openwire.Destination{codec.TemporaryTopic, []byte("t")}, true}
	c := decode(t, openwire.AppendAdvisory(nil, openwire.Peer{Version: 9}, consumer, envelopeID, info), 9)
	if m := c.Message; m.Advisory != openwire.TypeDestinationInfo || !reflect.DeepEqual(c.Destination, info) ||
		string(m.Destination.Name) != "ActiveMQ.Advisory.TempTopic" || m.ID.BrokerSequence != 42 {
		t.Errorf("the advisory is %+v", c)
	}
}

func framed(payload []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(payload))), payload...)
}

func TestCutAndPaddedFramesAreRefused(t *testing.T) {
	var d openwire.Decoder
	for _, r := range recordings(t) {
		for _, frame := range r.frames {
			for n := range frame {
				if size, err := openwire.FrameSize(frame[:n], maxBody); err != nil || n < openwire.PrefixSize && size != 0 || n >= openwire.PrefixSize && size != len(frame) {
					t.Fatalf("from %d of %d bytes, the size is %d, %v", n, len(frame), size, err)
				}
				_, err := d.Decode(framed(frame[openwire.PrefixSize:max(n, openwire.PrefixSize)]), r.peer.Version)
				wantError(t, err, codec.CodeProtocol, "bad OpenWire frame")
			}
			_, err := d.Decode(framed(append(frame[openwire.PrefixSize:], 0)), r.peer.Version)
			wantError(t, err, codec.CodeProtocol, "bytes follow")
		}
	}
}

func TestBadFramesNameTheirCause(t *testing.T) {
	_, err := openwire.FrameSize([]byte("GET "), maxBody)
	wantError(t, err, codec.CodeTooLarge, "over the limit")
	_, err = openwire.FrameSize([]byte("\xff\xff\xff\xff"), maxBody)
	wantError(t, err, codec.CodeProtocol, "length of -1")

	const header = "\x00\x00\x00\x00\x00"
	beforeContent := header + string(make([]byte, 6+1+4+1+1+8+1+1+8+1))
	for cause, payload := range map[string]string{
		"type 77 is not a command":          "\x4d" + header,
		"length of -2":                      "\x18" + beforeContent + "\x01\xff\xff\xff\xfe",
		"length of 2147483647":              "\x18" + beforeContent + "\x01\x7f\xff\xff\xff",
		"length of 65535":                   "\x0e" + header + "\x01\xff\xff",
		"length of -1":                      "\x06" + header + "\x00\x00\x01\xff\xff",
		"neither UTF-8":                     "\x0e" + header + "\x01\x00\x01\xff",
		"a Queue in place of a SessionId":   "\x04" + header + "\x01\x64",
		"nest more than":                    "\x17" + string(slices.Repeat([]byte(beforeContent+"\x00\x00\x01\x17"), 1000)),
		"does not start with ActiveMQ":      "\x01PassiveQ\x00\x00\x00\x0c\x00",
		"KeepAliveInfo in place of a messa": "\x15" + header + "\x00\x00\x01\x0a" + header,
	} {
		_, err := new(openwire.Decoder).Decode(framed([]byte(payload)), 12)
		wantError(t, err, codec.CodeProtocol, cause)
	}
}
