package client

import "github.com/spillway-mq/spillway/codec"

type (
	// Message is what a producer sends and a consumer receives.
	Message = codec.Message
	// ID identifies a message everywhere, and stays the same on redelivery.
	ID = codec.ID
	// BodyKind is the JMS type of a message's body.
	BodyKind = codec.BodyKind
	// Properties is a message's named values, which selectors test.
	Properties = codec.Properties
	// Priority is a JMS priority. Its zero value is the default level, 4.
	Priority = codec.Priority
	// Destination names a queue or a topic.
	Destination = codec.Destination
	// DestinationInfo describes a queue or a topic.
	DestinationInfo = codec.DestinationInfo
	// SubscriptionInfo describes a durable or shared subscription.
	SubscriptionInfo = codec.SubscriptionInfo
	// Char is a JMS char, as the value of a property or in a map or stream body.
	Char = codec.Char
	// Stats describes a broker.
	Stats = codec.Stats
)

// The kinds of body.
const (
	BytesBody  = codec.BytesBody
	TextBody   = codec.TextBody
	MapBody    = codec.MapBody
	StreamBody = codec.StreamBody
	ObjectBody = codec.ObjectBody
	NoBody     = codec.NoBody
	// JavaObjectBody is a JMS ObjectMessage: Java's serialization, as opaque bytes.
	JavaObjectBody = codec.JavaObjectBody
)

// The properties that a message gains when it is dead-lettered.
const (
	PropertyFailureCause         = codec.PropertyFailureCause
	PropertyOriginalDestination  = codec.PropertyOriginalDestination
	PropertyOriginalSubscription = codec.PropertyOriginalSubscription
	PropertyOriginalExpiry       = codec.PropertyOriginalExpiry
)

// PropertiesOf returns the values of a map as properties.
func PropertiesOf(values map[string]any) Properties { return codec.PropertiesOf(values) }

// PriorityOf returns the priority of a level, held within 0 to 9, the most urgent.
func PriorityOf(level int) Priority { return codec.PriorityOf(level) }

// Queue names a queue, which gives each message to one of its consumers and
// holds it until that consumer acknowledges it.
func Queue(name string) Destination { return Destination{Kind: codec.Queue, Name: name} }

// Topic names a topic, which gives each message to every subscription that
// exists when it is sent.
func Topic(name string) Destination { return Destination{Kind: codec.Topic, Name: name} }

// ParseDestination reads "queue://name", "topic://name" or a bare queue name.
func ParseDestination(text string) (Destination, error) { return codec.ParseDestination(text) }
