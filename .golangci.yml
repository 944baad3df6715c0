version: "2"

run:
  allow-parallel-runners: true

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - rowserrcheck
    - unconvert
  settings:
    gocritic:
      disabled-checks:
        - ifElseChain
        - appendAssign
    staticcheck:
      # The defaults, less the quick fixes, which are matters of taste.
      checks: [all, -ST1000, -ST1003, -ST1016, -ST1020, -ST1021, -ST1022, "-QF*"]
  exclusions:
    presets:
      - std-error-handling # Close, Flush, printing, os.Remove

formatters:
  enable:
    - gofmt
    - goimports

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
