PEERS += $(TOOLS)/bin/nats-server

$(TOOLS)/bin/nats-server:
	GOBIN=$(TOOLS)/bin go install github.com/nats-io/nats-server/v2@v2.15.3
