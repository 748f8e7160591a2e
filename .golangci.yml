version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - misspell
    - nilerr
    - unconvert
    - usetesting
    - wastedassign
  settings:
    # The import rule of docs/architecture.md. depguard sees only direct imports: internal/importrule checks the rest.
    depguard:
      rules:
        core:
          list-mode: lax
          files:
            - "${base-path}/broker/**"
            - "${base-path}/housekeeping/**"
            - "${base-path}/raftlog/**"
            - "${base-path}/fsm/**"
            - "${base-path}/store/**"
            - "!$test"
          deny:
            - pkg: github.com/keelmq/keelmq/remoting
              desc: the core knows no wire protocol
            - pkg: github.com/keelmq/keelmq/front
              desc: fronts call the core, and never the other way
            - pkg: github.com/keelmq/keelmq/internal/relay
              desc: the relay carries a wire protocol
            - pkg: github.com/keelmq/keelmq/client
              desc: the SDK speaks a wire protocol
        message:
          list-mode: lax
          files:
            - "${base-path}/message/**"
            - "!$test"
          deny:
            - pkg: github.com/keelmq/keelmq
              desc: every layer imports message, so it imports none of them
  exclusions:
    presets:
      - std-error-handling
formatters:
  enable:
    - gofmt
