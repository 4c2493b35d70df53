"""All that imports Nova. Nova must choose its concurrency before any of its other modules load."""

from nova import monkey_patch

monkey_patch.patch(backend="threading")
