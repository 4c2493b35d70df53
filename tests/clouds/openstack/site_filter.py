"""A filter of the kind that a site writes for itself, steered by scheduler hints."""

import time
from pathlib import Path

from nova.scheduler import filters


class SiteFilter(filters.BaseHostFilter):
    def host_passes(self, host_state, spec_obj):
        if gate := spec_obj.get_scheduler_hint("stall"):
            Path(gate).touch()
            while Path(gate).exists():
                time.sleep(0.1)
        return host_state.host not in spec_obj.scheduler_hints.get("not_on", ())
