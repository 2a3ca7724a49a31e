"""Every limit that a caller can meet."""

DEFAULT_ACTOR = "default"  # holds the data for which nobody was named

KIB = 1024
MIB = 1024 * KIB

LAMBDA_BODY_BYTES = 4 * MIB
SERVE_BODY_BYTES = 64 * MIB
HEAD_BYTES = 128 * KIB  # a request's line and headers, under `serve`
URL_BYTES = 64 * KIB - 1  # the most that httptools parses
PAGE_BYTES = 4_400_000  # fits Lambda's 6 MB once it is base64
ITEM_BYTES = 32 * MIB
BATCH_BYTES = 64 * MIB
PART_BYTES = 3 * MIB
JSON_DEPTH = 200
JSON_VALUES = 1_500_000  # more items than a body on Lambda can hold

ID_BYTES = 512
METADATA_BYTES = 16 * KIB
METADATA_KEYS = 128
DESCRIPTION_BYTES = 16 * KIB
STORE_BYTES = 256 * KIB
GRANTS = 1000
TOKEN_STORES = 100
TOKEN_MAKERS = 4
TTL_SECONDS = 100 * 365 * 86400

STATE_BYTES = 2 * MIB
STATE_KEYS = 500_000  # more than those bytes can hold
SHARED_STATE_BYTES = 1 * MIB
SHARED_VALUE_BYTES = 350_000

ENTRY_BYTES = 1 * MIB
PATH_BYTES = 2048
QUERY_BYTES = 64 * KIB
MEMORY_ENTRIES = 100_000
MEMORY_BYTES = 64 * MIB

REQUEST_SECONDS = 25.0  # API Gateway gives up at 30
STALL_SECONDS = 20.0  # for which a body or a reply may stand still, and that headers may take
SLOWEST_BYTES = 16 * KIB  # a second, of a body

# For all tokens that are bound to one actor, in each process.
BOUND_REQUESTS_PER_MINUTE = 6000
BOUND_MIB_PER_DAY = 1024
WRITE_OVERHEAD_BYTES = KIB  # is counted for each write, on top of its body
ERASURE_BYTES = 16 * KIB  # for each store, since its record stays even if it finds nothing
