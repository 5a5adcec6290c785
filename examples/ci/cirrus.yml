# Crash-tests builds that other tasks have made. Add this to .cirrus.yml, and set what is marked.
# Each of those tasks puts its build in the HTTP cache, under the key `patched` or `base`:
#
#   walproof_script: |
#     tar -cf /tmp/build.tar -C build/tmp_install .
#     curl -fsS --data-binary @/tmp/build.tar "http://$CIRRUS_HTTP_CACHE_HOST/walproof-$CIRRUS_BUILD_ID-patched"

walproof_template: &walproof
  container:
    image: debian:13 # SET: the image that the builds were made in, which has their libraries
    cpu: 4
    memory: 8G
  env:
    CIRRUS_SHELL: bash
    WALPROOF: ./walproof # SET: what pip installs, such as a git URL
    SHARDS: 2
    # The report takes a result for stale unless its build is at the same path there.
    WORK: /tmp/walproof-ci
  packages_script: apt-get update && apt-get install -y --no-install-recommends curl gcc git libc6-dev python3-venv
  install_script: python3 -m venv "$WORK/venv" && "$WORK/venv/bin/pip" install --quiet "$WALPROOF"
  unpack_script: |
    set -eo pipefail
    for build in patched base; do
      mkdir -p "$WORK/$build"
      curl -fsS "http://$CIRRUS_HTTP_CACHE_HOST/walproof-$CIRRUS_BUILD_ID-$build" | tar -x -C "$WORK/$build"
    done

walproof_shard_task:
  <<: *walproof
  alias: walproof_shard
  depends_on: [patched, base] # SET: the tasks that make the builds
  matrix:
    - name: walproof 1
      env: { SHARD: 1 }
    - name: walproof 2
      env: { SHARD: 2 }
  crash_test_script: |
    set -eo pipefail
    arguments=() # SET: such as (-c my_feature=on --sql my.sql)
    # Only the report can judge 1 and 3: a function that this shard missed may run in another.
    "$WORK/venv/bin/walproof" pg --bin "$WORK/patched" --base "$WORK/base" --shard "$SHARD/$SHARDS" "${arguments[@]}" ||
      case $? in 1 | 3) ;; *) exit 1 ;; esac
    tar -cf "$WORK/shard.tar" --exclude=walproof-out/results/pg.json walproof-out
    curl -fsS --data-binary "@$WORK/shard.tar" "http://$CIRRUS_HTTP_CACHE_HOST/walproof-$CIRRUS_BUILD_ID-shard-$SHARD"

walproof_report_task:
  <<: *walproof
  depends_on: [walproof_shard]
  report_script: |
    set -eo pipefail
    for shard in $(seq "$SHARDS"); do
      curl -fsS "http://$CIRRUS_HTTP_CACHE_HOST/walproof-$CIRRUS_BUILD_ID-shard-$shard" | tar -x
    done
    "$WORK/venv/bin/walproof" report --format junit >walproof-out/junit.xml || true
    "$WORK/venv/bin/walproof" report
  always:
    report_artifacts:
      path: walproof-out/**
    junit_artifacts:
      path: walproof-out/junit.xml
      format: junit
