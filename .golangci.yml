version: "2"
run:
  build-tags: [odbc, iceberg]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, gocritic, intrange, misspell, nilerr, nolintlint, revive, rowserrcheck, unconvert, unparam, usestdlibvars]
  settings:
    staticcheck:
      # Naming an embedded field says which of two names is meant.
      checks: [all, -QF1008]
      # IBM writes Db2.
      initialisms: [API, CPU, DNS, EOF, GUID, HTML, HTTP, ID, IP, JSON, SQL, TCP, TLS, UID, URL, UTF8, UUID, XML]
    gocritic:
      disabled-checks: [appendAssign, ifElseChain]
  exclusions:
    presets: [std-error-handling]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/varve-cdc/varve]
