# Part of _decoder.pyx: how many events and stats of each kind there are, as counts.sql gives it.

@cython.final
cdef class Census:
    """Of one plane. Its methods raise ValueError."""

    cdef readonly Tally kinds  # (line, kind, -, -): events, occurrences, time, first offset
    cdef readonly double end  # of the line's last event
    cdef PlaneIndex plane
    cdef Buffer kept, stat_counts
    cdef int64_t line

    def __cinit__(self, PlaneIndex plane not None):
        self.plane, self.kinds, self.kept, self.stat_counts = plane, Tally(), Buffer(), Buffer()
        for _ in range(plane.roles.size):
            self.stat_counts.add(0)

    def begin_line(self, int64_t line):
        self.line, self.end = line, float("-inf")

    def feed(self, const uint8_t[::1] piece):
        """Returns how many bytes it has read."""
        cdef Span whole = span_of(piece), rest = whole
        cdef Field field
        cdef Event event
        cdef Sums one
        cdef size_t at
        cdef int64_t stat_type
        one.key[0], one.key[2], one.key[3], one.sums[0] = self.line, 0, 0, 1
        with nogil:
            while whole_field(&rest, &field):
                if field.tag != 4 << 3 | DELIMITED:
                    continue
                read_event(self.plane, field.body, &event, self.kept, KEEP)
                one.key[1], one.least = event.type_row, event.offset
                one.sums[1] = event.occurrences if event.occurrences >= 0 else 1
                one.sums[2] = stated_length(&event)
                self.kinds.add(&one)
                self.end = max(self.end, <double>event.offset + <double>event.duration)
                for at in range(self.kept.size // sizeof(Stat)):
                    stat_type = (<Stat*>self.kept.data)[at].type_row
                    if 0 <= stat_type < self.stat_counts.count():
                        (<int64_t*>self.stat_counts.data)[stat_type] += 1
        return rest.start - whole.start

    def stats(self):
        """(stat type, count) of those that events carry."""
        cdef const int64_t* counts = <int64_t*>self.stat_counts.data
        return [(at, counts[at]) for at in range(self.stat_counts.count()) if counts[at]]
