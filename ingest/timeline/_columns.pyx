# Part of _decoder.pyx: containers that need no GIL.

cdef int out_of_memory() except -1 with gil:
    raise MemoryError


@cython.final
cdef class Buffer:
    """Growing bytes, which Arrow takes over without a copy."""

    cdef uint8_t* data
    cdef size_t size, capacity

    def __dealloc__(self):
        free(self.data)

    def __getbuffer__(self, Py_buffer* view, int flags):
        self.reserve(1)
        PyBuffer_FillInfo(view, self, self.data, self.size, 1, flags)

    cdef int reserve(self, size_t extra) except -1 nogil:
        cdef void* grown
        cdef size_t capacity = 2 * self.capacity + extra + 64
        if self.size + extra > self.capacity:
            grown = realloc(self.data, capacity)
            if grown == NULL:
                return out_of_memory()
            self.data, self.capacity = <uint8_t*>grown, capacity
        return 0

    cdef inline int extend(self, const void* source, size_t size) except -1 nogil:
        if size:
            if self.size + size > self.capacity:
                self.reserve(size)
            memcpy(self.data + self.size, source, size)
            self.size += size
        return 0

    cdef inline void* grow(self, size_t size) except NULL nogil:
        """Returns the new bytes. A record that is assigned to them is copied with no call."""
        if self.size + size > self.capacity:
            self.reserve(size)
        self.size += size
        return self.data + self.size - size

    cdef inline int add(self, int64_t value) except -1 nogil:
        (<int64_t*>self.grow(8))[0] = value
        return 0

    cdef inline int64_t count(self) noexcept nogil:
        return self.size // 8

    cdef Buffer field_of_each(self, size_t record_bytes, size_t at):
        """Of records that are made of 8-byte fields: the column of field number `at`."""
        cdef Buffer column = Buffer()
        cdef size_t record, count = self.size // record_bytes
        column.reserve(8 * count)
        column.size = 8 * count
        for record in range(count):
            (<int64_t*>column.data)[record] = (<int64_t*>(self.data + record * record_bytes))[at]
        return column

    cdef list columns(self, size_t record_bytes):
        return [self.field_of_each(record_bytes, at) for at in range(record_bytes // 8)]

    def where_between(self, int64_t low, int64_t high):
        """One bit for each of its integers, as Arrow marks the values that are not null."""
        cdef Buffer bits = Buffer()
        cdef const int64_t* values = <const int64_t*>self.data
        cdef int64_t at
        bits.reserve(self.count() // 8 + 1)
        bits.size = self.count() // 8 + 1
        memset(bits.data, 0, bits.size)
        for at in range(self.count()):
            bits.data[at >> 3] |= (low <= values[at] <= high) << (at & 7)
        return bits


@cython.final
cdef class Strings:
    cdef readonly Buffer offsets, data

    def __cinit__(self):
        self.offsets, self.data = Buffer(), Buffer()
        self.offsets.add(0)

    cdef inline int add(self, Span text) except -1 nogil:
        self.data.extend(text.start, text.end - text.start)
        return self.offsets.add(self.data.size)


@cython.final
cdef class RowIndex:
    """Metadata id to row, within one plane. Open addressing; a slot is (id, row + 1)."""

    cdef int64_t* slots
    cdef uint64_t mask

    def __dealloc__(self):
        free(self.slots)

    cdef int reset(self, uint64_t entries) except -1 nogil:
        cdef uint64_t size = 4
        while size < 2 * entries:
            size *= 2
        free(self.slots)
        self.slots, self.mask = <int64_t*>calloc(size, 16), size - 1
        return out_of_memory() if self.slots == NULL else 0

    cdef inline int64_t* slot(self, int64_t key) noexcept nogil:
        # Most ids are small and dense, and keep their order.
        cdef uint64_t at = key + ((<uint64_t>key >> 12) * 0x9E3779B97F4A7C15ULL >> 32) & self.mask
        while self.slots[2 * at + 1] and self.slots[2 * at] != key:
            at = (at + 1) & self.mask
        return self.slots + 2 * at

    cdef inline void put(self, int64_t key, int64_t row) noexcept nogil:
        cdef int64_t* slot = self.slot(key)
        slot[0], slot[1] = key, row + 1

    cdef inline int64_t get(self, int64_t key) noexcept nogil:
        return self.slot(key)[1] - 1


ctypedef struct Sums:
    int64_t key[4]
    double sums[3]
    int64_t least


@cython.final
cdef class Tally:
    """Three sums and a minimum for each key of four integers."""

    cdef Buffer rows
    cdef int32_t* slots  # open addressing; a slot is a row + 1
    cdef uint64_t mask

    def __cinit__(self):
        self.rows = Buffer()
        self.reindex(64)

    def __dealloc__(self):
        free(self.slots)

    cdef inline size_t count(self) noexcept nogil:
        return self.rows.size // sizeof(Sums)

    def take(self):
        """Its eight columns. It is then empty."""
        columns = self.rows.columns(sizeof(Sums))
        self.rows.size = 0
        self.reindex(64)
        return columns

    cdef int reindex(self, uint64_t size) except -1 nogil:
        cdef int32_t* slots = <int32_t*>calloc(size, 4) if size <= 1ULL << 31 else NULL
        cdef size_t row
        if slots == NULL:
            return out_of_memory()
        free(self.slots)
        self.slots, self.mask = slots, size - 1
        for row in range(self.count()):
            self.slot((<Sums*>self.rows.data)[row].key)[0] = row + 1
        return 0

    cdef inline int32_t* slot(self, const int64_t* key) noexcept nogil:
        cdef uint64_t at = (
            <uint64_t>key[0] * 0x9E3779B97F4A7C15ULL + <uint64_t>key[1] * 0xC2B2AE3D27D4EB4FULL
            + <uint64_t>key[2] * 0x165667B19E3779F9ULL + <uint64_t>key[3] * 0x85EBCA77C2B2AE63ULL
        )
        at = (at ^ (at >> 32)) & self.mask
        while self.slots[at] and memcmp((<Sums*>self.rows.data)[self.slots[at] - 1].key, key, 32):
            at = (at + 1) & self.mask
        return self.slots + at

    cdef inline int add_to(self, int at, const Sums* more) noexcept nogil:
        cdef Sums* row = <Sums*>self.rows.data + at
        cdef int part
        for part in range(3):
            row.sums[part] += more.sums[part]
        row.least = min(row.least, more.least)
        return at

    cdef inline int add(self, const Sums* more) except -1 nogil:
        """Returns the key's row."""
        cdef int32_t* slot = self.slot(more.key)
        if slot[0]:
            return self.add_to(slot[0] - 1, more)
        self.rows.extend(more, sizeof(Sums))
        slot[0] = self.count()
        if <uint64_t>slot[0] > self.mask // 2:
            self.reindex(2 * (self.mask + 1))
        return self.count() - 1
