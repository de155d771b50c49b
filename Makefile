TOOLS := $(CURDIR)/.tools
export PATH := $(TOOLS)/bin:$(TOOLS)/lint/bin:$(PATH)

PEERS :=
-include bench/peers/*.mk
include bench/interop/interop.mk
-include examples/examples.mk

.DEFAULT_GOAL := build
.PHONY: peers jms build cluster dist test race interop examples lint bench floor compare compare-jms clean

build: ## bin/spillway
	go build -o bin/spillway ./cmd/spillway

cluster: build ## three nodes on loopback, until Ctrl-C; ARGS='--replication async' goes to each
	@examples/deploy/cluster.sh bin/spillway spillway-cluster $(ARGS)

dist: ## release archives and their checksums, into dist/; PLATFORMS=linux/amd64 narrows it
	examples/deploy/dist.sh $(PLATFORMS)

test: ## every test that needs only Go
	go test ./...

race: ## the same under the race detector
	go test -race ./...

peers: $(PEERS) ## other brokers, into .tools/

jms: $(JMS_CLIENTS) ## ActiveMQ's Java clients and the suite for each, into .tools/

interop: peers jms $(TOOLS)/bin/promtool ## the tests against other brokers, and with their clients
	go test -count=1 -tags interop ./bench/interop
	go test -p 1 -count=1 -tags interop ./loadgen/driver/... ./netio/stomp
	go test -count=1 -tags interop -run Promtool ./netio/admin

examples: $(TOOLS)/databases/bin/postgres ## the examples, and client/sqlonce, on real databases
	cd examples && PATH="$(TOOLS)/databases/bin:$$PATH" go test -count=1 -timeout 60s ./...

lint: $(TOOLS)/lint/bin/golangci-lint
	go mod tidy -diff
	go vet -tags interop ./...
	golangci-lint run --build-tags interop
	cd examples && go mod tidy -diff && go vet ./... && golangci-lint run

bench: build $(lastword $(JMS_CLIENTS)) ## each way of using the broker through each interface, worst first; ARGS='-only stomp' narrows it
	go run ./bench/matrix $(ARGS)

floor: build ## Spillway beside a bare relay, where round trips and syncs set the limit
	go run ./bench/floor $(ARGS)

compare: build peers ## measure beside other brokers, into results/published/; ARGS='-only durable' narrows it
	go run ./bench/compare $(ARGS)

compare-jms: $(TOOLS)/activemq/libs $(lastword $(JMS_CLIENTS)) ## one Java program on Spillway and on ActiveMQ; ARGS='-bench JMS/1-stream' narrows it
	go test -tags interop ./bench/interop -run '^$$' -bench JMS -benchtime 1x -timeout 30m $(ARGS)

clean:
	rm -rf bin dist $(TOOLS)

$(TOOLS)/lint/bin/golangci-lint:
	micromamba create -y -q -p $(TOOLS)/lint -c conda-forge golangci-lint=2.12.2

$(TOOLS)/databases/bin/postgres:
	micromamba create -y -q -p $(TOOLS)/databases -c conda-forge postgresql=18.6 mysql-server=9.6.0 redis-server=8.8.0

# conda-forge's prometheus comes without it.
$(TOOLS)/bin/promtool:
	mkdir -p $(TOOLS)/bin $(TOOLS)/prometheus
	cd $(TOOLS)/prometheus && { apt-get download prometheus || { apt-get update -qq && apt-get download prometheus; }; }
	dpkg-deb --fsys-tarfile $(TOOLS)/prometheus/*.deb | tar -xC $(TOOLS)/bin --strip-components 3 ./usr/bin/promtool
	rm -r $(TOOLS)/prometheus
