package rabbitmq

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/spillway-mq/spillway/loadgen/driver"
)

// readMembers says on how many nodes the first of queues is kept. It asks the
// management API, if the address names one, since AMQP does not tell.
func readMembers(ctx context.Context, a driver.Address, queues []string) (string, error) {
	monitor := a.Options["monitor"]
	if monitor == "" || len(queues) == 0 {
		return "", nil
	}
	// The login goes along, so it gets the protection that it has over AMQP.
	scheme := "http"
	if a.TLS != nil {
		scheme = "https"
	}
	user, password, vhost := login(a)
	where := fmt.Sprintf("%s://%s/api/queues/%s/%s", scheme, monitor, url.PathEscape(vhost), url.PathEscape(queues[0]))
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, where, nil)
	if err != nil || request.URL.Host != monitor {
		return "", errors.New("the target parameter monitor must be HOST:PORT")
	}
	request.SetBasicAuth(user, password)
	client := http.Client{Transport: &http.Transport{TLSClientConfig: a.TLS, DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		return "", fmt.Errorf("asking the management API: %w", err)
	}
	defer response.Body.Close()
	var queue struct {
		Type            string
		Members, Online []string
	}
	if json.NewDecoder(response.Body).Decode(&queue) != nil || queue.Type == "" {
		return "", fmt.Errorf("the management API did not describe queue %q (%s)", queues[0], response.Status)
	}
	if len(queue.Members) == 0 {
		return "the management API lists no replicas of the queue", nil
	}
	return fmt.Sprintf("the management API lists %d replicas of the queue, %d of them online", len(queue.Members), len(queue.Online)), nil
}
