version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - makezero
    - misspell
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - reassign
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      # Imports point down the layers of docs/architecture.md. Tests may import anything.
      rules:
        base:
          files: ["**/internal/base/**", "**/internal/wire/**", "**/api/**", "!$test"]
          list-mode: lax
          deny: &upwards
            - pkg: github.com/tenon-faas/tenon/internal/
              desc: imports point down the layers; declare what you need, and let internal/server connect it
          allow:
            - &base github.com/tenon-faas/tenon/internal/base/
            - &wire github.com/tenon-faas/tenon/internal/wire
        tenant:
          files: ["**/internal/tenant/**", "!$test"]
          list-mode: lax
          deny: *upwards
          allow:
            - *base
            - *wire
            - &tenant github.com/tenon-faas/tenon/internal/tenant
        shared:
          files: ["**/internal/backup/**", "**/internal/invoke/**", "**/internal/lease/**", "**/internal/outbound/**", "**/internal/store/**", "**/internal/usage/**", "!$test"]
          list-mode: lax
          deny: *upwards
          allow:
            - *base
            - *wire
            - *tenant
            - &invoke github.com/tenon-faas/tenon/internal/invoke
            - &lease github.com/tenon-faas/tenon/internal/lease
            - &outbound github.com/tenon-faas/tenon/internal/outbound
            - &store github.com/tenon-faas/tenon/internal/store
            - &usage github.com/tenon-faas/tenon/internal/usage
        erase:
          files: ["**/internal/erase/**", "!$test"]
          list-mode: lax
          deny: *upwards
          allow:
            - *base
            - *wire
            - *tenant
            - *store
            - *usage
        router:
          files: ["**/internal/router/**", "!$test"]
          list-mode: lax
          deny: *upwards
          allow:
            - *base
            - *wire
            - *tenant
            - *invoke
            - *lease
            - *store
            - *usage
            - *outbound
            - &router github.com/tenon-faas/tenon/internal/router
        executor:
          files: ["**/internal/executor/**", "!$test"]
          list-mode: lax
          deny: *upwards
          allow:
            - *base
            - *wire
            - *tenant
            - *invoke
            - *lease
            - *store
            - *usage
            - *outbound
            - &executor github.com/tenon-faas/tenon/internal/executor
        code:
          files: ["**/internal/code/**", "!$test"]
          list-mode: lax
          deny: *upwards
          allow:
            - *base
            - *wire
            - *tenant
            - *invoke
            - *lease
            - *store
            - *usage
            - &code github.com/tenon-faas/tenon/internal/code
        trigger:
          files: ["**/internal/trigger/**", "!$test"]
          list-mode: lax
          deny: *upwards
          allow:
            - *base
            - *wire
            - *tenant
            - *invoke
            - *lease
            - *store
            - *usage
            - &trigger github.com/tenon-faas/tenon/internal/trigger
        admin:
          files: ["**/internal/admin/**", "!$test"]
          list-mode: lax
          deny: *upwards
          allow:
            - *base
            - *wire
            - *tenant
            - *invoke
            - *lease
            - *store
            - *usage
            - *outbound
            - *executor
            - github.com/tenon-faas/tenon/internal/router/route
            - github.com/tenon-faas/tenon/internal/code/release
            - &admin github.com/tenon-faas/tenon/internal/admin
        apiserver:
          files: ["**/internal/apiserver/**", "!$test"]
          list-mode: lax
          deny: *upwards
          allow:
            - *base
            - *wire
            - &apiserver github.com/tenon-faas/tenon/internal/apiserver
        server:
          files: ["**/internal/server/**", "!$test"]
          list-mode: lax
          deny:
            - pkg: github.com/tenon-faas/tenon/internal/cli
              desc: the command line starts a server, not the other way round
        embedded-api:
          files: ["$all", "!**/internal/apiserver/**", "!**/internal/server/standalone/**", "!$test"]
          list-mode: lax
          deny:
            - pkg: *apiserver
              desc: only a standalone server embeds the API server
        client:
          files: ["**/internal/cli/**", "!**/internal/cli/serve/**", "!**/internal/cli/migrate/judge.go", "!$test"]
          list-mode: lax
          deny:
            - pkg: github.com/tenon-faas/tenon/internal/
              desc: the command line is a client; call the API, or move what both sides need to wire, api/v1 or base
          allow:
            - *base
            - *wire
            - *tenant
            - &cli github.com/tenon-faas/tenon/internal/cli
            # Fission's commands for versions write them through the Kubernetes API, by the same rules as the server.
            - github.com/tenon-faas/tenon/internal/code/release$
        # `tenon migrate` judges a Fission's objects by the server's own rules, before there is a server to ask.
        migrate:
          files: ["**/internal/cli/migrate/judge.go"]
          list-mode: lax
          deny: *upwards
          allow:
            - *base
            - *tenant
            - *cli
            - github.com/tenon-faas/tenon/internal/executor/backend/pod$
            - github.com/tenon-faas/tenon/internal/router/route$
    gocritic:
      disable-all: true
      enabled-checks:
        - initClause # a call that is made for its effect does not hide in the header of an if
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/tenon-faas/tenon

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

run:
  tests: true
  build-tags: [cgroup2]
