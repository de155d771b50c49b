package relay

import (
	"bytes"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine"
)

// The spellings that ActiveMQ's clients use, over OpenWire and STOMP alike.

const deadLetterQueue = "ActiveMQ.DLQ"

// MaxComposite bounds the destinations that one name lists.
const MaxComposite = 256

// Resolve returns the destination that a client means by a single name.
func Resolve(d codec.Destination) codec.Destination {
	if d == (codec.Destination{Name: deadLetterQueue}) {
		d.Name = engine.DefaultDeadLetterQueue
	}
	return d
}

// Shown undoes [Resolve].
func Shown(d codec.Destination) codec.Destination {
	if d == (codec.Destination{Name: engine.DefaultDeadLetterQueue}) {
		d.Name = deadLetterQueue
	}
	return d
}

// Split resolves a name that may list several, as in "a,topic://b", each once.
// One with no scheme is of the list's kind. They may have wildcards.
func Split(list codec.Destination) ([]codec.Destination, error) {
	var all []codec.Destination
	for name := range strings.SplitSeq(list.Name, ",") {
		d := codec.Destination{Kind: list.Kind, Name: strings.TrimSpace(name)}
		for kind := range codec.TemporaryTopic + 1 {
			if rest, ok := strings.CutPrefix(d.Name, kind.String()+"://"); ok {
				d = codec.Destination{Kind: kind, Name: rest}
			}
		}
		if d = Resolve(d); d.Name == "" || slices.Contains(all, d) {
			continue
		}
		if err := d.ValidatePattern(); err != nil {
			return nil, err
		}
		if all = append(all, d); len(all) > MaxComposite {
			return nil, codec.Errorf(codec.CodeDestination, "a composite destination lists more than %d", MaxComposite)
		}
	}
	if len(all) == 0 {
		return nil, codec.Destination{}.Validate()
	}
	return all, nil
}

const schedulePrefix = "AMQ_SCHEDULED_"

// applySchedule turns the property AMQ_SCHEDULED_DELAY into a delivery time. As
// in ActiveMQ, the property goes, and the time to live starts after the delay.
func applySchedule(v *codec.View) error {
	if !bytes.Contains(v.Properties, []byte(schedulePrefix)) {
		return nil
	}
	properties := codec.EncodedProperties(v.Properties)
	if cron, _ := properties.Text(schedulePrefix + "CRON"); cron != "" {
		return codec.Errorf(codec.CodeInvalidMessage, "%sCRON is not supported; %[1]sDELAY is", schedulePrefix)
	}
	if repeat, err := wholeNumber(properties, schedulePrefix+"REPEAT"); err != nil || repeat != 0 {
		return codec.Errorf(codec.CodeInvalidMessage, "%sREPEAT is not supported; %[1]sDELAY is", schedulePrefix)
	}
	delay, err := wholeNumber(properties, schedulePrefix+"DELAY")
	if err != nil || delay > math.MaxInt64/4000 {
		return codec.Errorf(codec.CodeInvalidMessage, "%sDELAY must be a whole number of milliseconds", schedulePrefix)
	}
	properties.Delete(schedulePrefix + "DELAY")
	if v.Properties = properties.Encoded(); delay > 0 {
		if v.DeliveryTime = time.Now().UnixMicro() + 1000*delay; v.Expiry > 0 {
			v.Expiry = max(v.Expiry, v.Expiry+1000*delay)
		}
	}
	return nil
}

// wholeNumber takes an absent property for 0.
func wholeNumber(properties codec.Properties, name string) (int64, error) {
	value, _ := properties.Get(name)
	if n, ok := properties.Int(name); ok || value == nil {
		return n, nil
	}
	text, _ := value.(string)
	return strconv.ParseInt(strings.TrimSpace(text), 10, 64)
}
