package codec

import (
	"fmt"
	"math"

	"github.com/vmihailenco/msgpack/v5"
)

var objectLimits = shapeLimits{depth: 1000, entries: math.MaxUint32}

// Object returns a message whose body is v, as package
// github.com/vmihailenco/msgpack/v5 encodes it: a struct's exported fields go by
// their names or msgpack tags. v must hold no cycle, and nest at most 1,000 deep.
func Object(v any) (*Message, error) {
	b, err := msgpack.Marshal(v)
	if err == nil {
		_, err = checkShape(b, objectLimits) // what cannot be read is not sent
	}
	if err != nil {
		return nil, badBody(ObjectBody, err)
	}
	return &Message{Kind: ObjectBody, Body: b}, nil
}

// Object decodes an object body into what v points to, which shares no memory
// with the message.
func (m *Message) Object(v any) error {
	if m.Kind != ObjectBody {
		return m.wrongKind(ObjectBody)
	}
	if err := unmarshal(m.Body, v, objectLimits); err != nil {
		return badBody(ObjectBody, fmt.Errorf("reading a %T: %w", v, err))
	}
	return nil
}
