# Part of _decoder.pyx: from one TPU's lines to samples, in one pass and with no row for an event.
# It gives what samples.sql and counter_samples.sql give, and tests hold it to them.

cdef enum Use:  # of a kind of event, as in types.sql
    COUNTER = 1
    WAIT = 2
    ANY_COUNTER = 3  # of a line

cdef enum:
    LIST_LENGTH = 256  # as in samples.sql

cdef extern from *:
    const int64_t NONE "(-1LL)"
    const int64_t EVER "(3LL << 61)"


ctypedef struct Execution:
    Interval span
    int64_t kind
    int64_t length
    double busy  # below 0 until it has an op
    int64_t batch


ctypedef struct Kind:  # of event
    int64_t label
    int64_t use
    bint is_one_op  # no other label's samples join its own
    int64_t program  # a hash of its id
    bint is_one_program  # no other kind of execution has that id
    int64_t first_execution
    int64_t last_execution
    int64_t later_batch
    # As a label: how often it was sampled, and its sums in the execution in which it ran last.
    int64_t samples
    int64_t execution
    int64_t start
    double occurrences
    double total
    double self_time
    int64_t long_batch  # and that batch's row
    int row
    int64_t scale_stat
    double scaled
    double scaled_time


ctypedef struct Running:  # an op, to which counters may belong
    Interval order  # among ops that start together, the one that gets them comes last
    int64_t end
    int64_t label
    int64_t batch


cdef inline double number_of(Stat* stat) noexcept nogil:
    cdef double value
    if stat.kind != DOUBLE:
        return <double>stat.number if stat.kind == UINT else <double><int64_t>stat.number
    memcpy(&value, &stat.number, 8)
    return value


@cython.final
cdef class Sampler:
    """Call in turn: read_executions, order_executions, read_ops, finish_ops.

    Each `read_` takes a piece of a line whose events' offsets count from `origin`, and returns how
    many bytes it has read. All raise ValueError and Disorder.
    """

    cdef Tally batches  # (batch, label, list, samples dropped): occurrences, total time, self time, start
    cdef readonly Lists each_self_time
    cdef Lists odd_occurrences
    cdef readonly Tally counters  # (batch, label, kind, stat type): sum, weighted sum, covered
    cdef readonly Tally costs  # (kind, stat type, -, -): sum, count
    cdef readonly StatColumns texts  # what else ops' events say of their kind, once each
    cdef readonly OpLog ops_in_order, late_ops
    cdef readonly int64_t earliest, latest  # of the counters in the last piece
    cdef PlaneIndex plane
    cdef Buffer kinds, executions, running, kept
    cdef Tally known_texts
    cdef Nest nest
    cdef bint has_counters, is_logging, is_thinning
    cdef int64_t held_back, first_id, events, origin, window_start, window_end
    cdef int64_t ops_in_window, last_logged
    cdef int64_t entered, left, counted  # where the last searches ended

    def __cinit__(
        self, PlaneIndex plane not None, kinds, int64_t first_id, bint has_counters,
        bint is_logging, bint is_thinning, int64_t held_back,
    ):
        """`kinds` has each event type's row and first four fields. Executions' ids start at `first_id`."""
        cdef Kind blank
        memset(&blank, 0, sizeof(Kind))
        blank.label = blank.first_execution = blank.last_execution = blank.later_batch = NONE
        blank.execution = blank.long_batch = NONE
        self.ops_in_order, self.late_ops, self.last_logged = OpLog(), OpLog(), -EVER
        self.is_logging, self.is_thinning = is_logging, is_thinning
        self.plane, self.has_counters, self.held_back = plane, has_counters, max(held_back, 1)
        self.batches, self.counters, self.known_texts = Tally(), Tally(), Tally()
        self.each_self_time, self.odd_occurrences = Lists(), Lists()
        self.kinds, self.executions, self.running = Buffer(), Buffer(), Buffer()
        self.costs, self.texts, self.kept, self.nest = Tally(), StatColumns(), Buffer(), Nest()
        self.window_start = self.window_end = -EVER
        self.first_id = clamp(first_id, 0)
        for _ in range(plane.type_count):
            self.kinds.extend(&blank, sizeof(Kind))
        rows = range(plane.first_type_row, plane.first_type_row + plane.type_count)
        for row, label, use, is_one_op, program in kinds:
            if row not in rows or label not in rows:
                raise IndexError("a kind of another plane")
            self.kind(row).label, self.kind(row).use = label, use
            self.kind(row).is_one_op, self.kind(row).program = is_one_op, program

    @property
    def running_ops(self):
        """Those that came since the last window."""
        return self.running.size // sizeof(Running) - self.ops_in_window

    cdef inline Kind* kind(self, int64_t row) noexcept nogil:
        return <Kind*>self.kinds.data + (row - self.plane.first_type_row)

    cdef inline Execution* execution(self, int64_t at) noexcept nogil:
        return <Execution*>self.executions.data + at

    cdef inline int next_event(self, Span* rest, Span* body) except -1 nogil:
        cdef Field field
        while whole_field(rest, &field):
            if field.tag == 4 << 3 | DELIMITED:
                body[0] = field.body
                return 1
            if field.tag == 2 << 3 | DELIMITED or field.tag == 3 << 3 | VARINT:
                return disorder()  # the line's name or time comes after its events
        return 0

    cdef inline int read(self, Span body, Event* event) except -1 nogil:
        """1 if its kind is known. Its offset is then from the plane's start."""
        read_event(self.plane, body, event, self.kept, DROP)
        if event.offset < -TIME_LIMIT or TIME_LIMIT < max(
            event.offset, event.duration, event.device_duration
        ):
            return disorder()
        event.offset += self.origin
        event.duration, event.nested.row = max(event.duration, 0), self.events
        self.events += 1
        return event.type_row >= 0 and self.kind(event.type_row).label != NONE

    def read_executions(self, int64_t origin, const uint8_t[::1] piece):
        cdef Span whole = span_of(piece), rest = whole, body
        cdef Event event
        cdef Execution found
        self.origin = clamp(origin, 0)
        with nogil:
            while self.next_event(&rest, &body):
                if self.read(body, &event):
                    found.span.start, found.span.end = event.offset, event.offset + event.duration
                    found.span.row, found.kind = event.nested.row, event.type_row
                    found.length, found.busy, found.batch = event.self_time, -1, NONE
                    self.executions.extend(&found, sizeof(Execution))
        return rest.start - whole.start

    def order_executions(self):
        """Returns how many there are."""
        cdef int64_t at, count = self.executions.size // sizeof(Execution)
        cdef dict ran = {}
        sort_intervals(self.executions, sizeof(Execution))
        for at in range(count):
            if at and self.execution(at).span.start == self.execution(at - 1).span.start:
                disorder()
            self.execution(at).span.row = self.first_id + at
            if self.kind(self.execution(at).kind).first_execution == NONE:
                self.kind(self.execution(at).kind).first_execution = at
                ran.setdefault(self.kind(self.execution(at).kind).program, []).append(at)
            self.kind(self.execution(at).kind).last_execution = at
        for firsts in ran.values():
            self.kind(self.execution(firsts[0]).kind).is_one_program = len(firsts) == 1
        return count

    cdef inline int64_t execution_at(self, int64_t time, int64_t* hint) noexcept nogil:
        cdef int64_t at = latest_by(self.executions, sizeof(Execution), time, hint[0])
        hint[0] = at
        return at if at != NONE and time <= self.execution(at).span.end else NONE

    cdef inline int64_t batch_of(self, int64_t at) noexcept nogil:
        """Only a program's first and last executions may go uncounted. One stands for the rest."""
        cdef Kind* kind
        if at == NONE:
            return NONE
        if self.execution(at).batch == NONE:
            kind = self.kind(self.execution(at).kind)
            if at == kind.first_execution or at == kind.last_execution:
                self.execution(at).batch = at
            else:
                if kind.later_batch == NONE:
                    kind.later_batch = at
                self.execution(at).batch = kind.later_batch
        return self.first_id + self.execution(at).batch

    def read_ops(self, int64_t origin, const uint8_t[::1] piece):
        cdef Span whole = span_of(piece), rest = whole, body
        cdef Event event
        self.origin = clamp(origin, 0)
        with nogil:
            while self.next_event(&rest, &body):
                if self.read(body, &event):
                    if self.kept.size:
                        self.note_facts(&event)
                    if self.has_counters:
                        self.note_running(&event)
                self.nest.add(&event)
                if self.nest.is_full(whole, self.held_back):
                    self.nest.settle(self.held_back)
                    self.add_done_ops()
            self.nest.settle(self.held_back)
            self.add_done_ops()
        return rest.start - whole.start

    def finish_ops(self):
        cdef int64_t at
        with nogil:
            self.nest.finish()
            self.add_done_ops()
            for at in range(self.plane.type_count):
                self.take_sample(self.plane.first_type_row + at)
                self.note_time_scale(self.plane.first_type_row + at)
            for at in range(<int64_t>self.batches.count()):
                self.shorten(at)

    cdef int note_time_scale(self, int64_t label) except -1 nogil:
        cdef Kind* kind = self.kind(label)
        cdef Sums fact
        memset(&fact, 0, sizeof(Sums))
        fact.key[0], fact.key[1] = label, kind.scale_stat
        fact.sums[0], fact.sums[1] = kind.scaled, kind.scaled_time
        return self.costs.add(&fact) if kind.scaled_time else 0

    cdef int shorten(self, int64_t row) except -1 nogil:
        """A long batch has all of an op's samples but those of two executions."""
        cdef Sums* batch = <Sums*>self.batches.rows.data + row
        cdef Samples* occurrences = self.odd_occurrences.of(row)
        cdef int64_t count = self.each_self_time.of(row).size
        if batch.key[2] == NONE:
            while 0 < occurrences.size < count:
                self.odd_occurrences.add(row, 1)
            thin(occurrences)
            thin(self.each_self_time.of(row))
            batch.key[3] = count - self.each_self_time.of(row).size
        return 0

    cdef inline int note_facts(self, const Event* event) except -1 nogil:
        cdef int64_t type_row = event.type_row
        cdef Kind* label = self.kind(self.kind(type_row).label)
        cdef Sums fact
        cdef Stat* stat
        cdef size_t at, byte, known
        cdef uint64_t digest
        for at in range(self.kept.size // sizeof(Stat)):
            stat = <Stat*>self.kept.data + at
            if stat.type_row >= 0 and self.plane.roles.data[stat.type_row] & TIME_SCALE:
                if DOUBLE <= stat.kind <= INT and isfinite(number_of(stat)):
                    label.scale_stat = stat.type_row
                    label.scaled += number_of(stat) * event.self_time
                    label.scaled_time += event.self_time
                continue
            memset(&fact, 0, sizeof(Sums))
            fact.key[0], fact.key[1] = type_row, stat.type_row
            if DOUBLE <= stat.kind <= INT:
                fact.sums[0], fact.sums[1] = number_of(stat), 1
                if 0 <= fact.sums[0] <= 9e18:  # as `cost` in definitions.sql
                    self.costs.add(&fact)
            elif stat.kind:
                digest = stat.number
                for byte in range(0 if stat.kind == REF else stat.payload.end - stat.payload.start):
                    digest = (digest ^ stat.payload.start[byte]) * 0x100000001B3ULL + 1
                fact.key[2], fact.key[3] = stat.kind, digest
                known = self.known_texts.count()
                if <size_t>self.known_texts.add(&fact) == known:
                    self.texts.add(type_row, stat)
        return 0

    cdef int add_done_ops(self) except -1 nogil:
        cdef size_t at
        cdef Event* event
        cdef Kind* sums
        cdef int64_t label, execution
        for at in range(self.nest.done.size // sizeof(Event)):
            event = <Event*>self.nest.done.data + at
            label = self.kind(event.type_row).label if event.type_row >= 0 else NONE
            if label == NONE:
                continue
            if self.is_logging:
                self.log(event, label)
            sums, execution = self.kind(label), self.execution_at(event.offset, &self.left)
            if execution == NONE:
                self.add_sample(
                    NONE, label, event.self_time, max(event.occurrences, 1),
                    event.nested.end - event.nested.start, event.offset,
                )
                continue
            if execution < sums.execution:
                return disorder()
            if execution > sums.execution:
                self.take_sample(label)
                sums.execution, sums.start = execution, event.offset
            sums.occurrences += max(event.occurrences, 1)
            sums.total += event.nested.end - event.nested.start
            sums.self_time += event.self_time
            sums.start = min(sums.start, event.offset)
        self.nest.done.size = 0
        return 0

    cdef inline int log(self, const Event* event, int64_t label) except -1 nogil:
        cdef OpEvent op = OpEvent(
            Interval(event.offset, event.offset + event.duration, label),
            event.nested.end - event.nested.start, event.self_time, max(event.device_offset, -1),
            max(event.occurrences, 1),
        )
        if event.offset < self.last_logged:
            return self.late_ops.add(&op)
        self.last_logged = event.offset
        return self.ops_in_order.add(&op)

    cdef inline int take_sample(self, int64_t label) except -1 nogil:
        cdef Kind* sums = self.kind(label)
        cdef Execution* execution
        if sums.occurrences:
            execution = self.execution(sums.execution)
            execution.busy = max(execution.busy, 0) + sums.self_time
            self.add_sample(
                self.batch_of(sums.execution), label, sums.self_time, sums.occurrences,
                sums.total, sums.start,
            )
            sums.occurrences = sums.total = sums.self_time = 0
        return 0

    cdef inline int add_sample(
        self, int64_t batch, int64_t label, double self_time, double occurrences, double total,
        int64_t start,
    ) except -1 nogil:
        cdef Sums sample
        cdef Kind* kind = self.kind(label)
        cdef int row
        sample.sums[0], sample.sums[1], sample.sums[2] = occurrences, total, self_time
        sample.least = start
        if batch != NONE and batch == kind.long_batch:
            row = self.batches.add_to(kind.row, &sample)
        else:
            kind.samples += batch != NONE
            sample.key[0], sample.key[1], sample.key[3] = batch, label, 0
            sample.key[2] = NONE if self.is_long(batch, kind) else kind.samples // LIST_LENGTH
            row = self.batches.add(&sample)
            if sample.key[2] == NONE:
                kind.long_batch, kind.row = batch, row
        if batch != NONE:
            self.each_self_time.add(row, self_time)
            if occurrences != 1:
                self.odd_occurrences.add(row, occurrences)
        return 0

    cdef inline bint is_long(self, int64_t batch, const Kind* label) noexcept nogil:
        cdef Kind* program
        if batch == NONE or not self.is_thinning or not label.is_one_op:
            return False
        program = self.kind(self.execution(batch - self.first_id).kind)
        return program.is_one_program and program.later_batch == batch - self.first_id

    def take_batches(self):
        """Their columns, and their lists of self times and of occurrences other than one.

        Lists are thinned only if none was taken before `finish_ops`.
        """
        rows, self.is_thinning = self.batches.count(), False
        for at in range(self.plane.type_count):
            self.kind(self.plane.first_type_row + at).long_batch = NONE
        return self.batches.take(), self.each_self_time.take(rows), self.odd_occurrences.take(rows)

    def take_executions(self, size_t first, size_t count):
        """Some, as the columns of Execution."""
        cdef Buffer part = Buffer()
        cdef size_t known = self.executions.size // sizeof(Execution)
        if first < known:
            part.extend(self.execution(first), min(count, known - first) * sizeof(Execution))
        return part.columns(sizeof(Execution))

    cdef inline int note_running(self, Event* event) except -1 nogil:
        cdef Running op
        if event.offset < self.window_end:
            return disorder()
        op.order.start, op.end = event.offset, event.offset + event.duration
        op.order.end = op.end if event.duration else EVER
        op.order.row, op.label = event.nested.row, self.kind(event.type_row).label
        op.batch = self.batch_of(self.execution_at(event.offset, &self.entered))
        return self.running.extend(&op, sizeof(Running))

    def next_window(self, bint is_last):
        """The span of time whose counters `read_counters` now puts on the ops read so far."""
        cdef int64_t count, passed
        sort_intervals(self.running, sizeof(Running))
        passed = latest_by(self.running, sizeof(Running), self.window_end - 1, 0) + 1
        drop_first(self.running, passed * sizeof(Running))
        self.ops_in_window = count = self.running.size // sizeof(Running)
        self.window_start = self.window_end
        if is_last:
            self.window_end = EVER
        elif count > self.held_back:
            self.window_end = (<Running*>self.running.data)[count - self.held_back].order.start
        return self.window_start, self.window_end

    def read_counters(self, int64_t origin, int64_t use, const uint8_t[::1] piece):
        cdef Span whole = span_of(piece), rest = whole, body
        cdef Event event
        self.origin, self.earliest, self.latest = clamp(origin, 0), EVER, -EVER
        with nogil:
            while self.next_event(&rest, &body):
                if self.is_for(use, body) and self.read(body, &event):
                    self.earliest = min(self.earliest, event.offset)
                    self.latest = max(self.latest, event.offset)
                    if self.window_start <= event.offset < self.window_end:
                        self.count(use, &event)
        return rest.start - whole.start

    cdef inline int is_for(self, int64_t use, Span event) except -1 nogil:
        cdef int64_t row = type_row_of(self.plane, event)
        return row >= 0 and (self.kind(row).use == use or use == ANY_COUNTER and self.kind(row).label != NONE)

    cdef inline int count(self, int64_t use, Event* event) except -1 nogil:
        cdef Running* op
        cdef Stat* stat
        cdef size_t at
        self.counted = latest_by(self.running, sizeof(Running), event.offset, self.counted)
        if self.counted == NONE:
            return 0
        op = <Running*>self.running.data + self.counted
        if event.offset > op.end or op.batch == NONE:
            return 0
        if use == WAIT:
            return self.add_count(op, event, NONE, event.self_time / 1e3)
        for at in range(self.kept.size // sizeof(Stat)):
            stat = <Stat*>self.kept.data + at
            if DOUBLE <= stat.kind <= INT and stat.type_row >= 0 and isfinite(number_of(stat)):
                self.add_count(op, event, stat.type_row, number_of(stat))
        return 0

    cdef inline int add_count(
        self, Running* op, Event* event, int64_t stat_type, double value
    ) except -1 nogil:
        cdef Sums sample
        cdef double covered = min(event.duration, op.end - event.offset)
        sample.key[0], sample.key[1] = op.batch, op.label
        sample.key[2], sample.key[3] = event.type_row, stat_type
        sample.sums[0], sample.sums[1], sample.sums[2] = value, value * covered, covered
        sample.least = 0
        return self.counters.add(&sample)
