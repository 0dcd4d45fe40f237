# shellcheck shell=bash
# What the deployment checks share. It gives each a scratch folder, and ends the check's own jobs.

checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
scratch=$(mktemp -d)

clean_up() {
  jobs -p | xargs -r kill -KILL 2>/dev/null || true
  wait 2>/dev/null
  rm -rf --one-file-system "$scratch"
}
trap clean_up EXIT

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

need_programs() {
  local program
  for program in "$@"; do
    command -v "$program" >/dev/null || fail "this check needs $program on the PATH"
  done
}

expect_contains() {
  [[ $1 == *"$2"* ]] || fail "expected '$2' in: $1"
}

# Usage: expect_failure WORDS COMMAND...
expect_failure() {
  local words=$1 output status=0
  output=$("${@:2}" 2>&1) || status=$?
  ((status == 1)) || fail "expected status 1, not $status: $output"
  expect_contains "$output" "$words"
}

# Usage: await_ready LOG PROCESS
await_ready() {
  until grep -qs ' info ready$' "$1"; do
    kill -0 "$2" 2>/dev/null || fail "the server ended: $(tail -n 30 "$1")"
    sleep 0.1
  done
}

port_in_log() {
  sed -n 's/.* listening on .*[: ]\([0-9][0-9]*\)$/\1/p' "$1" | head -n 1
}

# Prints the list under KEY in the JSON on standard input, with commas between the numbers.
numbers_under() {
  tr -d ' \n' | sed -n "s/.*\"$1\":\[\([^]]*\)\].*/\1/p"
}

# Usage: is_digits_answer NUMBERS
# True if they are PyTorch's answer to the example's request, with commas between them.
is_digits_answer() {
  awk -v actual="$1" \
    -v expected="$(numbers_under output <"$checkout/examples/digits_expected.json")" 'BEGIN {
      count = split(expected, wanted, ",")
      for (i = split(actual, got, ",") == count ? count : 0; i > 0; i--) {
        error += (got[i] - wanted[i]) ^ 2
        size += wanted[i] ^ 2
      }
      exit !(error < 1e-8 * size)
    }'
}

# Usage: expect_digits_at URL [COMMAND THAT RUNS CURL...]
expect_digits_at() {
  local reply
  reply=$("${@:2}" curl --silent --show-error --max-time 30 --noproxy '*' \
    --data "@$checkout/examples/digits_request.json" "$1")
  is_digits_answer "$(numbers_under data <<<"$reply")" || fail "a wrong reply from $1: $reply"
}

# Usage: expect_digits MODEL_URL [COMMAND THAT RUNS CURL...]
expect_digits() {
  expect_digits_at "$1/infer" "${@:2}"
}

# Usage: expect_serves COMMAND...
# COMMAND must become `brine serve` for the digit classifier.
expect_serves() {
  local log process
  log=$(mktemp -p "$scratch")
  BRINE_HTTP_PORT=0 "$@" >"$log" 2>&1 &
  process=$!
  await_ready "$log" "$process"
  expect_digits "127.0.0.1:$(port_in_log "$log")/v2/models/digits"
  kill -TERM "$process"
  wait "$process" || fail "the server did not stop cleanly: $(tail -n 30 "$log")"
}
