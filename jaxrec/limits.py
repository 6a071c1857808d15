"""The limits on input. Each is far above real use, and checked before the work it bounds."""

LINE_BYTES = 2**24  # Of a file, or of a request in JSON.
CELL_CHARACTERS = 1_000_000
MESSAGE_CHARACTERS = 100_000
NESTING = 64
REQUEST_IDS = 1_000_000  # In one field.
TURNS = 10_000

# A server is shared, so one request may ask less of it.
HTTP_BYTES = 2**22
HTTP_PAIRS = 10_000
HTTP_EXPLAINED = 1000
