# Part of _decoder.pyx: a line's events, read piece by piece, and how they nest.

cdef int64_t TIME_LIMIT = 1LL << 61  # keeps start + duration from overflowing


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
    cdef size_t at, count = records.size // record_bytes, swaps_left = count
    cdef uint8_t* record
    cdef Event spare
    for at in range(1, count):
        record = records.data + at * record_bytes
        while record > records.data and outer_first(record - record_bytes, record) > 0:
            if not swaps_left:
                qsort(records.data, count, record_bytes, outer_first)
                return
            memcpy(&spare, record, record_bytes)
            memcpy(record, record - record_bytes, record_bytes)
            record -= record_bytes
            memcpy(record, &spare, record_bytes)
            swaps_left -= 1


cdef void drop_first(Buffer records, size_t size) noexcept nogil:
    if size:
        memmove(records.data, records.data + size, records.size - size)
        records.size -= size


cdef inline int read_event(PlaneIndex plane, Span rest, Event* event, Buffer kept) except -1 nogil:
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
            if role & KEEP:
                kept.extend(&stat, sizeof(Stat))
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
    event.self_time = clamp(device_duration if device_duration >= 0 else duration, 0)
    event.nested.start = clamp(device_offset if device_offset >= 0 else offset, -TIME_LIMIT)
    event.nested.end = event.nested.start + event.self_time
    return 0


@cython.final
cdef class Nest:
    """Takes each event's time from its parent's. An event is `done` once it has no more children."""

    cdef Buffer waiting, parents, done

    def __cinit__(self):
        self.waiting, self.parents, self.done = Buffer(), Buffer(), Buffer()

    cdef inline int add(self, Event* event) except -1 nogil:
        if event.occurrences >= 0:  # an aggregated event has no place in time
            return self.done.extend(event, sizeof(Event))
        return self.waiting.extend(event, sizeof(Event))

    cdef inline Event* innermost(self) noexcept nogil:
        return <Event*>(self.parents.data + self.parents.size) - 1 if self.parents.size else NULL

    cdef inline int close_innermost(self) except -1 nogil:
        self.parents.size -= sizeof(Event)
        return self.done.extend(self.parents.data + self.parents.size, sizeof(Event))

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
            self.parents.extend(event, sizeof(Event))
        drop_first(self.waiting, count * sizeof(Event))
        return 0

    cdef int finish(self) except -1 nogil:
        self.settle(0)
        while self.parents.size:
            self.close_innermost()
        return 0


@cython.final
cdef class EventRows:
    """Lines' events as columns, inner events first. Its methods raise ValueError and Disorder."""

    cdef public int64_t next_row
    cdef PlaneIndex plane
    cdef int64_t line, held_back
    cdef Nest nest
    cdef StatColumns stats
    cdef Buffer kept, other_fields

    def __cinit__(self):
        self.nest, self.stats, self.kept = Nest(), StatColumns(), Buffer()
        self.plane, self.other_fields = PlaneIndex(Buffer(), DROP), Buffer()

    @property
    def size_bytes(self):
        text_bytes = self.stats.text.data.size + self.stats.blob.data.size
        return self.nest.done.size + 6 * self.stats.owner.size + text_bytes

    def begin_line(self, PlaneIndex plane not None, int64_t line, int64_t held_back):
        self.plane, self.line, self.held_back = plane, line, max(held_back, 0)
        self.other_fields, self.nest.waiting.size, self.nest.parents.size = Buffer(), 0, 0

    def feed(self, const uint8_t[::1] piece):
        """Returns how many bytes it has read."""
        cdef Span whole = span_of(piece), rest = whole
        cdef const uint8_t* began = whole.start
        cdef Field field
        cdef Event event
        cdef size_t at
        with nogil:
            while whole_field(&rest, &field):
                if field.tag == 4 << 3 | DELIMITED:
                    read_event(self.plane, field.body, &event, self.kept)
                    event.line, event.nested.row = self.line, self.next_row
                    for at in range(self.kept.size // sizeof(Stat)):
                        self.stats.add(self.next_row, <Stat*>self.kept.data + at)
                    self.nest.add(&event)
                    self.next_row += 1
                else:
                    self.other_fields.extend(began, rest.start - began)
                began = rest.start
            self.nest.settle(self.held_back)
        return began - whole.start

    def end_line(self):
        """Returns the line's fields that are not events."""
        with nogil:
            self.nest.finish()
        return bytes(self.other_fields)

    def take(self):
        """The columns of Event from `row` on, and the stats. It then holds neither."""
        columns = [
            self.nest.done.field_of_each(sizeof(Event), at) for at in range(2, sizeof(Event) // 8)
        ]
        stats, self.stats, self.nest.done.size = self.stats, StatColumns(), 0
        return columns, stats
