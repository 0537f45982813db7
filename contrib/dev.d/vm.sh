# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# A real kernel: Debian's, with Soft-RoCE, in an emulated guest that has no
# network device and sees the host's files read-only.

vm_dir=${root:?}/.dev/vm
vm_tools=$vm_dir/tools
# The guest's /run/out
vm_out=$vm_dir/out

vm_install() {
    local recipe

    recipe=$(cat "$root"/contrib/vm/{install,init} | cksum)
    stamp_is "$vm_tools/recipe" "$recipe" && return
    note "unpacking Debian's QEMU and kernel in $vm_tools"
    rm -rf "$vm_tools"
    quietly "$vm_dir/install.log" timeout --verbose 900 \
        "$root/contrib/vm/install" "$vm_tools" </dev/null >&2
    echo "$recipe" >"$vm_tools/recipe"
}

# vm_script CMD...: prints the script that runs CMD in the guest, in this folder
# and with the settings that concern it.
vm_script() {
    local name

    printf 'export PATH=%q\n' "$vm_tools/bin:$PATH"
    for name in $(compgen -e); do
        case $name in
        UCX_* | OMPI_* | CCBUF_* | GTEST_*)
            printf 'export %s=%q\n' "$name" "${!name}"
            ;;
        esac
    done
    printf 'cd %q && exec' "$PWD"
    printf ' %q' "$root/contrib/vm/guest" "$@"
    echo
}

# vm_boot SECONDS CMD...: runs CMD in a new guest, and returns its exit status.
vm_boot() {
    local limit=$1 share=$vm_tools/root/usr/share status=0
    local files=local,security_model=none,multidevs=remap
    local kernel='console=ttyS0 loglevel=4 panic=-1 oops=panic mitigations=off'

    # QEMU 7.2's cmpxchg16b can leave garbage in the flags, on which the kernel faults.
    kernel+=' tsc=reliable no_timer_check clearcpuid=cx16'

    rm -rf "$vm_out"
    mkdir "$vm_out"
    vm_script "${@:2}" >"$vm_out/start"

    # A comma in an option's value is written twice. The pipe keeps QEMU from
    # changing the modes of the caller's terminal.
    QEMU_MODULE_DIR=$vm_tools/root/usr/lib/x86_64-linux-gnu/qemu \
        timeout --foreground --kill-after 10 "$limit" \
        "$vm_tools/bin/qemu-system-x86_64" -L "$share/qemu" -L "$share/seabios" \
        -nodefaults -no-user-config -display none -nic none -no-reboot \
        -accel tcg,thread=multi -cpu Westmere -smp 2 -m 4G \
        -kernel "$vm_tools/vmlinuz" -initrd "$vm_tools/initrd" \
        -append "$kernel" \
        -serial "file:$vm_out/console.log" -serial stdio \
        -virtfs "$files,mount_tag=root,path=/,readonly=on" \
        -virtfs "$files,mount_tag=out,path=${vm_out//,/,,}" \
        </dev/null 8>&- | cat || status=$?

    [[ -s $vm_out/status ]] && return "$(<"$vm_out/status")"
    [[ -f $vm_out/console.log ]] && tail -n 60 "$vm_out/console.log" >&2
    if ((status == 124 || status == 137)); then
        note "the guest did not report within $limit s (CCBUF_VM_TIMEOUT)"
    else
        note "the guest ended without a report; QEMU's exit status is $status"
    fi
    return 125
}

vm_test() {
    local limit=$1 status=0

    sandbox_forget_settings
    run_enter release
    vm_boot "$limit" "$root/test/vm/run" "${@:2}" || status=$?
    if ((status != 0)); then
        echo "failed vm: the guest did not finish its jobs (status $status)" \
            >"$vm_out/guest.results"
        touch "$vm_out/guest.log"
    fi
    check_dir=$vm_out check_report "$3"
}

cmd_vm() {
    local form=short limit=900

    if [[ ${1:-} == --all ]]; then
        form=all limit=7200
        shift
    fi
    case $form:$#:${1:-} in
    short:1:--) usage_error "vm -- needs a command" ;;
    short:*:--) limit=3600 ;;
    *:0: | *:1:[^-]*) ;;
    *) usage_error "vm takes [--all] [PATTERN], or -- and a command" ;;
    esac
    limit=${CCBUF_VM_TIMEOUT:-$limit}

    if [[ ${1:-} == -- && "$PWD/ $*" != */release/test/* ]]; then
        build release product
    else
        build release all
    fi
    lock_until_exit "$vm_dir/lock"
    vm_install
    if [[ ${1:-} == -- ]]; then
        run_enter release
        vm_boot "$limit" "${@:2}"
    else
        vm_test "$limit" "$form" "${1:-.}"
    fi
}
