# Part of _decoder.pyx: protobuf's wire format.

cdef extern from "Python.h" nogil:
    const bint IS_LITTLE_ENDIAN "PY_LITTLE_ENDIAN"
    int trailing_zeros "__builtin_ctzll"(unsigned long long)
    int leading_zeros "__builtin_clzll"(unsigned long long)

cdef enum:
    VARINT = 0
    FIXED64 = 1
    DELIMITED = 2
    FIXED32 = 5


ctypedef struct Span:
    const uint8_t* start
    const uint8_t* end


ctypedef struct Field:
    uint64_t tag  # (number << 3) | wire type, so a wrong wire type is just an unknown field
    uint64_t value
    Span body


cdef int malformed(const char* cause) except -1 with gil:
    raise ValueError(cause.decode())


cdef bint read_long_varint(Span* rest, uint64_t* value) noexcept nogil:
    cdef const uint8_t* at = rest.start
    cdef const uint8_t* end = rest.end
    cdef uint64_t result = 0, stops
    cdef int shift = 0
    if end - at >= 8 and IS_LITTLE_ENDIAN:  # up to eight bytes at once, with no loop to mispredict
        memcpy(&result, at, 8)
        stops = ~result & 0x8080808080808080ULL
        if stops:
            rest.start = at + (trailing_zeros(stops) + 1 >> 3)
            result &= stops ^ (stops - 1)
            result = result & 0x007F007F007F007FULL | (result & 0x7F007F007F007F00ULL) >> 1
            result = result & 0x00003FFF00003FFFULL | (result & 0x3FFF00003FFF0000ULL) >> 2
            value[0] = result & 0x000000000FFFFFFFULL | (result & 0x0FFFFFFF00000000ULL) >> 4
            return True
        result = 0
    if end - at > 10:
        end = at + 10
    while at < end:
        result |= <uint64_t>(at[0] & 0x7F) << shift
        if at[0] < 0x80:
            value[0], rest.start = result, at + 1
            return True
        at += 1
        shift += 7
    return False


cdef inline bint read_varint(Span* rest, uint64_t* value) noexcept nogil:
    cdef Span copy  # so that the caller's may stay in registers
    cdef uint64_t number
    if rest.start < rest.end and rest.start[0] < 0x80:
        value[0] = rest.start[0]
        rest.start += 1
        return True
    copy = rest[0]
    if not read_long_varint(&copy, &number):
        return False
    value[0], rest.start = number, copy.start
    return True


cdef inline const char* read_field(Span* rest, Field* field) noexcept nogil:
    """NULL, or else what is wrong with it."""
    cdef uint64_t size = 0
    cdef int wire
    if not read_varint(rest, &field.tag):
        return "a number is cut off"
    if field.tag < 8:
        return "a field has the number 0"
    wire = field.tag & 7
    if wire == VARINT:
        if read_varint(rest, &field.value):
            return NULL
        return "a number is cut off"
    if wire == DELIMITED:
        if not read_varint(rest, &size):
            return "a number is cut off"
    elif wire == FIXED64 or wire == FIXED32:
        size = 8 if wire == FIXED64 else 4
    else:
        return "a field has an unknown type"
    if size > <uint64_t>(rest.end - rest.start):
        return "a field runs past the end"
    field.body.start = rest.start
    rest.start += size
    field.body.end = rest.start
    return NULL


cdef inline int next_field(Span* rest, Field* field) except -1 nogil:
    """1 if a field was read, 0 at the end of the message."""
    cdef const char* problem
    if rest.start >= rest.end:
        return 0
    problem = read_field(rest, field)
    return 1 if problem == NULL else malformed(problem)


cdef inline bint whole_field(Span* rest, Field* field) noexcept nogil:
    """For a piece of a file: a field that is cut off or malformed is left unread."""
    cdef Span ahead = rest[0]
    if read_field(&ahead, field) != NULL:
        return False
    rest.start = ahead.start
    return True


cdef inline Span no_bytes() noexcept nogil:
    cdef Span span
    span.start = span.end = NULL
    return span


cdef inline bint equals(Span span, const char* text, Py_ssize_t size) noexcept nogil:
    return span.end - span.start == size and (size == 0 or memcmp(span.start, text, size) == 0)


cdef Span span_of(const uint8_t[::1] content) noexcept:
    cdef Span span = no_bytes()
    if content.shape[0]:
        span.start = &content[0]
        span.end = span.start + content.shape[0]
    return span


def bytes_before(const uint8_t[::1] content, uint64_t number):
    """The size of the whole fields that come before the first message with this field number."""
    cdef Span whole = span_of(content), rest = whole
    cdef const uint8_t* reached = whole.start
    cdef Field field
    with nogil:
        while whole_field(&rest, &field) and field.tag != number << 3 | DELIMITED:
            reached = rest.start
    return reached - whole.start


def split_piece(const uint8_t[::1] piece, uint64_t number, uint64_t left_bytes):
    """The fields other than messages of this number, where those lie, and how far it came.

    The last message may reach beyond the piece, as far as `left_bytes` from its start.
    """
    cdef Span whole = span_of(piece), rest = whole, ahead
    cdef Buffer others = Buffer()
    cdef Field field
    cdef uint64_t tag, size, body
    found = []
    while True:
        ahead = rest
        if read_varint(&ahead, &tag) and tag == number << 3 | DELIMITED:
            if not read_varint(&ahead, &size):
                break
            body = ahead.start - whole.start
            if body > left_bytes or size > left_bytes - body:
                break
            found.append((body, body + size))
            if size > <uint64_t>(ahead.end - ahead.start):
                return others, found, body + size
            rest.start = ahead.start + size
        else:
            ahead = rest
            if not whole_field(&rest, &field):
                break
            others.extend(ahead.start, rest.start - ahead.start)
    return others, found, rest.start - whole.start


def name_and_time(const uint8_t[::1] fields):
    """Of a line: its name and its timestamp_ns. A plane keeps its name in the same field."""
    cdef Span rest = span_of(fields)
    cdef Field field
    name, timestamp_ns = "", 0
    while next_field(&rest, &field):
        if field.tag == 2 << 3 | DELIMITED:
            name = field.body.start[:field.body.end - field.body.start].decode("utf-8", "replace")
        elif field.tag == 3 << 3 | VARINT:
            timestamp_ns = <int64_t>field.value
    return name, timestamp_ns
