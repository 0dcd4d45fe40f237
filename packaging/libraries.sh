# shellcheck shell=bash
# For the scripts that copy a program's shared libraries, on Debian or Ubuntu.

notices=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../THIRD_PARTY_NOTICES.md")

fail() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# Usage: list_libraries PROGRAM [CPU FOR QEMU]
# Prints the path of every library that PROGRAM loads, the loader included.
list_libraries() {
  local listing lister=(ldd)
  [[ -z ${2:-} ]] || lister=("qemu-$2" -E LD_TRACE_LOADED_OBJECTS=1)
  listing=$("${lister[@]}" "$1") || fail "cannot list the libraries of $1"
  [[ $listing != *'not found'* ]] || fail "a library of $1 is missing: $listing"
  awk '$2 == "=>" { print $3 } $1 ~ /^\// { print $1 }' <<<"$listing"
}

# Fails unless the notices name this library, as `libz` names /usr/lib/libz.so.1.
require_notice() {
  local name=${1##*/}
  name=${name%%.so*}
  [[ $name != ld-linux* ]] || name=ld-linux
  grep -qF "\`$name\`" "$notices" || fail "$1 has no entry in ${notices##*/}: add \`$name\` there"
}

# Prints NAME or NAME:ARCHITECTURE.
# dpkg may know a file by its name from before /lib became a link to /usr/lib.
package_of() {
  local path owner
  path=$(realpath "$1")
  owner=$(dpkg-query --search "$path" 2>/dev/null || dpkg-query --search "${path#/usr}") ||
    fail "no package owns $1, so its licence is unknown"
  tail -n 1 <<<"$owner" | sed 's/: .*//'
}

# Copies a package's copyright file, and the licence texts that it refers to, into FOLDER.
copy_licences() {
  local package=${1%:*} folder=$2 text
  install -D -m 644 "/usr/share/doc/$package/copyright" "$folder/$package/copyright"
  for text in /usr/share/common-licenses/*; do
    if grep -qE "$text([^-]|$)" "$folder/$package/copyright"; then
      install -D -m 644 -t "$folder/common-licenses" "$text"
    fi
  done
  # shellcheck disable=SC2016
  dpkg-query --show --showformat '${Package}: source package ${source:Package} ${source:Version}\n' \
    "$1" >"$folder/$package/source"
}
