# A workflow for a self-hosted runner that has the farm installed. The job needs a `source`.
# Any exit status but 0 fails a step.
name: npu-farm
on:
  pull_request:
  schedule:
    - cron: "0 14 * * *"
permissions:
  contents: read
env:
  FARM_RESULTS: /srv/farm/results

jobs:
  pull-request:
    if: github.event_name == 'pull_request'
    runs-on: self-hosted
    steps:
      # This checks out the merge of the pull request, whose first parent is the target branch.
      - uses: actions/checkout@v4
        with: {fetch-depth: 2}
      - run: farm ab jobs/nightly.yaml HEAD^1 HEAD --changed -o junit.xml -o comment.md
      - if: always() && hashFiles('comment.md') != ''
        run: cat comment.md >>"$GITHUB_STEP_SUMMARY"

  nightly:
    if: github.event_name == 'schedule'
    runs-on: self-hosted
    timeout-minutes: 600
    steps:
      - uses: actions/checkout@v4
        with: {fetch-depth: 0}
      - run: farm run jobs/nightly.yaml --deadline 9h -o nightly.html
      - run: farm regressions --track nightly
      - if: always()
        uses: actions/upload-artifact@v4
        with: {name: nightly, path: nightly.html}
