# shellcheck shell=bash
# Starts, awaits and ends the lab's own processes, and never any other.

fail() {
  echo "lab: $*" >&2
  exit 1
}

within() { # SECONDS COMMAND...
  local give_up=$((SECONDS + $1)) output
  shift
  until output=$("$@" 2>&1); do
    if ((SECONDS >= give_up)); then
      printf 'lab: gave up on: %s\n%s\nThe logs are in %s/log.\n' "$*" "$output" "$LAB_DIR" >&2
      return 1
    fi
    sleep 0.2
  done
}

# Process IDs are reused. With its start time, one names a single process, until that has exited.
identity_of() { # PID
  local stat fields
  stat=$(cat "/proc/$1/stat" 2>/dev/null) || return 0
  read -ra fields <<<"${stat##*) }"
  [[ ${fields[0]} == Z ]] || echo "$1 ${fields[19]}"
}

start_daemon() { # NAME COMMAND...
  local name=$1
  shift
  ! is_running "$name" || return 0
  setsid "$@" </dev/null &>>"$LAB_DIR/log/$name.log" &
  identity_of $! >"$LAB_DIR/daemons/$name"
  disown
}

pid_of() { cut -d ' ' -f 1 "$LAB_DIR/daemons/$1"; }

is_running() { # NAME
  [[ -s $LAB_DIR/daemons/$1 && $(identity_of "$(pid_of "$1")") == "$(<"$LAB_DIR/daemons/$1")" ]]
}

has_ended() { ! is_running "$1"; }

stop_daemon() { # NAME
  if is_running "$1"; then
    kill -KILL -- "-$(pid_of "$1")"
    within 30 has_ended "$1"
  fi
  rm -f "$LAB_DIR/daemons/$1"
}
