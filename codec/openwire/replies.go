package openwire

// AppendBrokerInfo appends the frame that introduces the broker.
func AppendBrokerInfo(b []byte, id, name, url string) []byte {
	w := begin(b, TypeBrokerInfo)
	w.name(TypeBrokerID, []byte(id))
	w.string([]byte(url))
	w.blank(1) // peers
	w.string([]byte(name))
	w.blank(5) // slave, master, fault tolerant, duplex, network
	w.int64(0) // connection
	w.blank(2) // upload URL, network properties
	return w.end()
}

// AppendResponse appends the answer to a command that succeeded.
func AppendResponse(b []byte, command int32) []byte {
	w := begin(b, TypeResponse)
	w.int32(command)
	return w.end()
}

// AppendExceptionResponse appends the answer to a command that failed.
func AppendExceptionResponse(b []byte, command int32, class, message string) []byte {
	w := begin(b, TypeExceptionResponse)
	w.int32(command)
	w.throwable(class, message)
	return w.end()
}

// AppendConnectionError appends a failure for the client's ExceptionListener. connection may be nil.
func AppendConnectionError(b, connection []byte, class, message string) []byte {
	w := begin(b, TypeConnectionError)
	w.throwable(class, message)
	w.name(TypeConnectionID, connection)
	return w.end()
}

// AppendProducerAck appends the frame that frees size bytes of a producer's window.
func AppendProducerAck(b []byte, producer ProducerID, size int) []byte {
	w := begin(b, TypeProducerAck)
	w.producerID(producer)
	w.int32(int32(size))
	return w.end()
}

// AppendKeepAlive appends a sign of life that asks for no answer.
func AppendKeepAlive(b []byte) []byte {
	w := begin(b, TypeKeepAliveInfo)
	return w.end()
}

// AppendNullDispatch appends the dispatch that ends a browse, or a pull that found nothing.
func AppendNullDispatch(b []byte, consumer ConsumerID, destination Destination) []byte {
	w := begin(b, TypeMessageDispatch)
	w.consumerID(consumer)
	w.destination(destination)
	w.blank(1 + 4) // message, redeliveries
	return w.end()
}
