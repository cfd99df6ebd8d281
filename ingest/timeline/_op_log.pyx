# Part of _decoder.pyx: a TPU's op events, packed while they wait for the HLO to name the collectives.

ctypedef struct OpEvent:
    Interval span  # on the host-aligned clock; its row is the label
    int64_t length
    int64_t self_time
    int64_t device_offset  # below 0 where there is none
    int64_t occurrences


cdef enum:
    FIELDS = 7
    SLACK = 4 + 8 * FIELDS + 8  # fields are moved eight bytes at a time


cdef inline uint64_t expected_offset(int64_t last_offset, uint64_t passed) noexcept nogil:
    return <uint64_t>last_offset + (passed if last_offset >= 0 else 0)


cdef inline bint next_logged(Span* rest, OpEvent* op) noexcept nogil:
    """`op` holds the one before, or zeros."""
    cdef const uint8_t* at = rest.start + 4
    cdef uint64_t[FIELDS] more
    cdef uint64_t value, size, start
    cdef uint32_t sizes
    cdef int field
    if rest.end - rest.start <= SLACK:
        return False
    memcpy(&sizes, rest.start, 4)
    for field in range(FIELDS):
        size = min(sizes >> 4 * field & 15, 8)
        memcpy(&value, at, 8)
        value &= (1ULL << 4 * size << 4 * size) - 1
        more[field] = value >> 1 ^ -(value & 1)
        at += size
    rest.start, start = at, op.span.end + more[1]
    op.device_offset = expected_offset(op.device_offset, start - op.span.start) + more[5]
    op.span = Interval(start, start + more[2], op.span.row + more[0])
    op.length = more[2] + more[3]
    op.self_time, op.occurrences = op.length + more[4], 1 + more[6]
    return True


@cython.final
cdef class OpLog:
    """About ten bytes for an event: how each field differs from its likely value, and their sizes."""

    cdef Buffer packed
    cdef OpEvent last

    def __cinit__(self):
        self.packed = Buffer()

    def __len__(self):
        return self.packed.size

    cdef inline int add(self, const OpEvent* op) except -1 nogil:
        cdef OpEvent* last = &self.last
        cdef int64_t[FIELDS] more = [
            op.span.row - last.span.row, op.span.start - last.span.end, op.span.end - op.span.start,
            op.length - (op.span.end - op.span.start), op.self_time - op.length,
            op.device_offset - expected_offset(last.device_offset, op.span.start - last.span.start),
            op.occurrences - 1,
        ]
        cdef uint8_t* at
        cdef uint64_t value
        cdef uint32_t size, sizes = 0
        cdef int field
        if self.packed.size + SLACK > self.packed.capacity:
            self.packed.reserve(SLACK)
        at = self.packed.data + self.packed.size + 4
        for field in range(FIELDS):
            if more[field]:
                value = <uint64_t>more[field] << 1 ^ <uint64_t>(more[field] >> 63)
                size = 71 - leading_zeros(value) >> 3
                memcpy(at, &value, 8)
                at, sizes = at + size, sizes | size << 4 * field
        memcpy(self.packed.data + self.packed.size, &sizes, 4)
        self.packed.size, self.last = at - self.packed.data, op[0]
        return 0

    def take(self):
        """What `next_logged` reads. It is then empty."""
        packed = b"".join([self.packed, bytes(SLACK)])
        self.packed.size = 0
        memset(&self.last, 0, sizeof(OpEvent))
        return packed
