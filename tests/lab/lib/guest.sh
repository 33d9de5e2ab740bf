# shellcheck shell=bash
# Runs a command in a QEMU guest with Debian's kernel, so that the nodes in it share no kernel with the
# host. The guest sees the host's files, but keeps its writes in its own memory. Its network is the lab's.

GUEST=$LAB_CACHE/guest/root
GUEST_MODULES=(virtio_pci virtio_net 9pnet_virtio 9p overlay veth bridge)

# Hosts have gone down around such steps, for a cause that is not known.
only_in_guest() { # STEP
  [[ ${LAB_IN_GUEST:-} ]] || fail "$1 is not run on the host's kernel. Start the lab under: tests/lab/lab in-guest"
}

guest_programs() {
  local kernel
  [[ $(uname -m) == x86_64 ]] || fail "the guest is for x86_64 only, and this machine is $(uname -m)."
  [[ ! -e $LAB_CACHE/guest/complete ]] || return 0
  refresh_apt
  kernel=$(apt-cache depends linux-image-amd64 | awk '$1 == "Depends:" {print $2}')
  debian_programs guest qemu-system-{x86,common,data} seabios "$kernel"
}

write_guest_initramfs() { # FOLDER
  local root=$1/initramfs version
  version=$(basename "$GUEST"/lib/modules/*)
  [[ -e $GUEST/lib/modules/$version/modules.dep ]] || busybox depmod -b "$GUEST" "$version"
  install -D "$(command -v busybox)" "$root/bin/busybox"
  (
    cd "$GUEST/lib/modules/$version" || exit
    mkdir -p "$root/lib/modules/$version"
    grep -E "/($(IFS='|' && echo "${GUEST_MODULES[*]}"))\.ko:" modules.dep | tr -d : |
      xargs cp --no-clobber --parents --target-directory "$root/lib/modules/$version" modules.dep 2>/dev/null
  )
  cat >"$root/init" <<INIT
#!/bin/busybox sh
set -e
/bin/busybox --install -s /bin
modprobe -a ${GUEST_MODULES[*]}
mkdir /host /scratch /guest
mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 host /host
mount -t tmpfs none /scratch
mkdir /scratch/upper /scratch/work
mount -t overlay -o lowerdir=/host,upperdir=/scratch/upper,workdir=/scratch/work none /guest
cd /guest
mount -t proc none proc
mount -t sysfs none sys
mount -t cgroup2 none sys/fs/cgroup
mount -t devtmpfs none dev
mkdir dev/pts dev/shm lab
mount -t devpts none dev/pts
ln -s /proc/self/fd dev/fd
mount -t tmpfs none run
mount -t tmpfs none lab
mkdir .$HOSTS_LAB
mount -t 9p -o ro,trans=virtio,msize=512000 lab .$HOSTS_LAB
ip link set lo up
exec switch_root . /bin/bash $1/command
INIT
  chmod +x "$root/init"
  (cd "$root" && find . | busybox cpio -o -H newc 2>/dev/null) >"$1/initramfs.cpio"
}

# Go's collector and its many short sleeps are costly under emulation, hence GOGC and highres=off.
## in-guest COMMAND... -- Run a command in QEMU. A lab that it starts ends with it.
verb_in_guest() {
  local work=$LAB_DIR/guest
  export LAB_SLOWNESS=4
  lay_foundations
  trap verb_down EXIT
  guest_programs >&2
  await_a_guest
  write_guest_initramfs "$work"
  {
    export -p
    printf 'cd %q\nexport LAB_DIR=/lab/state LAB_IN_GUEST=yes GOGC=400\n' "$PWD"
    printf '%q ' "$@"
    # shellcheck disable=SC2016 # For the guest's shell.
    printf '</dev/null 2>&1 | cat\necho "${PIPESTATUS[0]}" >/dev/ttyS1\nbusybox poweroff -f\n'
  } >"$work/command"
  LD_LIBRARY_PATH=$(libraries_of guest) QEMU_MODULE_DIR=$(echo "$GUEST"/usr/lib/*/qemu) \
    nsenter --net=/run/netns/spo-switch \
    "$GUEST/usr/bin/qemu-system-x86_64" -L "$GUEST/usr/share/qemu" -L "$GUEST/usr/share/seabios" \
    -nodefaults -display none -no-reboot -accel tcg,thread=multi,tb-size=2048 -cpu Westmere -smp "$(nproc)" -m 8G \
    -kernel "$GUEST"/boot/vmlinuz-* -initrd "$work/initramfs.cpio" \
    -append 'console=ttyS0 loglevel=2 panic=-1 mitigations=off tsc=reliable init_on_alloc=0 apparmor=0 highres=off' \
    -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
    -virtfs "local,path=$LAB_DIR,mount_tag=lab,security_model=none,readonly=on" \
    -netdev tap,id=uplink,ifname=guest,script=no,downscript=no -device virtio-net-pci,netdev=uplink,romfile= \
    -serial stdio -serial "file:$work/status" </dev/null | sed --unbuffered 's/\r$//'
  [[ -s $work/status ]] || fail "the guest stopped before its command had ended. Its last words are above."
  return "$(tr -d '\r' <"$work/status")"
}
