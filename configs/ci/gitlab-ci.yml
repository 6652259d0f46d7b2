# A .gitlab-ci.yml for a runner that has the farm installed. Any exit status but 0 fails a job.
variables:
  FARM_RESULTS: /srv/farm/results

# The job needs a `source`. Both commits are built and run side by side, so no history is needed.
merge-request:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: "0"
  script:
    - >-
      farm ab jobs/nightly.yaml "$CI_MERGE_REQUEST_DIFF_BASE_SHA" "$CI_COMMIT_SHA"
      --changed -o junit.xml -o comment.md
  artifacts:
    when: always
    expose_as: npu-farm
    paths: [comment.md]
    reports: {junit: junit.xml}

nightly:
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  timeout: 10h
  variables:
    GIT_DEPTH: "0"
  script:
    - farm run jobs/nightly.yaml --deadline 06:30 -o nightly.html
    - farm regressions --track nightly
  artifacts:
    when: always
    paths: [nightly.html]
