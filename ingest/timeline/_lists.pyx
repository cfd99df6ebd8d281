# Part of _decoder.pyx: lists of samples, and of the values that a store keeps in batches.

cdef enum:
    THINNED_LENGTH = 32
    BATCH_LENGTH = 32  # DuckDB holds 122,880 rows in memory before it compresses them
    MAX_BATCH_COLUMNS = 8


ctypedef struct Samples:
    double* values
    int64_t size
    int64_t capacity


cdef inline int64_t move_below(double* values, int64_t count, double pivot, bint or_equal) noexcept nogil:
    """To the front. Returns how many. It has no branch for a processor to guess wrong."""
    cdef int64_t at, below = 0
    cdef double value
    for at in range(count):
        value = values[at]
        values[at], values[below] = values[below], value
        below += (value < pivot) | (or_equal & (value == pivot))
    return below


cdef void sort_between_gaps(
    double* values, int64_t low, int64_t high, const int64_t* gaps, int64_t width
) noexcept nogil:
    """Quicksort, but for the ranks that lie in one of four gaps."""
    cdef int64_t below
    cdef double pivot
    cdef int gap
    while high - low > 1:
        for gap in range(4):
            if gaps[gap] <= low and high <= gaps[gap] + width:
                return
        pivot = values[low + (<uint64_t>(low + high) * 0x9E3779B97F4A7C15ULL >> 16) % (high - low)]
        below = low + move_below(values + low, high - low, pivot, False)
        if below == low:
            low += move_below(values + low, high - low, pivot, True)
        elif below - low < high - below:
            sort_between_gaps(values, low, below, gaps, width)
            low = below
        else:
            sort_between_gaps(values, below, high, gaps, width)
            high = below


cdef void thin(Samples* samples) noexcept nogil:
    """Leaves a few that have the same quartiles, and still have once two more are added.

    As many are dropped from each quarter, and none within three ranks of a quartile.
    """
    cdef int64_t gaps[5]
    cdef int64_t gap, at, count = samples.size, width = (count - THINNED_LENGTH) // 4
    if width <= 0:
        return
    gaps[0], gaps[4], samples.size = 0, count, 0
    for gap in range(1, 4):
        gaps[gap] = gap * (count - 1) // 4 + 4
    sort_between_gaps(samples.values, 0, count, gaps, width)
    for gap in range(4):
        for at in range(gaps[gap] + width, gaps[gap + 1]):
            samples.values[samples.size] = samples.values[at]
            samples.size += 1


@cython.final
cdef class Lists:
    """A list of doubles for each row of a Tally."""

    cdef Buffer rows
    cdef int64_t total

    def __cinit__(self):
        self.rows = Buffer()

    def __dealloc__(self):
        cdef size_t row
        for row in range(0 if self.rows is None else self.rows.size // sizeof(Samples)):
            free((<Samples*>self.rows.data)[row].values)

    def __len__(self):
        return self.total

    cdef inline Samples* of(self, int64_t row) except NULL nogil:
        cdef Samples none = Samples(NULL, 0, 0)
        while self.rows.size <= row * sizeof(Samples):
            self.rows.extend(&none, sizeof(Samples))
        return <Samples*>self.rows.data + row

    cdef inline int add(self, int64_t row, double value) except -1 nogil:
        cdef Samples* samples = self.of(row)
        cdef void* grown
        if samples.size == samples.capacity:
            grown = realloc(samples.values, 8 * (samples.size + samples.size // 2 + 3))
            if grown == NULL:
                return out_of_memory()
            samples.values, samples.capacity = <double*>grown, samples.size + samples.size // 2 + 3
        samples.values[samples.size] = value
        samples.size += 1
        self.total += 1
        return 0

    cdef tuple take(self, size_t rows):
        """Arrow's offsets and values. It is then empty."""
        cdef Buffer offsets = Buffer(), values = Buffer()
        cdef Samples* samples
        cdef size_t row
        with nogil:
            offsets.add(0)
            for row in range(rows):
                samples = self.of(row)
                values.extend(samples.values, 8 * samples.size)
                offsets.add(values.count())
                free(samples.values)
                samples[0] = Samples(NULL, 0, 0)
        self.total = 0
        return offsets, values


@cython.final
cdef class Batches:
    """Rows of two keys and some lists. A list of nothing but the usual values is left empty."""

    cdef Buffer keys
    cdef list buffers
    cdef void* offsets[MAX_BATCH_COLUMNS]
    cdef void* values[MAX_BATCH_COLUMNS]
    cdef int64_t waiting[MAX_BATCH_COLUMNS][BATCH_LENGTH]
    cdef bint is_kept[MAX_BATCH_COLUMNS]
    cdef int64_t key, second_key, length
    cdef int columns, always_kept

    def __cinit__(self, int columns, int always_kept):
        if not 0 <= columns <= MAX_BATCH_COLUMNS:
            raise IndexError("too many columns")
        self.keys, self.columns, self.always_kept = Buffer(), columns, always_kept
        self.buffers = [(Buffer(), Buffer()) for _ in range(columns)]
        for column, (offsets, values) in enumerate(self.buffers):
            self.offsets[column], self.values[column] = <void*>offsets, <void*>values
            (<Buffer>offsets).add(0)

    def __len__(self):
        return self.keys.count() // 2

    cdef inline int add(
        self, int64_t key, int64_t second_key, const int64_t* values, const int64_t* usual
    ) except -1 nogil:
        """A batch has the second key of its first values."""
        cdef int column
        if self.length == BATCH_LENGTH or key != self.key:
            self.close()
        if not self.length:
            self.key, self.second_key = key, second_key
        for column in range(self.columns):
            self.waiting[column][self.length] = values[column]
            self.is_kept[column] |= values[column] != usual[column]
        self.length += 1
        return 0

    cdef int close(self) except -1 nogil:
        cdef int column
        if self.length:
            self.keys.add(self.key)
            self.keys.add(self.second_key)
            for column in range(self.columns):
                if column < self.always_kept or self.is_kept[column]:
                    (<Buffer>self.values[column]).extend(self.waiting[column], 8 * self.length)
                (<Buffer>self.offsets[column]).add((<Buffer>self.values[column]).count())
                self.is_kept[column] = False
            self.length = 0
        return 0

    def take(self):
        """The columns of keys, and each list's offsets and values. Nothing may be added after."""
        self.close()
        return self.keys.columns(16), self.buffers
