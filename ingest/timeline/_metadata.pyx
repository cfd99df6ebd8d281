# Part of _decoder.pyx: all of an XSpace but its events.

cdef enum Role:  # what becomes of an event's stat
    DROP = 0
    KEEP = 1
    DEVICE_OFFSET = 2
    DEVICE_DURATION = 4
    TIME_SCALE = 8

cdef enum:  # XStat's field numbers
    DOUBLE = 2
    UINT = 3
    INT = 4
    TEXT = 5
    BYTES = 6
    REF = 7
    COMPRESSED = 8


ctypedef struct Stat:
    int64_t type_row
    int kind
    uint64_t number
    Span payload


@cython.final
cdef class StatColumns:
    cdef readonly Buffer owner, stat_type, kind, number
    cdef readonly Strings text, blob

    def __cinit__(self):
        self.owner, self.stat_type, self.kind, self.number = Buffer(), Buffer(), Buffer(), Buffer()
        self.text, self.blob = Strings(), Strings()

    cdef inline int add(self, int64_t owner, Stat* stat) except -1 nogil:
        self.owner.add(owner)
        self.stat_type.add(stat.type_row)
        self.kind.add(stat.kind)
        self.number.add(stat.number)
        self.text.add(stat.payload if stat.kind == TEXT else no_bytes())
        return self.blob.add(
            stat.payload if stat.kind == BYTES or stat.kind == COMPRESSED else no_bytes()
        )

    cdef size_t size_bytes(self) noexcept:
        return 6 * self.owner.size + self.text.data.size + self.blob.data.size


@cython.final
cdef class PlaneIndex:
    """What a plane's ids stand for. An id without metadata gives the row -1."""

    cdef RowIndex type_rows, stat_type_rows
    cdef Buffer roles  # by the stat type's row
    cdef uint8_t role_of_unknown
    cdef int64_t first_type_row, type_count

    def __cinit__(self, Buffer roles not None, uint8_t role_of_unknown):
        self.type_rows, self.stat_type_rows = RowIndex(), RowIndex()
        self.type_rows.reset(0)
        self.stat_type_rows.reset(0)
        self.roles, self.role_of_unknown = roles, role_of_unknown

    cdef inline int read_stat(self, Span rest, Stat* stat) except -1 nogil:
        cdef Field field
        cdef int64_t metadata_id = 0
        cdef uint64_t number
        stat.kind, stat.number = 0, 0
        while next_field(&rest, &field):
            number = field.tag >> 3
            if field.tag == 1 << 3 | VARINT:
                metadata_id = field.value
            elif field.tag & 7 == VARINT and (number == UINT or number == INT or number == REF):
                stat.kind, stat.number = number, field.value
            elif field.tag == DOUBLE << 3 | FIXED64:
                stat.kind = DOUBLE
                memcpy(&stat.number, field.body.start, 8)
            elif field.tag & 7 == DELIMITED and (
                number == TEXT or number == BYTES or number == COMPRESSED
            ):
                stat.kind, stat.number, stat.payload = number, 0, field.body
        stat.type_row = self.stat_type_rows.get(metadata_id)
        if stat.kind == REF:
            stat.number = self.stat_type_rows.get(stat.number)
            if <int64_t>stat.number < 0:
                stat.kind = 0
        return 0


@cython.final
cdef class Metadata:
    """Its methods take a message without its planes, lines or events, and raise ValueError."""

    cdef readonly Strings errors, warnings, hostnames
    cdef readonly Buffer plane_id
    cdef readonly Strings plane_name
    cdef readonly Buffer line_plane, line_id, line_timestamp_ns, line_duration_ps
    cdef readonly Strings line_name, line_display_name
    cdef readonly Buffer type_plane, type_id
    cdef readonly Strings type_name, type_display_name
    cdef readonly Buffer stat_type_plane, stat_type_id
    cdef readonly Strings stat_type_name
    cdef readonly StatColumns plane_stats, type_stats
    cdef Strings wanted
    cdef bint keep_all
    cdef Buffer roles

    def __cinit__(self, wanted_event_stats):
        self.errors, self.warnings, self.hostnames = Strings(), Strings(), Strings()
        self.plane_id, self.plane_name = Buffer(), Strings()
        self.line_plane, self.line_id = Buffer(), Buffer()
        self.line_timestamp_ns, self.line_duration_ps = Buffer(), Buffer()
        self.line_name, self.line_display_name = Strings(), Strings()
        self.type_plane, self.type_id = Buffer(), Buffer()
        self.type_name, self.type_display_name = Strings(), Strings()
        self.stat_type_plane, self.stat_type_id, self.stat_type_name = Buffer(), Buffer(), Strings()
        self.plane_stats, self.type_stats, self.roles = StatColumns(), StatColumns(), Buffer()
        self.keep_all, self.wanted = wanted_event_stats is None, Strings()
        cdef bytes encoded
        for name in wanted_event_stats or ():
            encoded = name.encode()
            self.wanted.data.extend(<const char*>encoded, len(encoded))
            self.wanted.offsets.add(self.wanted.data.size)

    def add_space(self, const uint8_t[::1] fields):
        cdef Field field
        cdef Span rest = span_of(fields)
        while next_field(&rest, &field):
            if field.tag == 2 << 3 | DELIMITED:
                self.errors.add(field.body)
            elif field.tag == 3 << 3 | DELIMITED:
                self.warnings.add(field.body)
            elif field.tag == 4 << 3 | DELIMITED:
                self.hostnames.add(field.body)

    def add_line(self, int64_t plane, const uint8_t[::1] fields):
        cdef Field field
        cdef Span name = no_bytes(), display_name = no_bytes(), rest = span_of(fields)
        cdef int64_t line_id = 0, timestamp_ns = 0, duration_ps = 0
        while next_field(&rest, &field):
            if field.tag == 1 << 3 | VARINT:
                line_id = field.value
            elif field.tag == 2 << 3 | DELIMITED:
                name = field.body
            elif field.tag == 3 << 3 | VARINT:
                timestamp_ns = field.value
            elif field.tag == 9 << 3 | VARINT:
                duration_ps = field.value
            elif field.tag == 11 << 3 | DELIMITED:
                display_name = field.body
        self.line_plane.add(plane)
        self.line_id.add(line_id)
        self.line_timestamp_ns.add(timestamp_ns)
        self.line_duration_ps.add(duration_ps)
        self.line_name.add(name)
        self.line_display_name.add(display_name)

    def add_plane(self, const uint8_t[::1] fields):
        cdef PlaneIndex index = PlaneIndex(self.roles, KEEP if self.keep_all else DROP)
        cdef Span plane = span_of(fields)
        index.first_type_row = self.type_id.count()
        with nogil:
            self.read_plane(plane, index)
        index.type_count = self.type_id.count() - index.first_type_row
        return index

    cdef int read_plane(self, Span plane, PlaneIndex index) except -1 nogil:
        cdef Field field
        cdef Stat stat
        cdef Span name = no_bytes(), rest = plane
        cdef int64_t row = self.plane_id.count(), plane_id = 0, types = 0, stat_types = 0
        while next_field(&rest, &field):
            if field.tag == 1 << 3 | VARINT:
                plane_id = field.value
            elif field.tag == 2 << 3 | DELIMITED:
                name = field.body
            types += field.tag == 4 << 3 | DELIMITED
            stat_types += field.tag == 5 << 3 | DELIMITED
        self.plane_id.add(plane_id)
        self.plane_name.add(name)
        index.type_rows.reset(types)
        index.stat_type_rows.reset(stat_types)
        self.read_map(row, plane, 5, index, index.stat_type_rows)
        self.read_map(row, plane, 4, index, index.type_rows)
        rest = plane
        while next_field(&rest, &field):
            if field.tag == 6 << 3 | DELIMITED:
                index.read_stat(field.body, &stat)
                self.plane_stats.add(row, &stat)
        return 0

    cdef int read_map(
        self, int64_t row, Span plane, uint64_t number, PlaneIndex index, RowIndex rows
    ) except -1 nogil:
        # As protobuf does: of entries with one key the last counts, so the first round finds that.
        cdef Field field
        cdef Span rest, value
        cdef int64_t key, place, is_second_round
        for is_second_round in range(2):
            rest = plane
            while next_field(&rest, &field):
                if field.tag != number << 3 | DELIMITED:
                    continue
                if not self.read_map_entry(field.body, &key, &value):
                    continue
                place = rest.start - plane.start
                if not is_second_round:
                    rows.put(key, place)
                elif rows.get(key) == place and number == 5:
                    self.read_stat_type(index, row, key, value)
                elif rows.get(key) == place:
                    self.read_event_type(index, row, key, value)
        return 0

    cdef int read_map_entry(self, Span rest, int64_t* key, Span* value) except -1 nogil:
        """0 for an entry with a field that no entry has, which protobuf sets aside."""
        cdef Field field
        cdef bint is_entry = True
        key[0], value[0] = 0, no_bytes()
        while next_field(&rest, &field):
            if field.tag == 1 << 3 | VARINT:
                key[0] = field.value
            elif field.tag == 2 << 3 | DELIMITED:
                value[0] = field.body
            else:
                is_entry = False
        return is_entry

    cdef int read_stat_type(
        self, PlaneIndex index, int64_t plane, int64_t key, Span rest
    ) except -1 nogil:
        cdef Field field
        cdef Span name = no_bytes()
        cdef int64_t at
        cdef const int64_t* bounds = <const int64_t*>self.wanted.offsets.data
        cdef uint8_t role = index.role_of_unknown
        while next_field(&rest, &field):
            if field.tag == 2 << 3 | DELIMITED:
                name = field.body
        for at in range(self.wanted.offsets.count() - 1):
            if equals(name, <char*>self.wanted.data.data + bounds[at], bounds[at + 1] - bounds[at]):
                role = KEEP
        if equals(name, "device_offset_ps", 16):
            role |= DEVICE_OFFSET
        elif equals(name, "device_duration_ps", 18):
            role |= DEVICE_DURATION
        elif equals(name, "Time Scale Multiplier", 21):
            role |= TIME_SCALE
        index.stat_type_rows.put(key, self.stat_type_id.count())
        self.roles.extend(&role, 1)
        self.stat_type_plane.add(plane)
        self.stat_type_id.add(key)
        return self.stat_type_name.add(name)

    cdef int read_event_type(
        self, PlaneIndex index, int64_t plane, int64_t key, Span rest
    ) except -1 nogil:
        cdef Field field
        cdef Stat stat
        cdef Span name = no_bytes(), display_name = no_bytes()
        cdef int64_t row = self.type_id.count()
        while next_field(&rest, &field):
            if field.tag == 2 << 3 | DELIMITED:
                name = field.body
            elif field.tag == 4 << 3 | DELIMITED:
                display_name = field.body
            elif field.tag == 5 << 3 | DELIMITED:
                index.read_stat(field.body, &stat)
                self.type_stats.add(row, &stat)
        index.type_rows.put(key, row)
        self.type_plane.add(plane)
        self.type_id.add(key)
        self.type_name.add(name)
        return self.type_display_name.add(display_name)
