version: "2"
run:
  allow-parallel-runners: true
linters:
  default: standard
  enable: [errorlint, lll, misspell, unconvert]
  settings:
    errorlint:
      errorf: false # %v keeps a cause from matching where it would mislead
    lll:
      line-length: 120
      tab-width: 4
  exclusions:
    presets: [std-error-handling]
    rules:
      - {path: fields/where/where_test.go, linters: [misspell]} # it tests misspelt operators
      - {text: "SA5008: .* `embed`", linters: [staticcheck]} # it knows only the JSON library's older name for the option
      # It cannot follow hidden.Of, whose interface is generic, to the parts that it reaches.
      - {text: "hiddenOf|moreResources|forCommands", linters: [unused]}
      - {path: internal/hidden/, linters: [unused]}
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
