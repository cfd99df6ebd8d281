# Part of _decoder.pyx: some events as rows for SQL, or all in batches for a store.

cdef RowIndex set_of(rows):
    cdef RowIndex members = RowIndex()
    members.reset(len(rows))
    for row in rows:
        members.put(row, 0)
    return members


@cython.final
cdef class Selection:
    """The events of some types, or of all others, and those that have one of some stats.

    With `spans` of offsets, each must also reach into one. Self times are right only where all
    events are selected.
    """

    cdef RowIndex types, stat_types
    cdef bint all_others, goes_by_type, goes_by_stat
    cdef Buffer spans

    def __cinit__(self, types=(), *, bint all_others=False, stat_types=(), spans=()):
        self.types, self.stat_types, self.all_others = set_of(types), set_of(stat_types), all_others
        self.goes_by_stat = bool(stat_types)
        self.goes_by_type = bool(types) and not stat_types
        self.spans, reached = Buffer(), -(1 << 63)
        for start, end in sorted(spans):
            reached = max(reached, end)
            for number in (start, reached, 0):
                self.spans.add(number)

    cdef inline bint has_type(self, int64_t type_row) noexcept nogil:
        return (self.types.get(type_row) >= 0) != self.all_others

    cdef inline bint has(self, const Event* event, Buffer kept) noexcept nogil:
        cdef size_t at
        cdef int64_t end = clamp(event.offset, -TIME_LIMIT) + clamp(event.duration, 0)
        cdef int64_t span = latest_by(self.spans, sizeof(Interval), end, 0)
        if self.spans.size and (span < 0 or (<Interval*>self.spans.data)[span].end < event.offset):
            return False
        for at in range(kept.size // sizeof(Stat) if self.goes_by_stat else 0):
            if self.stat_types.get((<Stat*>kept.data)[at].type_row) >= 0:
                return True
        return self.has_type(event.type_row)


ctypedef struct NumericStat:
    int64_t group
    int64_t number
    int64_t owner


@cython.final
cdef class NumericStats:
    """Grouped by their type and kind, so that a batch has values that are alike."""

    cdef Tally groups  # (stat type, kind, -, -): count
    cdef Buffer values, ordered

    def __cinit__(self):
        self.groups, self.values, self.ordered = Tally(), Buffer(), Buffer()

    cdef inline int add(self, int64_t owner, const Stat* stat) except -1 nogil:
        cdef Sums one
        cdef NumericStat value
        memset(&one, 0, sizeof(Sums))
        one.key[0], one.key[1], one.sums[0] = stat.type_row, stat.kind, 1
        value = NumericStat(self.groups.add(&one), stat.number, owner)
        (<NumericStat*>self.values.grow(sizeof(NumericStat)))[0] = value
        return 0

    cdef dict take(self):
        """Batches by kind: (stat type, first owner), numbers, owners. It is then empty."""
        cdef dict by_kind = {kind: Batches(2, 1) for kind in (DOUBLE, UINT, INT, REF)}
        cdef Sums* groups = <Sums*>self.groups.rows.data
        cdef NumericStat* values = <NumericStat*>self.values.data
        cdef size_t at, passed = 0
        self.ordered.reserve(self.values.size)
        for at in range(self.groups.count()):
            groups[at].least = passed
            passed += <size_t>groups[at].sums[0]
        for at in range(passed):
            (<NumericStat*>self.ordered.data)[groups[values[at].group].least] = values[at]
            groups[values[at].group].least += 1
        values = <NumericStat*>self.ordered.data
        for at in range(self.groups.count()):
            add_group(by_kind[groups[at].key[1]], groups + at, values)
            values += <size_t>groups[at].sums[0]
        self.groups, self.values.size = Tally(), 0
        return by_kind


cdef int add_group(Batches batches, const Sums* group, const NumericStat* stats) except -1:
    cdef int64_t at
    cdef int64_t usual[2]
    usual[0] = 0
    for at in range(<int64_t>group.sums[0]):
        usual[1] = stats[at - at % BATCH_LENGTH].owner + at % BATCH_LENGTH
        batches.add(group.key[0], stats[at].owner, &stats[at].number, usual)
    return 0


@cython.final
cdef class EventRows:
    """Lines' events, inner events first. Its methods raise ValueError and Disorder.

    `in_batches`, it keeps numeric stats apart, and none that an Event has as a field.
    """

    cdef public int64_t next_row
    cdef PlaneIndex plane
    cdef Selection selection
    cdef int64_t line, held_back
    cdef bint in_batches
    cdef Nest nest
    cdef StatColumns stats
    cdef NumericStats numbers
    cdef Buffer kept, other_fields

    def __cinit__(self, bint in_batches):
        self.nest, self.kept, self.in_batches = Nest(), Buffer(), in_batches
        self.plane, self.other_fields = PlaneIndex(Buffer(), DROP), Buffer()
        self.selection, self.stats, self.numbers = Selection(), StatColumns(), NumericStats()

    @property
    def size_bytes(self):
        return self.nest.done.size + self.stats.size_bytes() + self.numbers.values.size

    def begin_line(
        self, PlaneIndex plane not None, int64_t line, Selection selection not None, int64_t held_back
    ):
        self.plane, self.line, self.held_back = plane, line, max(held_back, 0)
        self.other_fields, self.nest.waiting.size, self.nest.parents.size = Buffer(), 0, 0
        self.selection = selection

    def feed(self, const uint8_t[::1] piece):
        """Returns how many bytes it has read."""
        cdef Span whole = span_of(piece), rest = whole
        cdef const uint8_t* began = whole.start
        cdef Field field
        with nogil:
            while whole_field(&rest, &field):
                if field.tag == 4 << 3 | DELIMITED:
                    self.add(field.body)
                    if self.nest.is_full(whole, self.held_back):
                        self.nest.settle(self.held_back)
                else:
                    self.other_fields.extend(began, rest.start - began)
                began = rest.start
            self.nest.settle(self.held_back)
        return began - whole.start

    cdef inline int add(self, Span body) except -1 nogil:
        cdef Event event
        cdef Stat* stat
        cdef size_t at
        cdef uint8_t left_out = 0, field
        if self.selection.goes_by_type and not self.selection.has_type(type_row_of(self.plane, body)):
            return 0
        read_event(self.plane, body, &event, self.kept, DROP)
        if not self.selection.has(&event, self.kept):
            return 0
        event.line, event.nested.row = self.line, self.next_row
        for at in range(self.kept.size // sizeof(Stat)):
            stat = <Stat*>self.kept.data + at
            field = self.field_of(stat, &event) & ~left_out if self.in_batches else 0
            left_out |= field
            if field:
                continue
            if self.in_batches and (DOUBLE <= stat.kind <= INT or stat.kind == REF):
                self.numbers.add(self.next_row, stat)
            else:
                self.stats.add(self.next_row, stat)
        self.next_row += 1
        return self.nest.add(&event)

    cdef inline uint8_t field_of(self, const Stat* stat, const Event* event) noexcept nogil:
        cdef int64_t number = stat.number
        if stat.type_row < 0 or number < 0 or (stat.kind != UINT and stat.kind != INT):
            return 0
        return self.plane.roles.data[stat.type_row] & (
            DEVICE_OFFSET * (number == event.device_offset)
            | DEVICE_DURATION * (number == event.device_duration)
        )

    def end_line(self):
        """Returns the line's fields that are not events."""
        with nogil:
            self.nest.finish()
        return bytes(self.other_fields)

    def take_stats(self):
        stats, self.stats = self.stats, StatColumns()
        return stats

    def take_numbers(self):
        return self.numbers.take()

    def take_rows(self):
        """The columns of Event from `row` on."""
        columns = [
            self.nest.done.field_of_each(sizeof(Event), at) for at in range(2, sizeof(Event) // 8)
        ]
        self.nest.done.size = 0
        return columns

    def take_batches(self):
        """Each has events that follow one another on a line, as raw_event_batches has them."""
        cdef Batches batches = Batches(7, 3)
        cdef Event* events = <Event*>self.nest.done.data
        cdef int64_t at, first = self.next_row, count = self.nest.done.size // sizeof(Event)
        cdef int32_t* places
        for at in range(count):
            first = min(first, events[at].nested.row)
        places = <int32_t*>calloc(self.next_row - first + 1, 4)
        if places == NULL:
            raise MemoryError
        try:
            with nogil:
                for at in range(count):
                    places[events[at].nested.row - first] = at + 1
                for at in range(self.next_row - first):
                    if places[at]:
                        add_to_batch(batches, events + places[at] - 1)
                    else:
                        batches.close()
        finally:
            free(places)
        self.nest.done.size = 0
        return batches


cdef inline int add_to_batch(Batches batches, const Event* event) except -1 nogil:
    cdef int64_t[7] values = [
        event.type_row, event.offset, event.duration, max(event.occurrences, -1),
        max(event.device_offset, -1), max(event.device_duration, -1), event.self_time,
    ]
    cdef int64_t[7] usual = [0, 0, 0, -1, -1, -1, stated_length(event)]
    return batches.add(event.line, event.nested.row, values, usual)
