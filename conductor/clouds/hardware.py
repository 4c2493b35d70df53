"""What the translators share about CPUs, NUMA nodes and devices."""

import re

MOST_CPUS = 16384
"""libvirt's own limit on a CPU's number."""

_RANGE = re.compile(r"(\^?)([0-9]{1,5})(?:-([0-9]{1,5}))?")
# By the start of the class code.
_PCI_KINDS = {"03": "gpu", "02": "nic", "0108": "nvme", "12": "accelerator"}


def number_set(text: str) -> set[int]:
    """CPUs or nodes as libvirt and Nova write them: `0-3,^2,8`."""
    included = excluded = 0
    for part in filter(None, "".join(text.split()).split(",")):
        match = _RANGE.fullmatch(part)
        if not match or not int(match[2]) <= int(match[3] or match[2]) < MOST_CPUS:
            raise ValueError(f"takes numbers under {MOST_CPUS}, as in 0-3,^2,8, not {text!r:.60}")
        bits = (2 << int(match[3] or match[2])) - (1 << int(match[2]))
        if match[1]:
            excluded |= bits
        else:
            included |= bits
    return {n for n, bit in enumerate(reversed(f"{included & ~excluded:b}")) if bit == "1"}


def pci_kind(class_code: str) -> str:
    """The resource that a PCI device counts as, from its class in hexadecimal: `0302`."""
    return next((kind for start, kind in _PCI_KINDS.items() if class_code.startswith(start)), "pci")
