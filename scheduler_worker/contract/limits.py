"""Bounds on what we accept, each set well above real use."""

MAX_AMOUNT = 10**9
# Keeps a capacity in thousandths below 2**53, where Lua's numbers stop being exact.
MAX_RATIO = 1000
MAX_SECONDS = 30 * 24 * 3600
MAX_PRIORITY = 10**6

MAX_BODY_BYTES = 1 << 20
MAX_IMPORT_BYTES = 256 << 20
MAX_REQUESTS_PER_BODY = 1000

MAX_INSTANCES = 1000
# Each instance keeps its own copy of the request's rules, and its own explanation of them.
MAX_BYTES_TIMES_INSTANCES = 4 << 20
MAX_RESOURCES = 64
MAX_GROUPS = 16
MAX_WARNINGS = 16
MAX_LABEL_BYTES = 16 << 10
MAX_TESTS = 256
# Of compiling the patterns in one list of rules; patterns.py says how that is counted.
MAX_PATTERN_COST = 100_000
MAX_PATTERN_COST_PER_BODY = 300_000
MAX_NESTING = 16
MAX_LIST = 1024
MAX_TEXT = 4096

MAX_ATTRIBUTES = 1024
MAX_POOLS = 64
MAX_NODES = 64
MAX_THREADS = 4096
MAX_PAGE_SIZES = 8
MAX_DEVICES = 1024
MAX_REPORTED_INSTANCES = 10_000
# Places in soft groups that follow their hosts into other domains, in one script.
MAX_FOLLOWING_PLACES = 2000

# Each VM with room kept for it, each of its places in a group, and each victim counts once.
MAX_RESERVED = 2048
MAX_RESERVED_BY_PROJECT = 512

MAX_RULES = 256
MAX_RULE_BYTES = 16 << 10
MAX_RULE_TESTS = 64
MAX_PLUGINS = 16
