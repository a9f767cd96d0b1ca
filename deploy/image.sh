# For the scripts that build an image from this machine's files. They lay those out under $root.

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/root
umask 022

# add_libraries PROGRAM...: those that they load.
add_libraries() {
  ldd "$@" | awk '/^\t/ && match($0, /\/[^ ]+/) { print substr($0, RSTART, RLENGTH) }' | sort -u |
    while read -r library; do install -D "$library" "$root$library"; done
}

# write_image NAME OUT.tar PROGRAM...
write_image() {
  local image=$1 out=$2 program
  install -d -m 1777 "$root/tmp"
  buildah bud --quiet --file "$(dirname "${BASH_SOURCE[0]}")/Containerfile" --tag "$image" "$work" >/dev/null
  buildah push --quiet "$image" "docker-archive:$work/image.tar:$image"

  # A library that is missing shows here, and not in the cluster.
  container=$(buildah from --quiet --pull-never "$image")
  trap 'buildah rm "$container" >/dev/null; rm -rf "$work"' EXIT
  for program in "${@:3}"; do
    buildah run --isolation chroot "$container" -- "$program" --version
  done

  mv "$work/image.tar" "$out"
  echo "$image is in $out, $(($(stat -c %s "$out") / 1000000)) MB"
}
