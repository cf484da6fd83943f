tmp=$(mktemp -d) || exit 2
undo=:
trap 'eval "$undo" >/dev/null 2>&1; rm -rf "$tmp"' EXIT
trap 'exit 2' HUP INT TERM
hex() { od -An -N16 -tx1 /dev/urandom | tr -d ' \n' | cut -c "1-$1"; }
# send STEP METHOD URL [curl's options]
send() {
  step=$1 method=$2
  shift 2
  echo "> $method $*" | cut -c 1-400
  : >"$tmp/$step.body"
  if [ "$method" = HEAD ]; then set -- --head "$@"; else set -- -X "$method" "$@"; fi
  call -D "$tmp/$step.head" -o "$tmp/$step.body" -w '%{http_code} %{size_request}' "$@" >"$tmp/$step.result"
  read -r code size <"$tmp/$step.result"
  echo "${code:-000}" >"$tmp/$step.status"
  echo "${size:-0}" >"$tmp/$step.sent"
}
look() {
  status=$(cat "$tmp/$1.status") body=$(cat "$tmp/$1.body")
  printf '< %s %.400s\n' "$status" "$body"
  [ "$(cat "$tmp/$1.sent")" != 0 ] || unsent
}
# located STEP N: the segment of the step's Location header that has N more after it
located() { tr -d '\r' <"$tmp/$1.head" | sed -n 's/^[Ll]ocation: *//p' | sed 's/[?#].*//; s,/$,,' | awk -F/ "{print \$(NF - $2)}"; }
# await TRIES STATUS: polls a queued write. The status is then 200 if it is done, 400 if it failed, and else STATUS.
await() {
  for _ in $(seq "$1"); do
    poll >/dev/null; look wait >/dev/null
    if has_failed; then status=400; elif is_done; then status=200; else status=$2; sleep 0.2; continue; fi
    break
  done
  printf '< in the end: %.400s\n' "$body"
}
pick() { printf %s "$body" | jq -c "$@" 2>/dev/null; }
says() { printf %s "$body" | grep -Eiq -e "$1"; }
has_ids() { for id; do case $id in '' | null | . | ..) return 1 ;; esac; done; }
survived() { [ "$status" -ge 200 ] && [ "$status" -lt 500 ]; }
refused() { survived && ! accepted; }
unsent() { echo "Couldn't be tested: curl sent nothing."; exit 2; }
reproduced() { echo "REPRODUCED: $1"; exit 1; }
untested() { echo "Couldn't be tested: an earlier step failed."; exit 2; }
require_access() { case $status in 3?? | 401 | 403 | 429) echo "Couldn't be tested: the server turned it away."; exit 2 ;; esac; }
fine() { echo "Not reproduced."; exit 0; }
