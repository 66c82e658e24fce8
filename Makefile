VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
OUT ?= bin/varve
DIST ?= dist
TAGS ?=
BUILD = go build -trimpath -ldflags "-s -w -X main.version=$(VERSION) -X main.built=$$(date -u +%Y-%m-%dT%H:%M:%SZ)"
# Not SQLite's engine, which the detector makes some 30 times slower.
RACE = go build -race -gcflags='modernc.org/...=-race=false'
# The tests start thousands of short processes, in which collecting garbage is wasted time.
TEST = GOGC=400 go test -tags odbc -count=1 -p 1 -parallel 4
# Installs what is missing of the named tools, and exports where they are.
with = tools=$$(tests/tools.sh $(1)) && eval "$$tools" && export VARVE_BIN="$(CURDIR)/bin/varve" VARVE_ODBC_BIN="$(CURDIR)/bin/varve-odbc" VARVE_LAKE_BIN="$(CURDIR)/bin/varve-iceberg"

.PHONY: build build-odbc build-iceberg demo demo-lake dist docs lint quick cases test soak fuzz bench

build:
	CGO_ENABLED=0 $(BUILD) -tags "$(TAGS)" -o "$(OUT)" .

# The build that reaches Db2. It needs a C compiler and unixODBC's headers.
build-odbc:
	CGO_ENABLED=1 $(BUILD) -tags odbc -o bin/varve-odbc .

# The build with changelog_iceberg, whose libraries take minutes to compile.
build-iceberg:
	CGO_ENABLED=0 $(BUILD) -tags iceberg -o bin/varve-iceberg .

demo: build
	rm -f demo.db demo.db-shm demo.db-wal
	bin/varve run config/demo.yaml
	@bin/varve history config/demo.yaml customers

demo-lake: build-iceberg
	rm -rf demo-lake
	bin/varve-iceberg run resources/iceberg-demo.yaml
	@bin/varve-iceberg history resources/iceberg-demo.yaml customers

dist:
	packaging/dist.sh "$(DIST)" "$(VERSION)" $(PLATFORMS)

# Rewrites the manual's generated pages.
docs: build-iceberg
	VARVE_UPDATE=1 VARVE_LAKE_BIN="$(CURDIR)/bin/varve-iceberg" go test -count=1 ./internal/db/sqldb ./tests/e2e -run 'Current$$'

lint:
	go build ./...
	@$(call with,lint odbc) && go vet -tags odbc,iceberg ./... && "$$LINT" run ./...

# The unit and in-process tests, under the race detector. They start no server, and leave Iceberg's libraries out.
quick:
	go test -race -gcflags='modernc.org/...=-race=false' $$(go list ./... | grep -Ev '/tests/|lake|iceberg') ./tests/structure

# The histories in tests/cases, or those whose names match CASES. They need only PostgreSQL.
cases: build
	@$(call with,postgres) && $(TEST) -timeout 30m ./tests/cases -run 'TestCases/.*/$(or $(CASES),.*)'

# On the oldest and newest PostgreSQL, only the cases run in which the source's version matters.
test: build build-iceberg lint quick
	@$(call with,postgres versions pooler locale released kafka mysql lake odbc tsql browser) && $(MAKE) -s build-odbc && \
	$(TEST) -timeout 30m ./internal/db/... ./tests/... && \
	for bin in $$PG_OTHER_BINS; do \
		echo "With $$("$$bin/postgres" -V):" && \
		PG_BIN=$$bin $(TEST) -timeout 30m ./tests/cases -run 'TestCases/^(ddl|encodings|harmless|routine|rows|setup|types)$$/.*/postgres' || exit; \
	done

# All repetition: more scenarios of the delivery model, over 1,000 faults under the race detector,
# every planted fault, and all cases and the end-to-end suite on the oldest and newest PostgreSQL.
soak: fuzz
	go test -race ./internal/delivery -timeout 1h -rapid.checks=20000 -rapid.seed=$$(date +%s)
	@$(call with,postgres versions pooler locale released kafka lake odbc tsql browser) && $(RACE) -o bin/varve . && $(RACE) -tags iceberg -o bin/varve-iceberg . && $(RACE) -tags odbc -o bin/varve-odbc . && \
	export VARVE_ALL=1 GORACE="halt_on_error=1 atexit_sleep_ms=0" && \
	VARVE_SEEDS=$${VARVE_SEEDS:-4} VARVE_FAULTS=$${VARVE_FAULTS:-40} VARVE_PLANTS=99 $(TEST) -timeout 4h -v ./tests/databases -run 'Faults' && \
	VARVE_SEAL=1 $(TEST) -timeout 4h ./tests/cases && \
	for bin in $$PG_OTHER_BINS; do PG_BIN=$$bin VARVE_SEEDS=30 VARVE_EDITS=1000 $(TEST) -timeout 4h ./tests/cases ./tests/e2e || exit; done

fuzz:
	@grep -rn '^func Fuzz' --include='*_test.go' . | sed -E 's|/[^/]*:[0-9]+:func (Fuzz[A-Za-z0-9]*).*| \1|' | while read -r package name; do \
		echo "$$name" && go test "$$package" -run '^$$' -fuzz "^$$name\$$" -fuzztime "$${FUZZTIME:-30s}" || exit; \
	done

bench: build build-iceberg
	@$(call with,postgres released kafka sink lake odbc tsql) && $(MAKE) -s build-odbc && go test -tags odbc -p 1 -run '^$$' -bench '$(or $(BENCH),.)' -benchtime 1x -timeout 3h ./tests/bench ./tests/databases
	go test -run '^$$' -bench '$(or $(BENCH),.)' -cpu 1 ./internal/event/collapse
