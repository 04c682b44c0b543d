"""The mount table, /etc/fstab, and whether remote mounts respond."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable
from shlex import join

from msgspec import Struct, field

from seatrial.core.errors import ParseError
from seatrial.core.regex import regex
from seatrial.parsers import sysfs

# The kernel lists a mount under its real path. Only a folder that it does not list is resolved, so that a dead file
# server is seldom touched, and an automount never. %b takes three octal digits only after a zero.
_RESOLVE = r"""resolve() {
grep -qF -- " $1 " /proc/self/mounts && return
(real=$(timeout -s KILL 3 readlink -f -- "$(printf %b "$(printf %s "$1" | sed 's/\\/&0/g')")"); code=$?
printf '/resolved:%s %s %s\n' "$1" $code "$real") </dev/null 2>/dev/null &
}
while read -r source name type options rest || [ -n "$name" ]; do
case $source:,$options, in \#*|*,noauto,*|*,x-systemd.automount,*) continue ;; esac
case $name in /*) resolve "$name" ;; esac
done 2>/dev/null </etc/fstab"""
TIMEOUT_SECONDS = 8
_REMOTE = "nfs|nfs4|cifs|smb3|lustre|beegfs|gpfs|wekafs|ceph|panfs|glusterfs|virtiofs|9p|fuse|fuse.*"
# All mounts are tested in parallel, by processes that hold none of our pipes, so a hung one blocks nothing else.
ANSWERS_COMMAND = f"""while read -r source name type rest; do
case $name in /var/lib/kubelet/*|/run/user/*|/proc/*|/sys/*|/snap/*) continue ;; esac
case $type in {_REMOTE}) (
folder=$(printf %b "$(printf %s "$name" | sed 's/\\\\/&0/g')") error=
timeout -s KILL {TIMEOUT_SECONDS} stat -f -- "$folder" >/dev/null 2>&1; code=$?
[ $code = 1 ] && error=$(timeout -s KILL 2 stat -f -- "$folder" 2>&1 >/dev/null)
printf '%s %s %s\\n' "$name" $code "${{error##*: }}" ) 2>/dev/null & ;; esac
done </proc/self/mounts; wait; {sysfs.command()}"""
_ESCAPE = regex(r"\\([0-7]{3})")
_ANSWER = regex(r"^(/\S*) (\d{1,3}) ?(.*)$", re.MULTILINE)
_KILLED = ("124", "137")


class Mount(Struct, frozen=True):
    source: str
    folder: str
    type: str
    options: frozenset[str]
    #: Those of the file system itself, which is where the kernel marks one that it has made read-only.
    super_options: frozenset[str] = frozenset()


class Mounts(Struct, frozen=True):
    #: The topmost mount at each mount point.
    mounted: dict[str, Mount]
    fstab: dict[str, Mount]
    #: The resolved paths of folders that are not mount points; None if resolving timed out.
    real_paths: dict[str, str | None] = field(default_factory=dict)

    def real_path(self, folder: str) -> str | None:
        return self.real_paths.get(folder, folder)


def command(folders: Iterable[str]) -> str:
    """Lists the mounts and /etc/fstab, and follows the symbolic links of its folders and of these."""
    escaped = (re.sub(r"[ \t\n\\]", lambda char: f"\\{ord(char[0]):03o}", folder) for folder in folders)
    calls = "".join(f"{join(['resolve', folder])}; " for folder in escaped)
    return f"{_RESOLVE}\n{calls}wait; {sysfs.command('/proc/self/mountinfo', '/etc/fstab')}"


def normalised(folder: str) -> str:
    """Without doubled or trailing slashes, or dots."""
    return posixpath.normpath(re.sub("^/+", "/", folder))


def _unescaped(name: str) -> str:
    return _ESCAPE.sub(lambda code: chr(int(code[1], 8)), name)


def parse(text: str) -> Mounts:
    files = sysfs.parse(text)
    mounted, fstab = [], []
    for line in files.get("/proc/self/mountinfo", "").splitlines():
        mount, _, superblock = (half.split(" ") for half in line.partition(" - "))
        if len(mount) >= 6 and len(superblock) >= 3:
            options = (frozenset(words.split(",")) for words in (mount[5], superblock[2]))
            mounted.append(Mount(_unescaped(superblock[1]), _unescaped(mount[4]), superblock[0], *options))
    for words in (line.split() for line in files.get("/etc/fstab", "").splitlines()):
        if len(words) >= 3 and not words[0].startswith("#") and words[1].startswith("/") and words[2] != "swap":
            folder = normalised(_unescaped(words[1]))
            fstab.append(Mount(words[0], folder, words[2], frozenset("".join(words[3:4]).split(","))))
    if not mounted:
        raise ParseError("/proc/self/mountinfo lists no mount")
    real_paths = {
        normalised(_unescaped(name)): None if code in _KILLED else real
        for name, code, real in _ANSWER.findall(files.get("/resolved", ""))
        if real or code in _KILLED
    }
    return Mounts({mount.folder: mount for mount in mounted}, {mount.folder: mount for mount in fstab}, real_paths)


def parse_answers(text: str) -> dict[str, str]:
    """The error of each mount that failed. A mount that only denies this user access is healthy."""
    sysfs.parse(text)  # Raises on incomplete output, which must not read as "no failures".
    return {
        _unescaped(name): f"no response in {TIMEOUT_SECONDS} s" if code in _KILLED else error
        for name, code, error in _ANSWER.findall(text)
        if code in _KILLED or (error and error not in ("Permission denied", "No such file or directory"))
    }
