package main

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/internal/yamlfile"
	"github.com/spillway-mq/spillway/loadgen"
)

// decodePolicy reads an entry of the config file's destinations. A Policy takes
// 0 for its default, so a 0 in the file is translated or refused.
func (c *serveCmd) decodePolicy(node *yamlfile.Node) error {
	var p spillway.Policy
	name := yamlfile.Scalar(&p.Destination, client.ParseDestination)
	decode := yamlfile.Fields{
		"name":                 name,
		"max_length":           yamlfile.Scalar(&p.MaxLength, limitOr[int64](0)),
		"when_full":            yamlfile.Scalar(&p.RefuseWhenFull, yamlfile.Either("block", "refuse")),
		"rate_limit":           yamlfile.Scalar(&p.RateLimit, parseRateLimit),
		"max_deliveries":       yamlfile.Scalar(&p.MaxDeliveries, limitOr(-1)),
		"redelivery_delay":     yamlfile.Scalar(&p.RedeliveryDelay, parseRedeliveryDelay),
		"max_redelivery_delay": yamlfile.Scalar(&p.MaxRedeliveryDelay, parsePositiveDuration),
		"dead_letter_queue":    yamlfile.Scalar(&p.DeadLetterQueue, parseQueueName),
		"on_dead":              yamlfile.Scalar(&p.DiscardDead, yamlfile.Either("dead-letter", "discard")),
		"on_expiry":            yamlfile.Scalar(&p.DiscardExpired, yamlfile.Either("dead-letter", "discard")),
		"exclusive":            yamlfile.Scalar(&p.Exclusive, yamlfile.Bool),
		"dedup_window":         yamlfile.Scalar(&p.DedupWindow, parsePositiveDuration),
	}.Decode
	if yamlfile.IsScalar(node) {
		decode = name
	}
	if err := decode(node); err != nil {
		return err
	}
	if p.Destination.Name == "" {
		return yamlfile.ErrorAt(node, "a destination needs a name")
	}
	if slices.ContainsFunc(c.policies, func(other spillway.Policy) bool { return other.Destination == p.Destination }) {
		return yamlfile.ErrorAt(node, "%v is given twice", p.Destination)
	}
	if err := p.Validate(); err != nil {
		return yamlfile.ErrorAt(node, "%w", err)
	}
	c.policies = append(c.policies, p)
	return nil
}

func limitOr[T int | int64](unlimited T) func(string) (T, error) {
	return func(text string) (T, error) {
		if strings.EqualFold(text, "unlimited") {
			return unlimited, nil
		}
		n, err := loadgen.ParseCount(text)
		if err != nil || n == 0 {
			return 0, fmt.Errorf("%q is neither a whole number above 0, like 100 or 50k, nor unlimited", text)
		}
		return T(n), nil
	}
}

// Three decimals are left out, since "1.000" is a thousand in many countries.
var plainFraction = regexp.MustCompile(`^(0\.\d+|\d+\.\d\d?)$`)

func parseRateLimit(text string) (float64, error) {
	if strings.EqualFold(text, "unlimited") {
		return 0, nil
	}
	number, unit, _ := strings.Cut(text, "/")
	seconds := map[string]float64{"": 1, "s": 1, "m": 60, "min": 60, "h": 3600}[strings.ToLower(strings.TrimSpace(unit))]
	number = strings.TrimSpace(number)
	n, _ := loadgen.ParseCount(number) // a failure gives 0
	rate := float64(n)
	if plainFraction.MatchString(number) {
		rate, _ = strconv.ParseFloat(number, 64)
	}
	if rate == 0 || seconds == 0 {
		return 0, fmt.Errorf("%q is neither a rate above 0, like 500, 50k/s or 30/m, nor unlimited", text)
	}
	return rate / seconds, nil
}

func parseRedeliveryDelay(text string) (time.Duration, error) {
	d, err := yamlfile.Duration(text)
	return cmp.Or(d, -1), err
}

func parsePositiveDuration(text string) (time.Duration, error) {
	d, err := yamlfile.Duration(text)
	if err == nil && d == 0 {
		err = errors.New("this duration cannot be 0; leave it out for the default")
	}
	return d, err
}

func parseQueueName(text string) (string, error) {
	d, err := client.ParseDestination(text)
	if err == nil && (d.Kind != codec.Queue || d.IsPattern()) {
		err = fmt.Errorf("%q is not the name of a queue", text)
	}
	return d.Name, err
}
