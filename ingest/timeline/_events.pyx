# Part of _decoder.pyx: a line's events, read piece by piece, and how they nest.

cdef extern from *:
    const int64_t TIME_LIMIT "(1LL << 61)"  # keeps start + duration from overflowing


ctypedef struct Interval:
    int64_t start
    int64_t end
    int64_t row


ctypedef struct Event:  # what it lacks is -1
    Interval nested  # on the device's clock where it has one
    int64_t line
    int64_t type_row
    int64_t offset
    int64_t duration
    int64_t occurrences
    int64_t device_offset
    int64_t device_duration
    int64_t self_time


class Disorder(Exception):
    """The events cannot be worked on as they come."""


cdef int disorder() except -1 with gil:
    raise Disorder


cdef inline int64_t clamp(int64_t value, int64_t low) noexcept nogil:
    return low if value < low else TIME_LIMIT if value > TIME_LIMIT else value


cdef inline int outer_first(const void* left, const void* right) noexcept nogil:
    cdef const Interval* a = <const Interval*>left
    cdef const Interval* b = <const Interval*>right
    if a.start != b.start:
        return -1 if a.start < b.start else 1
    if a.end != b.end:
        return -1 if a.end > b.end else 1
    return -1 if a.row < b.row else 1


cdef inline void sort_intervals(Buffer records, size_t record_bytes) noexcept nogil:
    """Records that begin with an Interval, and are no larger than an Event. Most are in order."""
    cdef size_t at, count = records.size // record_bytes, bytes_left = 8 * records.size
    cdef uint8_t* record
    cdef uint8_t* place
    cdef Event spare
    for at in range(1, count):
        place = record = records.data + at * record_bytes
        while place > records.data and outer_first(place - record_bytes, record) > 0:
            place -= record_bytes
        if <size_t>(record - place) > bytes_left:
            qsort(records.data, count, record_bytes, outer_first)
            return
        if place < record:
            memcpy(&spare, record, record_bytes)
            memmove(place + record_bytes, place, record - place)
            memcpy(place, &spare, record_bytes)
            bytes_left -= record - place


cdef inline int64_t latest_by(
    Buffer records, size_t record_bytes, int64_t time, int64_t hint
) noexcept nogil:
    """The last of some sorted Intervals that starts by `time`, or -1. It is near `hint`."""
    cdef int64_t low = 0, high = records.size // record_bytes, middle, stride = 1
    while low < high:
        middle = hint if low <= hint < high else (low + high) // 2
        if (<Interval*>(records.data + middle * record_bytes)).start <= time:
            low, hint = middle + 1, hint + stride
        else:
            high, hint = middle, hint - stride
        stride = min(2 * stride, high)
    return low - 1


cdef void drop_first(Buffer records, size_t size) noexcept nogil:
    if size:
        memmove(records.data, records.data + size, records.size - size)
        records.size -= size


cdef inline int64_t stated_length(const Event* event) noexcept nogil:
    return event.device_duration if event.device_duration >= 0 else event.duration


cdef inline int64_t type_row_of(PlaneIndex plane, Span event) except -2 nogil:
    cdef Field field
    cdef int64_t metadata_id = 0
    while next_field(&event, &field):
        if field.tag == 1 << 3 | VARINT:
            metadata_id = field.value
    return plane.type_rows.get(metadata_id)


cdef inline int read_event(
    PlaneIndex plane, Span rest, Event* event, Buffer kept, uint8_t role_of_all
) except -1 nogil:
    """Leaves the stats that are wanted in `kept`. The row and the line are the caller's to set."""
    cdef Field field
    cdef Stat stat
    cdef uint8_t role
    cdef int64_t metadata_id = 0, offset = 0, duration = 0, occurrences = -1
    cdef int64_t device_offset = -1, device_duration = -1
    kept.size = 0
    while next_field(&rest, &field):
        if field.tag == 4 << 3 | DELIMITED:
            plane.read_stat(field.body, &stat)
            role = plane.roles.data[stat.type_row] if stat.type_row >= 0 else plane.role_of_unknown
            if (role | role_of_all) & KEEP:
                (<Stat*>kept.grow(sizeof(Stat)))[0] = stat
            if role & DEVICE_OFFSET and (stat.kind == UINT or stat.kind == INT):
                device_offset = stat.number
            elif role & DEVICE_DURATION and (stat.kind == UINT or stat.kind == INT):
                device_duration = stat.number
        elif field.tag == 1 << 3 | VARINT:
            metadata_id = field.value
        elif field.tag == 2 << 3 | VARINT:
            offset, occurrences = field.value, -1
        elif field.tag == 3 << 3 | VARINT:
            duration = field.value
        elif field.tag == 5 << 3 | VARINT:
            offset, occurrences = 0, field.value
    event.type_row, event.occurrences = plane.type_rows.get(metadata_id), occurrences
    event.offset, event.duration = offset, duration
    event.device_offset, event.device_duration = device_offset, device_duration
    event.self_time = clamp(stated_length(event), 0)
    event.nested.start = clamp(device_offset if device_offset >= 0 else offset, -TIME_LIMIT)
    event.nested.end = event.nested.start + event.self_time
    return 0


cdef inline int append(Buffer events, const Event* event) except -1 nogil:
    (<Event*>events.grow(sizeof(Event)))[0] = event[0]
    return 0


@cython.final
cdef class Nest:
    """Takes each event's time from its parent's. An event is `done` once it has no more children."""

    cdef Buffer waiting, parents, done

    def __cinit__(self):
        self.waiting, self.parents, self.done = Buffer(), Buffer(), Buffer()

    cdef inline int add(self, Event* event) except -1 nogil:
        if event.occurrences >= 0:  # an aggregated event has no place in time
            return append(self.done, event)
        return append(self.waiting, event)

    cdef inline bint is_full(self, Span piece, int64_t held_back) noexcept nogil:
        """Of a long line, as many are settled at once as stay in the processor's cache."""
        return piece.end - piece.start >= 1 << 17 and self.waiting.size // sizeof(Event) // 8 > <size_t>held_back

    cdef inline Event* innermost(self) noexcept nogil:
        return <Event*>(self.parents.data + self.parents.size) - 1 if self.parents.size else NULL

    cdef inline int close_innermost(self) except -1 nogil:
        self.parents.size -= sizeof(Event)
        return append(self.done, <Event*>(self.parents.data + self.parents.size))

    cdef int settle(self, int64_t held_back) except -1 nogil:
        """All but the latest few, before which an event that is still to come may belong."""
        cdef int64_t at, count = <int64_t>(self.waiting.size // sizeof(Event)) - held_back
        cdef Event* event
        cdef Event* parent = self.innermost()
        if count <= 0:
            return 0
        sort_intervals(self.waiting, sizeof(Event))
        if parent != NULL and outer_first(parent, self.waiting.data) > 0:
            return disorder()
        for at in range(count):
            event, parent = <Event*>self.waiting.data + at, self.innermost()
            while parent != NULL and parent.nested.end < event.nested.end:
                self.close_innermost()
                parent = self.innermost()
            if parent != NULL:
                parent.self_time = max(parent.self_time - event.self_time, 0)
            if at + 1 < count and event.nested.end < event[1].nested.end:  # it holds no other
                append(self.done, event)
            else:
                append(self.parents, event)
        drop_first(self.waiting, count * sizeof(Event))
        return 0

    cdef int finish(self) except -1 nogil:
        self.settle(0)
        while self.parents.size:
            self.close_innermost()
        return 0
