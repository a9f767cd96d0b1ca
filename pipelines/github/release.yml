# An example for .github/workflows/. Plimsoll has no public address, so this takes it from a submodule at
# vendor/plimsoll. From a repository of your own it would be OWNER/REPOSITORY/pipelines/github@COMMIT.
# ./evaluate and ./publish stand for your own commands.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

# A run that is cancelled stays in the history as abandoned.
concurrency:
  group: release
  cancel-in-progress: false

jobs:
  # Each run of this job is an attempt.
  evaluate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          submodules: true
          persist-credentials: false
      - run: rustup default 1.95
      - id: gate
        uses: ./vendor/plimsoll/pipelines/github
        with:
          prereg: prereg.yaml
          command: ./evaluate results.jsonl
          results: results.jsonl
          registry: ${{ secrets.PLIMSOLL_REGISTRY }}
          token: ${{ secrets.PLIMSOLL_TOKEN }}
          key: ${{ secrets.PLIMSOLL_KEY }}
          log-key: ${{ secrets.PLIMSOLL_LOG_KEY }}
      - if: ${{ !cancelled() && steps.gate.outputs.receipt != '' }}
        uses: actions/upload-artifact@v6
        with:
          name: plimsoll-${{ github.run_attempt }}
          path: |
            ${{ steps.gate.outputs.receipt }}
            ${{ steps.gate.outputs.report }}

  # This job can be run again at no cost. It asks the registry anew, in case the claim no longer stands.
  release:
    needs: evaluate
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          submodules: true
          persist-credentials: false
      - run: rustup default 1.95
      - id: gate
        uses: ./vendor/plimsoll/pipelines/github
        with:
          prereg: prereg.yaml
          registry: ${{ secrets.PLIMSOLL_REGISTRY }}
          token: ${{ secrets.PLIMSOLL_READ_TOKEN }}
          log-key: ${{ secrets.PLIMSOLL_LOG_KEY }}
      - run: ./publish "$REPORT"
        env:
          REPORT: ${{ steps.gate.outputs.report }}
