# A .gitlab-ci.yml for a runner that has the farm installed. Any exit status but 0 fails a job.
variables:
  FARM_RESULTS: /srv/farm/results

merge-request:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - >-
      farm run jobs/nightly.yaml --kind func --track "mr-$CI_MERGE_REQUEST_IID"
      --label "commit=$CI_COMMIT_SHA" -o junit.xml -o summary.md
  artifacts:
    when: always
    paths: [summary.md]
    reports: {junit: junit.xml}

nightly:
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  timeout: 10h
  script:
    - farm run jobs/nightly.yaml --label "commit=$CI_COMMIT_SHA" --deadline 06:30 -o nightly.html
    - farm regressions --track nightly
  artifacts:
    when: always
    paths: [nightly.html]
