# Part of _decoder.pyx: a TPU's op events, packed while they wait for the HLO to name the collectives.

ctypedef struct OpEvent:
    Interval span  # on the host-aligned clock; its row is the label
    int64_t length
    int64_t self_time
    int64_t device_offset  # below 0 where there is none
    int64_t occurrences


cdef inline uint8_t* put_difference(uint8_t* at, uint64_t value, uint64_t base) noexcept nogil:
    value -= base
    value = value << 1 ^ -(value >> 63)
    while value >= 0x80:
        at[0] = value & 0x7F | 0x80
        at, value = at + 1, value >> 7
    at[0] = value
    return at + 1


cdef inline int64_t get_difference(Span* rest, uint64_t base) noexcept nogil:
    cdef uint64_t value = 0
    if not read_varint(rest, &value):
        rest.start = rest.end
    return base + (value >> 1 ^ -(value & 1))


cdef inline bint next_logged(Span* rest, OpEvent* op) noexcept nogil:
    """`op` holds the one before, or zeros."""
    cdef int64_t last_start = op.span.start
    if rest.start >= rest.end:
        return False
    op.span.row = get_difference(rest, op.span.row)
    op.span.start = get_difference(rest, op.span.end)
    op.span.end = get_difference(rest, op.span.start)
    op.length = get_difference(rest, op.span.end - op.span.start)
    op.self_time = get_difference(rest, op.length)
    op.device_offset = get_difference(rest, expected_offset(op.device_offset, op.span.start - last_start))
    op.occurrences = get_difference(rest, 0)
    return True


cdef inline uint64_t expected_offset(int64_t last_offset, uint64_t passed) noexcept nogil:
    return <uint64_t>last_offset + (passed if last_offset >= 0 else 0)


@cython.final
cdef class OpLog:
    """About ten bytes for an event: each field as a varint, less what it is likely to be."""

    cdef Buffer packed
    cdef OpEvent last

    def __cinit__(self):
        self.packed = Buffer()

    def __len__(self):
        return self.packed.size

    cdef inline int add(self, const OpEvent* op) except -1 nogil:
        cdef uint8_t* at
        cdef int64_t passed = op.span.start - self.last.span.start
        if self.packed.size + 70 > self.packed.capacity:
            self.packed.reserve(70)
        at = put_difference(self.packed.data + self.packed.size, op.span.row, self.last.span.row)
        at = put_difference(at, op.span.start, self.last.span.end)
        at = put_difference(at, op.span.end, op.span.start)
        at = put_difference(at, op.length, op.span.end - op.span.start)
        at = put_difference(at, op.self_time, op.length)
        at = put_difference(at, op.device_offset, expected_offset(self.last.device_offset, passed))
        at = put_difference(at, op.occurrences, 0)
        self.packed.size, self.last = at - self.packed.data, op[0]
        return 0

    def take(self):
        """What `next_logged` reads. It is then empty."""
        packed = bytes(self.packed)
        self.packed.size = 0
        memset(&self.last, 0, sizeof(OpEvent))
        return packed
