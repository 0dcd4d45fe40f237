# shellcheck shell=bash
# TARGET_ARCH, which is arm64 or amd64, asks to build for that processor. If it is not this machine's,
# cross_cpu gets the name that GCC and qemu have for it. Otherwise that is empty.

cross_cpu=
case ${TARGET_ARCH:-} in
'') ;;
arm64) cross_cpu=aarch64 ;;
amd64) cross_cpu=x86_64 ;;
*)
  echo "TARGET_ARCH must be arm64 or amd64, not '$TARGET_ARCH'" >&2
  exit 1
  ;;
esac
[[ $cross_cpu != "$(uname -m)" ]] || cross_cpu=
