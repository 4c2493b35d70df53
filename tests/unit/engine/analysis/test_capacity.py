from scheduler_worker.contract import Request
from scheduler_worker.engine.analysis.capacity import capacity
from scheduler_worker.engine.rules.slots import PLENTY


def test_a_host_is_not_credited_with_a_pool_that_only_its_neighbour_lists(make_world):
    world = make_world(
        {
            "a": {"pools": ["small"], "attributes": {"zone": "a"}},
            "b": {"pools": ["small", "thin"], "attributes": {"zone": "b"}},
        },
        pools=[
            {"name": "small", "inventory": {"disk_gb": 35}},
            {"name": "thin", "inventory": {"disk_gb": {"total": 35, "enforced": False}}},
        ],
    )
    request = Request.model_validate({"instance_ids": ["vm"], "resources": {"disk_gb": 10}})
    zones = capacity(request, world, "zone").by_value.values()
    assert [(zone.fits, zone.limited_by) for zone in zones] == [
        (3, "disk_gb"),
        (PLENTY, None),
    ]
