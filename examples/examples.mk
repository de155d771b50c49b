# The examples in other languages. They are built in copies under .tools/, with
# the commands of README.md.
BUILT := $(TOOLS)/examples
sources = $(shell find examples/$(1) \( -name target -o -name node_modules \) -prune -o -type f -print)
copy = rm -rf $(@D) && mkdir -p $(BUILT) && cp -R examples/$(notdir $(@D)) $(@D)

.PHONY: interop-examples lint-examples interop-dashboard lint-dashboard
interop: interop-examples interop-dashboard
lint: lint-examples lint-dashboard

interop-examples: $(foreach name,venv node java wildfly,$(BUILT)/$(name)/.done)
	cd examples && go test -count=1 -timeout 180s -tags interop ./internal/interop

lint-examples: $(BUILT)/venv/.done $(BUILT)/node/.done $(TOOLS)/lint/bin/golangci-lint
	cd examples && golangci-lint run --build-tags interop ./internal/interop
	cd examples && $(BUILT)/venv/bin/ruff check --no-cache && $(BUILT)/venv/bin/ruff format --no-cache --diff python sidecar
	cd examples && $(BUILT)/venv/bin/mypy --cache-dir $(BUILT)/mypy
	cd $(BUILT)/node && node_modules/.bin/tsc

interop-dashboard: ## the dashboard in the chromium on PATH
	cd examples && go test -count=1 -parallel 4 -timeout 120s -tags interop ./internal/dashboard

lint-dashboard: $(BUILT)/node/.done $(TOOLS)/lint/bin/golangci-lint
	cd examples && golangci-lint run --build-tags interop ./internal/dashboard
	$(BUILT)/node/node_modules/.bin/tsc -p netio/admin/dashboard

$(BUILT)/venv/.done: examples/lint-requirements.txt $(wildcard examples/*/requirements.txt)
	python3 -m venv --clear $(@D)
	$(@D)/bin/pip install -q --disable-pip-version-check $(addprefix -r ,$^)
	touch $@

$(BUILT)/node/.done: $(call sources,node)
	$(copy)
	cd $(@D) && npm ci --silent --no-audit
	touch $@

$(BUILT)/java/.done: $(call sources,java)
	$(copy)
	cd $(@D) && mvn -B -q compile dependency:copy-dependencies
	touch $@

$(BUILT)/wildfly/.done: $(call sources,wildfly)
	$(copy)
	cd $(@D) && mvn -B -q package
	touch $@
