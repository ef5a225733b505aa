# The assertions of test-install and test-pip.

# expect PATTERN COMMAND... runs a command that must print the pattern.
expect() {
  local output
  output=$("${@:2}")
  grep -qE "$1" <<<"$output" || { printf '%s did not print %s, but:\n%s\n' "${*:2}" "$1" "$output" >&2; exit 1; }
}

# refuses PATTERN COMMAND... runs a command that must fail, and say the pattern.
refuses() {
  local output
  if output=$("${@:2}" 2>&1); then
    echo "${*:2} did not fail" >&2
    exit 1
  fi
  grep -qE "$1" <<<"$output" || { printf '%s did not say %s, but:\n%s\n' "${*:2}" "$1" "$output" >&2; exit 1; }
}
