"""libvirt's XML, written as it prints it. Its test driver also takes the devices and domains."""

from conductor.clouds.libvirt.machine import Machine

GIB_KB = 1 << 20


def cell(number, cores, memory_gb=16, pages=None, small_kb=4):
    cpus = "".join(
        f"<cpu id='{thread}' siblings='{','.join(map(str, core))}'/>"
        for core in cores
        for thread in core
    )
    huge = {2048: 0, GIB_KB: 0} | (pages or {})
    small = (memory_gb * GIB_KB - sum(size * count for size, count in huge.items())) // small_kb
    sizes = "".join(
        f"<pages unit='KiB' size='{size}'>{count}</pages>"
        for size, count in {small_kb: small, **huge}.items()
    )
    memory = f"<memory unit='KiB'>{memory_gb * GIB_KB}</memory>"
    return f"<cell id='{number}'>{memory}{sizes}<cpus>{cpus}</cpus></cell>"


TWO_SOCKETS = (
    cell(0, [(n, n + 8) for n in range(4)], pages={2048: 1024}),
    cell(1, [(n, n + 8) for n in range(4, 8)], pages={2048: 1024, GIB_KB: 4}),
)


def capabilities(cells=TWO_SOCKETS, hypervisors=("qemu", "kvm")):
    types = "".join(f"<domain type='{each}'/>" for each in hypervisors)
    return f"""<capabilities><host>
      <cpu><arch>x86_64</arch><model>EPYC-Milan</model><vendor>AMD</vendor></cpu>
      <topology><cells num='{len(cells)}'>{"".join(cells)}</cells></topology>
    </host><guest><os_type>hvm</os_type><arch name='x86_64'>{types}</arch></guest></capabilities>"""


def pci(bus, ids="10de:1eb8", class_code="0x030200", node=1, driver="nvidia"):
    vendor, product = ids.split(":")
    return f"""<device><name>pci_0000_{bus:02x}_00_0</name><driver><name>{driver}</name></driver>
      <capability type='pci'><class>{class_code}</class>
        <domain>0</domain><bus>{bus}</bus><slot>0</slot><function>0</function>
        <product id='0x{product}'>Tesla T4</product><vendor id='0x{vendor}'>NVIDIA</vendor>
        {"" if node is None else f"<numa node='{node}'/>"}
      </capability></device>"""


def domain(name, vcpus=2, memory_gb=2, pins=(), emulator=None, buses=(), more="", disk=""):
    tune = "".join(f"<vcpupin vcpu='{n}' cpuset='{cpus}'/>" for n, cpus in enumerate(pins))
    tune += f"<emulatorpin cpuset='{emulator}'/>" if emulator else ""
    devices = "".join(
        "<hostdev mode='subsystem' type='pci'><source>"
        f"<address domain='0x0000' bus='0x{bus:02x}' slot='0x00' function='0x0'/>"
        "</source></hostdev>"
        for bus in buses
    )
    if disk:
        devices += (
            f"<disk type='file' device='disk'><source file='{disk}'/><target dev='vda'/></disk>"
        )
    return f"""<domain type='test'><name>{name}</name><os><type>hvm</type></os>
      <memory unit='KiB'>{memory_gb * GIB_KB}</memory><vcpu>{vcpus}</vcpu>
      <cputune>{tune}</cputune>{more}<devices>{devices}</devices></domain>"""


def machine(cells=TWO_SOCKETS, devices=(), domains=(), **options):
    return Machine(capabilities(cells, **options), 16, 32768, list(devices), list(domains), None)
