import pytest

from conductor.clouds import BadInput, read_fleet

CLEAN = "name,vcpu,memory_mb,rack\nh1,8,2048,r1\nh2,1.5,512,r2\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\r\n,,,,\r\n"),
        "\ufeff" + CLEAN,
        'Our fleet; May, 2026\n"Racks 1" and 2\n\n' + CLEAN,
        CLEAN + CLEAN,
        CLEAN.replace("2048", "2.048E+03").replace("1.5", "1.5e0"),
        'Hostname,vCPUs,Memory (GB),RACK\n"h1",8,2,r1\nh2,1.50,0.5,r2',
    ],
)
def test_a_table_as_people_save_it_is_the_clean_one(write, text):
    data, warnings = read_fleet([write("f.csv", text)])
    assert [
        (host.name, {name: each.total for name, each in host.inventory.items()}, host.attributes)
        for host in data.hosts
    ] == [
        ("h1", {"vcpu": 8, "memory_mb": 2048}, {"rack": "r1"}),
        ("h2", {"vcpu": 1.5, "memory_mb": 512}, {"rack": "r2"}),
    ]
    assert warnings == []


@pytest.mark.parametrize(
    ("title", "cell", "total"),
    [
        ("memory_gb", "64 GB", 65536),
        ("memory_gb", "512MiB", 512),
        ("memory_mb", "1,5 tb", 1572864),
        ("disk_gb", "500,5", 500.5),
        ("disk_tb", "2T", 2048),
        ("disk_gb", "0,125", 0.125),
        ("disk_gb", "1.234,5", 1234.5),
        ("disk_gb", "1,234.5", 1234.5),
        ("memory_mb", "1,048,576", 1048576),
        ("memory_mb", "262\u202f144", 262144),
    ],
)
def test_an_amount_that_has_only_one_reading_is_read(write, title, cell, total):
    data, warnings = read_fleet([write("f.csv", f"name;{title}\nh1;{cell}")])
    assert ([each.total for each in data.hosts[0].inventory.values()], warnings) == ([total], [])


def test_an_amount_that_a_spreadsheet_may_have_rounded_is_warned_of(write):
    data, [warning] = read_fleet([write("f.csv", "name,memory_mb\nh1,2.62E+05")])
    assert data.hosts[0].inventory["memory_mb"].total == 262_000
    assert "memory_mb is written with an exponent" in warning


def test_every_part_of_a_host_has_a_column(write):
    text = (
        "name,vcpu,vcpu_ratio,inventory.fpga,pools,flags[],ssd,attributes.OS,cores,state\n"
        '007,8,4,2,a;b,"avx2, aes",TRUE,1.10,32,Cordoned\n'
    )
    data, warnings = read_fleet([write("f.csv", text)])
    assert data.hosts[0].to_json() == {
        "name": "007",
        "inventory": {"vcpu": {"total": 8, "ratio": 4}, "fpga": {"total": 2}},
        "attributes": {"flags": ["avx2", "aes"], "ssd": True, "OS": "1.10", "cores": "32"},
        "pools": ["a", "b"],
    }
    assert data.cordons == {"007": ""}
    assert warnings == [
        "f.csv, line 2: cores is read as an attribute; a resource would be inventory.cores"
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name;vcpu\nh1;1.234", "line 2: vcpu: 1.234 is ambiguous; write 1234, or 1.2340"),
        ("name;vcpu\nh1;1,234", "line 2: vcpu: 1,234 is ambiguous; write 1234, or 1,2340"),
        ("name;vcpu\nh1;1,2,3", "line 2: vcpu: takes a number"),
        ("name,vcpu\nh1,8 GB", "line 2: vcpu: takes a number such as 2048 or 1.5, not '8 GB'"),
        ("name,rack\nh1,r1", "line 2: gives no amount of any resource, such as vcpu"),
        ("name,vcpu\nh1,1,5", "line 2: the header has 2 cells, and this row 3"),
        ("name,vcpu,rack\nh1,1", "line 2: the header has 3 cells, and this row 2"),
        ("name,vcpu,\nh1,1,x", "line 2: 'x' is in a column that has no title"),
        ("name,vcpu\nh1,8\nTotal,8", "line 3: name: 'Total' looks like a row of totals"),
        ("name,vcpu\nsee above,", "line 2: gives no amount of any resource"),
        ('name,vcpu\n"h1,8\nh2,8', "line 2 is not CSV"),
        ("name,vcpu,Memory\nh1,1,2", "the column 'Memory' has no unit"),
        ("name,vcpu,CPUs\nh1,1,2", "the columns 'vcpu' and 'CPUs' mean the same"),
        ("h1,8,2048", "has no header row"),
    ],
)
def test_a_doubtful_table_gets_its_cause(write, text, cause):
    with pytest.raises(BadInput) as caught:
        read_fleet([write("f.csv", text)])
    assert cause in str(caught.value)
