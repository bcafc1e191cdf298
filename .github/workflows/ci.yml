name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    container:
      # The pinned ROS needs Debian 12 and its Python 3.11.
      image: rust:1.95-bookworm
      # The live tests give DDS a network and a /dev/shm of its own.
      options: --cap-add SYS_ADMIN --cap-add NET_ADMIN --security-opt apparmor=unconfined --shm-size 2g
    steps:
      - uses: actions/checkout@v4
      - name: Prepare
        run: |
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
          apt-get update && apt-get install -y python3-dev python3-venv
          rustup component add clippy rustfmt
      - run: .ci/run
