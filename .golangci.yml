version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - errorlint
    - gocritic
    - lll
    - misspell
    - nilerr
    - revive
    - unconvert
    - unparam
  settings:
    lll:
      line-length: 140
    gocritic:
      disabled-checks:
        - mapKey # tests key their cases by what people type, stray spaces included
  # Exceptions go here, and not into comments. Clones share the linter's cache, so a finding may name a file in a clone that is gone,
  # where no comment can be read.
  exclusions:
    rules:
      - path: fingerprint/fphttp/fphttp\.go$
        text: "^SA1019: (http2\\.|overHTTP2\\.)"
      - path: internal/device/sender/container_linux\.go$
        text: "^SA1019: files\\.NetTCP"
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable:
    - gofmt
