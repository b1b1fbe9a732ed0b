"""Runs this machine's programs, unchanged, on an x86-64 processor emulated by Bochs, which unlike qemu has AVX-512.

The guest is Debian's Linux with one core, no network and no display. It boots from a CD image, runs one command from
its initramfs with the serial port as its terminal, and ends with a triple fault, at which Bochs exits.
"""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

import peers

TOOLS = peers.CACHE / "bochs"
LIBRARIES = TOOLS / "usr/lib/x86_64-linux-gnu"
BUSYBOX = TOOLS / "usr/bin/busybox"
RELEASE = "trixie"  # the first whose Bochs has AVX-VNNI
PACKAGES = ["bochs", "bochs-term", "bochsbios", "vgabios", "linux-image-cloud-amd64", "busybox-static"]
PACKAGES += ["isolinux", "syslinux-common", "genisoimage"]
TIMEOUT_SECONDS = 1800

MACHINE = """
cpu: model={cpu}, ips=200000000, reset_on_triple_fault=0
memory: guest=512, host=512
romimage: file="{tools}/usr/share/bochs/BIOS-bochs-latest", options=fastboot
vgaromimage: file="{tools}/usr/share/vgabios/vgabios.bin"
ata0-master: type=cdrom, path=cd.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=serial
display_library: term
sound: driver=dummy
speaker: enabled=0
clock: sync=none
log: bochs.log
panic: action=fatal
"""
KERNEL_OPTIONS = "console=ttyS0,115200 quiet panic=-1 reboot=triple mitigations=off nokaslr cryptomgr.notests"
INIT = """#!/busybox sh
/busybox mkdir /proc /sys
/busybox mount -t proc none /proc
/busybox mount -t sysfs none /sys
echo "<run>"
{command}
echo "<exit $?>"
/busybox stty -echo  # waits until the serial port has sent everything
/busybox reboot -f
"""

Command = Sequence[str | Path]


def tool(name: str) -> list[str | Path]:
    """The tools may need a newer C library than this machine's, so they run with their own."""
    return [LIBRARIES / "ld-linux-x86-64.so.2", "--library-path", LIBRARIES, TOOLS / "usr/bin" / name]


def copy_in(root: Path, file: Path) -> None:
    target = root / file.relative_to("/")
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(file, target)


def write_initramfs(root: Path, command: Command, target: Path) -> None:
    libraries = re.findall(r"(/.*) \(0x", subprocess.check_output(["ldd", command[0]], text=True))
    for file in [*map(Path, libraries), *(word for word in command if isinstance(word, Path))]:
        copy_in(root, file)
    shutil.copy(BUSYBOX, root)
    (root / "init").write_text(INIT.format(command=shlex.join(map(str, command))))
    (root / "init").chmod(0o755)
    names = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
    subprocess.run([BUSYBOX, "cpio", "-o", "-H", "newc", "-F", target], input=names, text=True, cwd=root, check=True)


def write_cd(folder: Path, command: Command) -> None:
    cd = folder / "cd"
    cd.mkdir()
    write_initramfs(folder / "root", command, cd / "initrd")
    shutil.copy(next(TOOLS.glob("boot/vmlinuz-*")), cd / "linux")
    shutil.copy(TOOLS / "usr/lib/ISOLINUX/isolinux.bin", cd)
    shutil.copy(TOOLS / "usr/lib/syslinux/modules/bios/ldlinux.c32", cd)
    (cd / "isolinux.cfg").write_text(f"default linux initrd=initrd {KERNEL_OPTIONS}\n")
    bootable = ["-b", "isolinux.bin", "-no-emul-boot", "-boot-load-size", "4", "-boot-info-table"]
    subprocess.run([*tool("genisoimage"), "-quiet", *bootable, "-o", folder / "cd.iso", cd], check=True)


def run(cpu: str, command: Command, folder: Path) -> tuple[int, str]:
    """Gives the command's exit status and output. Every Path in it is copied to the same place in the guest.

    `cpu` is one of Bochs's models. The machine's files and logs are left in `folder`.
    """
    unpack = Path(__file__).resolve().parent.parent / "scripts/unpack-packages"
    subprocess.run([unpack, TOOLS, "debian", RELEASE, "amd64", *PACKAGES], check=True)
    write_cd(folder, command)
    (folder / "bochsrc").write_text(MACHINE.format(cpu=cpu, tools=TOOLS))
    bochs = subprocess.run(
        [*tool("bochs-bin"), "-q", "-f", "bochsrc"],
        cwd=folder,
        env=os.environ | {"LTDL_LIBRARY_PATH": f"{LIBRARIES}/bochs/plugins", "TERM": "vt100"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=TIMEOUT_SECONDS,
    )
    serial = (folder / "serial").read_text(errors="replace") if (folder / "serial").exists() else ""
    result = re.search(r"<run>\n(.*?)<exit (\d+)>", serial, re.DOTALL)
    if not result:
        raise RuntimeError(f"the guest in {folder} stopped early:\n{serial}\n{bochs.stderr.decode(errors='replace')}")
    return int(result[2]), result[1]
